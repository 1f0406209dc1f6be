//! What only a database across a network can do.

use std::io::Write;
use std::process::{Command, Stdio};

use mcpvisor_test_support::{Postgres, wait_until};
use serde_json::json;

use crate::harness::{Database, Server, command, text};

#[test]
fn an_outage_fails_only_the_calls_made_during_it() {
    let mut postgres = Postgres::start();
    let url = postgres.url("postgres");
    let start = || Server::start(command().env("DATABASE_URL", &url));
    let (mut busy, mut idle) = (start(), start());
    busy.create_task("before");
    idle.create_task("before");

    postgres.stop();
    let mut late = start();
    for server in [&mut busy, &mut late] {
        server.fails("list_open_tasks", json!({}), "db_unavailable");
    }
    postgres.restart();
    for server in [&mut busy, &mut idle, &mut late] {
        assert_eq!(server.ok("list_open_tasks", json!({}))["total"], 2);
        assert!(server.0.close().success());
    }
}

#[test]
fn a_bad_url_is_explained_without_its_password() {
    let Database::Postgres(postgres, name) = Database::postgres() else { unreachable!() };
    let url = postgres.url(&name).replace(Postgres::PASSWORD, "hunter2");
    let mut server = Server::start(command().env("DATABASE_URL", &url));
    let error = server.fails("list_open_tasks", json!({}), "db_unavailable").to_string();
    assert!(error.contains("password authentication failed"), "{error}");
    assert!(!(error + &server.0.stderr()).contains("hunter2"));

    for url in [url.replace("postgres://", "mysql://"), format!("{url}?sslmode=maybe")] {
        let output = command().env("DATABASE_URL", url).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr.contains("DATABASE_URL") && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn sslmode_encrypts_and_verifies_as_asked() {
    let mut postgres = Postgres::start();
    let url = postgres.url("postgres");
    let connect = |options: &str| {
        let mut server = Server::start(command().env("DATABASE_URL", format!("{url}?{options}")));
        let result = server.0.call("list_open_tasks", json!({}));
        result.is_error.then(|| text(&crate::harness::body(&result)["message"]))
    };
    assert!(connect("sslmode=require").unwrap().contains("does not support TLS"));

    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
        -keyout server.key -out server.crt";
    let made =
        Command::new("openssl").args(request.split_whitespace()).current_dir(&folder).output();
    assert!(made.expect("openssl is installed").status.success());
    for name in ["server.key", "server.crt"] {
        postgres
            .write_file(&format!("data/{name}"), &std::fs::read(folder.path().join(name)).unwrap());
    }
    postgres.psql("postgres", "ALTER SYSTEM SET ssl = on");
    postgres.write_file("data/pg_hba.conf", b"hostssl all all 127.0.0.1/32 scram-sha-256\n");
    postgres.restart();

    let root = folder.path().join("server.crt").display().to_string().replace('/', "%2F");
    for options in ["", "sslmode=require", &format!("sslmode=verify-full&sslrootcert={root}")] {
        assert_eq!(connect(options), None, "{options}");
    }
    assert!(connect("sslmode=verify-full").unwrap().contains("certificate"));
    assert!(connect("sslmode=disable").unwrap().contains("pg_hba.conf"));
}

/// Runs `body` in the transaction that creates a task, as it commits.
fn on_commit(database: &Database, body: &str) {
    database.execute(&format!(
        "CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql \
         AS $$ BEGIN {body}; RETURN NULL; END $$; \
         CREATE CONSTRAINT TRIGGER hook AFTER INSERT ON reasoning_tasks INITIALLY DEFERRED \
         FOR EACH ROW EXECUTE FUNCTION hook()"
    ));
}

#[test]
fn a_commit_waits_for_the_disk_whatever_the_databases_default() {
    let database = Database::postgres();
    let Database::Postgres(_, name) = &database else { unreachable!() };
    database.server().create_task("makes the tables");
    on_commit(&database, "ASSERT current_setting('synchronous_commit') <> 'off'");
    database.execute(&format!("ALTER DATABASE {name} SET synchronous_commit = off"));
    database.server().create_task("p");
}

#[test]
fn a_commit_without_an_answer_is_reported_as_unknown() {
    let database = Database::postgres();
    let mut server = database.server();
    server.create_task("makes the tables");
    on_commit(&database, "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60)");
    let error = server.fails("create_task", json!({"problem": "p"}), "db_unavailable");
    assert!(text(&error["hint"]).contains("may have been saved"), "{error}");
}

/// A cancellation stands in for the lock timeout, which a second wait would double.
#[test]
fn a_writer_that_misses_its_turn_does_not_wait_twice() {
    let database = Database::postgres();
    let Database::Postgres(postgres, name) = &database else { unreachable!() };
    let mut server = database.server();
    server.create_task("leaves a connection idle");
    let mut holder = Command::new(postgres.program("psql"));
    holder.args(["-X", &postgres.url(name)]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut holder = holder.spawn().unwrap();
    writeln!(holder.stdin.as_ref().unwrap(), "SELECT pg_advisory_lock(1296257106, 1);").unwrap();
    let any = |select: &str, condition: &str| {
        let sql = format!(
            "SELECT {select} FROM pg_locks JOIN pg_database d ON d.oid = database \
             WHERE datname = '{name}' AND locktype = 'advisory' AND {condition}"
        );
        !postgres.psql(name, &sql).is_empty()
    };
    wait_until("the lock is held", || any("1", "granted"));
    let call = json!({"name": "create_task", "arguments": {"problem": "p"}});
    let id = server.0.send("tools/call", call);
    wait_until("the write waits", || any("pg_cancel_backend(pid)", "NOT granted"));
    drop(holder.stdin.take());
    holder.wait().unwrap();
    assert_eq!(server.0.response(id)["result"]["isError"], true);
    server.create_task("the next call works");
}

#[test]
fn a_database_that_is_not_utf8_is_named_as_the_cause() {
    let Database::Postgres(postgres, name) = Database::postgres() else { unreachable!() };
    postgres.psql(&name, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let mut server = Server::start(command().env("DATABASE_URL", postgres.url("latin")));
    let error = server.fails("create_task", json!({"problem": "日本語"}), "db_unavailable");
    assert!(text(&error["hint"]).contains("UTF8"), "{error}");
}
