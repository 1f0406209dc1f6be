//! What only a database across a network can do.

use std::process::Command;

use mcpvisor_test_support::Postgres;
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
