use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use mcpvisor_test_support::{Client, wait_until};
use rusqlite::Connection;
use serde_json::json;

use crate::fixture::{COMMON_SCHEMA, Database, ENDLESS, Sql, command, output, plain, serve};

#[test]
fn every_kind_of_value_renders() {
    let database = Database::sqlite("");
    let sql = "SELECT 9007199254740991, 9007199254740993, -9223372036854775808, 0.1, 1e999, -1e999, \
               NULL, x'00ff', x'', CAST(x'61ff62' AS TEXT), char(97, 0, 98)";
    let expected = json!([[
        9_007_199_254_740_991_i64,
        "9007199254740993",
        "-9223372036854775808",
        0.1,
        "Infinity",
        "-Infinity",
        null,
        "0x00ff",
        "0x",
        "a\u{FFFD}b",
        "a\0b"
    ]]);
    assert_eq!(database.serve(&[]).rows(sql), expected);
}

#[test]
fn math_functions_agree_with_the_shell() {
    let calls = "ceil(1.2) floor(-1.2) floor(3) trunc(-1.7) sqrt(16) sqrt(-1) sqrt('4') sqrt('x') ln(0) \
                 log(100) log(2,8) log(1,8) pow(2,10) mod(7,4) degrees(pi()) cos(0) sqrt(NULL)";
    let sql = format!("SELECT {}", calls.replace(' ', ", "));
    let database = Database::sqlite("");
    let rows = database.serve(&[]).rows(&sql);
    let ours: Vec<_> = rows[0].as_array().unwrap().iter().map(plain).collect();
    let shell = output(Command::new("sqlite3").args(["-init", "/dev/null", ":memory:", &sql]));
    assert_eq!(ours.join("|"), shell.trim_end_matches('\n'));
}

#[test]
fn every_form_of_connection_string_finds_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my shop=1.db");
    Connection::open(&path).unwrap().execute_batch(COMMON_SCHEMA).unwrap();
    let (path, url) = (path.to_str().unwrap(), path.to_str().unwrap().replace(' ', "%20"));
    for form in [
        path.to_owned(),
        format!("Data Source={path};Mode=ReadWriteCreate;Cache=Shared"),
        format!("filename = \"{path}\";"),
        format!("Data Source=file:{url}?mode=rwc"),
        format!("sqlite://{url}"),
        format!("file://localhost{url}?mode=rw"),
    ] {
        assert_eq!(serve("SQLite", &form, &[]).rows("SELECT count(*) FROM pets"), json!([[2]]));
    }
}

#[test]
fn a_missing_file_is_named_and_not_created_and_is_found_once_it_exists() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.db");
    let string = format!("Data Source={};Mode=ReadWriteCreate", path.display());
    let mut server = serve("sqlite", &string, &[("LOG_LEVEL", "Trace")]);
    let error = server.error("SELECT 1");
    assert!(error.contains("`shop.db` does not exist"), "{error}");
    assert!(!(error + &server.stderr()).contains(folder.path().to_str().unwrap()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    std::fs::write(&path, "plain text, long enough to be taken for a header").unwrap();
    assert!(server.error("SELECT 1").contains("not a database"));
    std::fs::write(&path, "").unwrap();
    assert_eq!(server.ok("list_tables", json!({}))["tables"], json!([]));
}

#[test]
fn rows_still_in_the_log_are_seen() {
    let database = Database::sqlite("PRAGMA journal_mode = WAL; CREATE TABLE t (a)");
    let writer = Connection::open(database.path()).unwrap();
    let mut server = database.serve(&[]);
    let file = database.contents();
    for count in 1..=2 {
        writer.execute("INSERT INTO t VALUES (1)", []).unwrap();
        assert_eq!(server.rows("SELECT count(*) FROM t"), json!([[count]]));
    }
    assert!(file == database.contents(), "the rows left the log");
}

#[test]
fn a_wal_database_opens_in_a_folder_that_is_read_only() {
    let database = Database::sqlite(&format!("PRAGMA journal_mode = WAL; {COMMON_SCHEMA}"));
    let path = database.path();
    let folder = path.parent().unwrap();
    // A copy, since an unprivileged user may be unable to reach the build folder.
    let program = folder.join("server");
    output(Command::new("cp").arg(command(&[]).get_program()).arg(&program));
    let mut reader = Command::new(program);
    if folder.metadata().unwrap().uid() == 0 {
        reader.uid(65534).gid(65534);
    }
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o555)).unwrap();
    let result = Client::start(reader.env_clear().env("MCPSQL_CONNECTION_STRING", &path))
        .query("SELECT count(*) FROM pets");
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700)).unwrap();
    assert_eq!(result.structured["rows"], json!([[2]]), "{}", result.text);
}

#[test]
fn counts_are_estimates_above_100_megabytes() {
    let database = Database::sqlite(&format!(
        "{COMMON_SCHEMA} DELETE FROM pets; DELETE FROM people WHERE id = 2"
    ));
    let mut server = database.serve(&[]);
    let file = std::fs::File::options().write(true).open(database.path()).unwrap();
    for (size, count, estimated) in [(100 << 20, 2, false), ((100 << 20) + 4096, 3, true)] {
        file.set_len(size).unwrap();
        let people = server.ok("list_tables", json!({}))["tables"][0].take();
        assert_eq!(
            (&people["row_count"], &people["estimated"]),
            (&json!(count), &json!(estimated))
        );
    }
}

/// A reader holds a lock for as long as its query runs.
fn is_being_read(database: &Database) -> bool {
    let writer = Connection::open(database.path()).unwrap();
    writer.busy_timeout(std::time::Duration::ZERO).unwrap();
    writer.execute_batch("BEGIN EXCLUSIVE; ROLLBACK").is_err()
}

#[test]
fn a_timeout_stops_the_query() {
    let database = Database::sqlite(COMMON_SCHEMA);
    let mut server = database.serve(&[("COMMAND_TIMEOUT", "5")]);
    assert!(server.error(ENDLESS).starts_with("Query timed out after 5 s"));
    wait_until("the query stops", || !is_being_read(&database));
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
}

#[test]
fn a_cancellation_stops_the_query_and_others_run_meanwhile() {
    let database = Database::sqlite(COMMON_SCHEMA);
    let mut server = database.serve(&[("COMMAND_TIMEOUT", "3600")]);
    let id = server.send("tools/call", json!({"name": "run_query", "arguments": {"sql": ENDLESS}}));
    wait_until("the query runs", || is_being_read(&database));
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    server.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until("the query stops", || !is_being_read(&database));
    assert_eq!(server.rows("SELECT 2"), json!([[2]]));
}

#[test]
fn a_write_that_was_cut_short_is_never_read() {
    let source = Database::sqlite(
        "CREATE TABLE t AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) \
         SELECT 0 AS changed, zeroblob(3000) AS filler FROM n LIMIT 200",
    );
    // A small cache makes the writer put changed pages in the file before it commits.
    let writer = Connection::open(source.path()).unwrap();
    writer.execute_batch("PRAGMA cache_size = 1; BEGIN; UPDATE t SET changed = 1").unwrap();
    let crashed = Database::sqlite("");
    for ending in ["db", "db-journal"] {
        let [from, to] = [&source, &crashed].map(|it| it.path().with_extension(ending));
        std::fs::copy(from, to).unwrap();
    }
    let mut server = crashed.serve(&[]);
    let error = server.error("SELECT sum(changed) FROM t");
    assert!(error.contains("cut short") && error.contains("sqlite3"), "{error}");
    output(Command::new("sqlite3").args(["-init", "/dev/null"]).arg(crashed.path()).arg(".tables"));
    assert_eq!(server.rows("SELECT sum(changed) FROM t"), json!([[0]]));
}

#[test]
fn a_writers_lock_is_not_blamed_on_the_settings() {
    let database = Database::sqlite(COMMON_SCHEMA);
    let writer = Connection::open(database.path()).unwrap();
    writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let error = database.serve(&[]).error("SELECT 1");
    assert!(error.contains("locked") && error.contains("Run it again"), "{error}");
}

#[test]
fn a_column_whose_name_is_not_utf8_fails_only_the_queries_that_read_it() {
    let database = Database::sqlite(
        "CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 2); PRAGMA writable_schema = ON; \
         UPDATE sqlite_schema SET sql = 'CREATE TABLE t (a, caf' || x'e9' || ')'",
    );
    let mut server = database.serve(&[]);
    let error = server.error("SELECT * FROM t");
    assert!(error.contains("not valid UTF-8"), "{error}");
    assert_eq!(server.rows("SELECT a FROM t"), json!([[1]]));
}
