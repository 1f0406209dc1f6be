use mcpvisor_test_support::{Postgres, wait_until};
use serde_json::json;

use crate::fixture::{Database, POSTGRES, Sql, serve, write_certificates};

/// Busy for days, in constant space.
const SLOW: &str = "SELECT count(*) FROM generate_series(1, 9999) a, generate_series(1, 9999) b, \
                    generate_series(1, 9999) c";

fn sessions(database: &Database, condition: &str) -> String {
    let Database::Postgres(name) = database else { panic!("not PostgreSQL") };
    let ours = format!("datname = '{name}' AND application_name = 'mcpvisor'");
    POSTGRES
        .psql(name, &format!("SELECT count(*) FROM pg_stat_activity WHERE {ours} AND {condition}"))
}

#[test]
fn every_kind_of_value_renders() {
    let database = Database::postgres("CREATE TYPE mood AS ENUM ('calm')");
    let mut server = database.serve(&[]);
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let decimal = "123456789012345678901234567890.123456789000";
    for (expression, expected) in [
        ("9007199254740993", json!("9007199254740993")),
        ("42::int2", json!(42)),
        (decimal, json!(decimal)),
        ("0.1::float4", json!(0.1)),
        ("'-infinity'::float8", json!("-Infinity")),
        ("'NaN'::float8", json!("NaN")),
        ("'infinity'::timestamp", json!("infinity")),
        ("false", json!(false)),
        ("NULL::int", json!(null)),
        (r"'\x00ff'::bytea", json!("0x00ff")),
        ("date '2024-02-29'", json!("2024-02-29")),
        ("interval '90 minutes'", json!("01:30:00")),
        (&format!("'{uuid}'::uuid"), json!(uuid)),
        ("ARRAY[[1, NULL], [3, 4]]", json!("{{1,NULL},{3,4}}")),
        ("'{\"a\": 1.10}'::jsonb", json!("{\"a\": 1.10}")),
        ("ROW(1, 'calm'::mood)", json!("(1,calm)")),
        ("int4range(1, 3)", json!("[1,3)")),
    ] {
        assert_eq!(server.rows(&format!("SELECT {expression}"))[0][0], expected, "{expression}");
    }
}

#[test]
fn bytes_that_are_not_utf8_fail_only_their_own_value() {
    POSTGRES.psql("postgres", "CREATE DATABASE legacy ENCODING 'SQL_ASCII' TEMPLATE template0");
    POSTGRES.psql("legacy", r"CREATE TABLE t AS SELECT E'caf\xe9' AS a, 'café' AS b");
    let rows = serve("postgres", &POSTGRES.url("legacy"), &[]).rows("SELECT * FROM t");
    assert_eq!(rows, json!([["\u{FFFD} (not UTF-8)", "café"]]));
}

#[test]
fn a_databases_own_string_setting_cannot_fool_the_guard() {
    let url = POSTGRES.url("postgres") + "?options=-c%20standard_conforming_strings%3Doff";
    let rows = serve("postgres", &url, &[]).rows(r"SELECT 'a\', ' , pg_advisory_lock(1) --'");
    assert_eq!(rows, json!([["a\\", " , pg_advisory_lock(1) --"]]));
}

#[test]
fn a_timeout_stops_the_query() {
    let database = Database::postgres("");
    let mut server = database.serve(&[("COMMAND_TIMEOUT", "5")]);
    assert!(server.error(SLOW).starts_with("Query timed out after 5 s"));
    wait_until("the query stops", || sessions(&database, "state = 'active'") == "0");
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
}

#[test]
fn cancellation_and_truncation_stop_the_query_and_leave_no_transaction() {
    let database = Database::postgres("");
    let mut server = database.serve(&[("COMMAND_TIMEOUT", "3600")]);
    let id = server.send("tools/call", json!({"name": "run_query", "arguments": {"sql": SLOW}}));
    let running = "state = 'active' AND query LIKE '%9999%'";
    wait_until("the query runs", || sessions(&database, running) == "1");
    server.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until("the query stops", || sessions(&database, running) == "0");
    assert_eq!(server.query(&SLOW.replace("count(*)", "*")).structured["truncated"], true);
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    wait_until("all is idle", || sessions(&database, "state <> 'idle'") == "0");
}

#[test]
fn every_form_of_connection_string_logs_in_and_no_secret_is_shown() {
    let role = "CREATE ROLE reader LOGIN PASSWORD 'p@ss; w/rd'";
    POSTGRES.psql("postgres", role);
    let port = POSTGRES.port();
    for form in [
        format!(
            "Host=127.0.0.1;Port={port};Database=postgres;Username=reader;Password='p@ss; w/rd';Pooling=true"
        ),
        format!(
            "Server=127.0.0.1:{port}; User Id=reader; Password=\"p@ss; w/rd\"; Database=postgres; SSL Mode=Disable"
        ),
        format!("host=127.0.0.1 port={port} user=reader password='p@ss; w/rd' dbname=postgres"),
        format!("postgresql://reader:p%40ss;%20w%2Frd@127.0.0.1:{port}/postgres?sslmode=prefer"),
    ] {
        assert_eq!(serve("postgres", &form, &[]).rows("SELECT current_user"), json!([["reader"]]));
        let mut server = serve(
            "postgres",
            &form.replace("rd", "rdX").replace("wordX", "word"),
            &[("LOG_LEVEL", "Trace")],
        );
        let shown = server.error("SELECT 1") + &server.stderr();
        assert!(shown.contains("password authentication failed"), "{shown}");
        assert!(!shown.contains("rdX") && !shown.contains("127.0.0.1"), "{shown}");
    }
}

#[test]
fn tls_is_verified_as_asked_and_a_restart_is_survived() {
    let mut postgres = Postgres::start();
    let port = postgres.port();
    let url = |host: &str, query: &str| {
        format!("postgres://postgres:{}@{host}:{port}/postgres?{query}", Postgres::PASSWORD)
    };
    let encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let mut survivor = serve("postgres", &url("127.0.0.1", ""), &[]);
    assert_eq!(survivor.rows(encrypted), json!([[false]]));
    let refused = serve("postgres", &url("127.0.0.1", "sslmode=require"), &[]).error(encrypted);
    assert!(refused.contains("TLS"), "{refused}");

    let folder = tempfile::tempdir().unwrap();
    write_certificates(folder.path());
    for (setting, name) in [("ssl_cert_file", "server.pem"), ("ssl_key_file", "server.key")] {
        let path = postgres.write_file(name, &std::fs::read(folder.path().join(name)).unwrap());
        postgres.psql("postgres", &format!("ALTER SYSTEM SET {setting} = '{}'", path.display()));
    }
    postgres.psql("postgres", "ALTER SYSTEM SET ssl = on");
    postgres.restart();
    assert_eq!(survivor.rows(encrypted), json!([[true]]));

    let root = format!("sslrootcert={}", folder.path().join("ca.pem").display());
    for (host, query, works) in [
        ("127.0.0.1", "sslmode=require&channel_binding=require".to_owned(), true),
        ("localhost", format!("sslmode=verify-full&{root}"), true),
        ("127.0.0.1", format!("sslmode=verify-ca&{root}"), true),
        ("127.0.0.1", format!("sslmode=verify-full&{root}"), false),
        ("localhost", "sslmode=verify-full".to_owned(), false),
        ("localhost", "sslmode=verify-ca".to_owned(), false),
    ] {
        let text = serve("postgres", &url(host, &query), &[]).query(encrypted).text;
        assert!(text.contains(if works { "| true |" } else { "certificate" }), "{query}: {text}");
    }

    postgres.stop();
    assert!(survivor.error("SELECT 1").starts_with("Cannot use the database"));
    postgres.restart();
    assert_eq!(survivor.rows("SELECT 1"), json!([[1]]));
}
