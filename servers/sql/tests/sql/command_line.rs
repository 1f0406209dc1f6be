use std::process::Stdio;

use mcpvisor_test_support::Client;
use serde_json::json;

use crate::fixture::{Sql, command, output};

#[test]
fn the_seeded_shop_is_the_default_database_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    output(command(&[]).args(["--seed", "demo.db"]).current_dir(&folder));
    let mut server = Client::start(command(&[("LOG_LEVEL", "Information")]).current_dir(&folder));
    let spent = "SELECT c.name, c.country, sum(i.quantity * i.unit_price) AS spent FROM customers c \
                 JOIN orders o USING (customer_id) JOIN order_items i USING (order_id) \
                 WHERE o.status <> 'cancelled' GROUP BY c.customer_id ORDER BY c.customer_id";
    let by_view = "SELECT c.name, c.country, sum(total) FROM customers c JOIN order_totals t \
                   USING (customer_id) WHERE status <> 'cancelled' GROUP BY c.customer_id \
                   ORDER BY c.customer_id";
    let rows = server.rows(spent);
    assert!(rows.as_array().unwrap().len() > 5);
    assert_eq!(rows, server.rows(by_view));
    assert_eq!(server.rows("SELECT count(*) FROM orders WHERE status = 'cancelled'"), json!([[7]]));
    assert_eq!(server.rows("SELECT count(*) FROM products"), json!([[10]]));
    assert!(server.close().success());
    assert!(server.stderr().contains("run_query: ok"), "{}", server.stderr());

    let precious = folder.path().join("precious.db");
    std::fs::write(&precious, "mine").unwrap();
    let again = command(&[]).arg("--seed").arg(&precious).output().unwrap();
    assert_eq!(again.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&again.stderr).contains("already exists"));
    assert_eq!(std::fs::read(&precious).unwrap(), b"mine");
    assert_eq!(command(&[]).arg("--sead").output().unwrap().status.code(), Some(2));
}

fn assert_refused_at_start(settings: &[(&str, &str)], expected: &str) {
    let output = command(settings).stdin(Stdio::null()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{settings:?}");
    assert!(stderr.contains(expected) && !stderr.contains("hunter2"), "{settings:?}: {stderr}");
}

#[test]
fn a_bad_setting_is_named() {
    for (name, value) in [
        ("PROVIDER", "Password=hunter2"),
        ("MAX_ROWS", "0"),
        ("MAX_ROWS", "many"),
        ("COMMAND_TIMEOUT", "-1"),
        ("COMMAND_TIMEOUT", "99999999999999"),
        ("LOG_LEVEL", "loud"),
        ("MASK", "email"),
        ("MASK", "\"people\".\"email\""),
        ("ALLOW", "a.b.c"),
    ] {
        assert_refused_at_start(&[(name, value)], &format!("MCPSQL_{name}"));
    }
}

#[test]
fn a_connection_string_that_cannot_work_is_explained_but_never_shown() {
    for (provider, string, expected) in [
        ("postgres", "", "must be set for PostgreSQL"),
        ("sqlserver", "", "must be set for SQL Server"),
        ("sqlite", "postgres://u:hunter2@localhost/db", "MCPSQL_PROVIDER"),
        ("sqlite", "Host=localhost;Password=hunter2", "MCPSQL_PROVIDER"),
        ("sqlite", "host=localhost password=hunter2", "MCPSQL_PROVIDER"),
        ("postgres", "Host=localhost;Password=a;hunter2", "malformed at setting 3"),
        ("postgres", "Host=localhost;Password='hunter2", "malformed at setting 2"),
        ("postgres", "postgres://u:hunter2/x@localhost/db", "percent-encode"),
        ("postgres", "postgres://u:hunter2?x=y@localhost/db", "port"),
        ("postgres", "postgres://u:hunter2@localhost/db?sslmode=sure", "sslmode"),
        ("postgres", "postgres://u:hunter2@localhost/db?sslcert=a.pem", "client certificate"),
        ("postgres", "host=localhost gssencmode=require", "Kerberos"),
        ("sqlserver", "Server=localhost;Integrated Security=SSPI", "Integrated Security"),
        ("sqlserver", "Server=localhost;Trusted_Connection=True", "Windows authentication"),
        (
            "sqlserver",
            "Server=localhost;Authentication=ActiveDirectoryDefault",
            "Active Directory Default",
        ),
        ("sqlserver", "Server=localhost;Password=hunter2", "exactly one login"),
        ("sqlserver", "Server=localhost\\EXPRESS;User Id=u;Password=hunter2", "TCP port"),
    ] {
        assert_refused_at_start(&[("PROVIDER", provider), ("CONNECTION_STRING", string)], expected);
    }
}
