//! Rate limits and the call log.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_limit_outlasts_a_reconnect_and_wakes_no_child() {
    let scratch = Scratch::new(
        &(child_server("a", &[]) + "idle_timeout = 0.1\nrate_limits = { 'ec*' = '2/h' }"),
    );
    for number in 0..2 {
        assert!(!scratch.client().call("a__echo", json!({"agent_id": number})).is_error);
    }
    scratch.wait_for_server("a", |server| server.state == mcpvisor::for_tests::State::Stopped);
    let refused = failure(&scratch.client().call("a__echo", json!({"agent_id": 2})));
    assert_eq!(refused["error"], "rate_limited");
    assert!((3000..=3600).contains(&refused["retry_after_seconds"].as_u64().unwrap()));
    assert_eq!(scratch.server("a").state, mcpvisor::for_tests::State::Stopped);
}

#[test]
fn every_call_is_a_row_by_shutdown_and_no_secret_is() {
    let scratch = Scratch::new(
        &(child_server("a", &["--tools=echo,result,pid"]) + "[usage]\narguments = true"),
    );
    scratch.write_secrets("KEY=hunter2-value");
    let mut client = scratch.client();
    client.call("a__echo", json!({"note": "use hunter2-value", "password": "other"}));
    let failed =
        json!({"isError": true, "content": [{"type": "text", "text": "=bad hunter2-value"}]});
    client.call("a__result", json!({"json": failed.to_string()}));
    let id = client.send("tools/call", json!({"name": "nothing"}));
    client.response(id);
    scratch.stop_daemon();

    let rows = scratch.run(&["usage", "--json"]).json();
    let column =
        |name: &str| Value::from_iter(rows.as_array().unwrap().iter().map(|row| row[name].clone()));
    assert_eq!(column("tool_name"), json!(["echo", "result", "nothing"]));
    assert_eq!(column("server"), json!(["a", "a", ""]));
    assert_eq!(column("success"), json!([true, false, false]));
    assert_eq!(column("agent_id"), json!(["local", "local", "local"]));
    assert!(
        rows[0]["runtime_type"].is_string() && rows[0]["result_hash"].as_str().unwrap().len() == 64
    );
    assert_eq!(rows[0]["arguments"], r#"{"note":"use ***","password":"***"}"#);
    assert_contains(&scratch.run(&["usage", "--csv"]).stdout, "\"'=bad ***\"");
    assert!(!read_lossy(&scratch.home.state.join("usage.db")).contains("hunter2"));

    let groups = scratch.run(&["usage", "--by", "server", "--since", "1h", "--json"]).json();
    assert_eq!((&groups[0]["calls"], &groups[0]["error_rate"]), (&json!(2), &json!(0.5)));
    assert_contains(&scratch.run(&["usage"]).stdout, "1 tool never used: a__pid");
}

#[test]
fn a_plain_copy_of_a_quiet_daemons_log_has_its_rows() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let mut client = scratch.client();
    client.call("a__pid", json!({}));
    wait_until("the copy has the row", || {
        let _ = std::fs::copy(scratch.home.state.join("usage.db"), scratch.path("copy.db"));
        let query = ["copy.db", "SELECT tool_name FROM mcp_usage"];
        run(scratch.program("sqlite3").args(query), "").stdout == "pid\n"
    });
}

#[test]
fn calls_go_on_when_the_log_cannot_be_written() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let log = scratch.home.state.join("usage.db");
    std::fs::create_dir_all(&log).unwrap();
    let mut client = scratch.client();
    assert!(!client.call("a__echo", json!({})).is_error);
    scratch.run(&["usage"]).exits(1);
    assert_eq!(scratch.status().daemon.dropped_usage_rows, 1);

    std::fs::remove_dir(&log).unwrap();
    client.call("a__echo", json!({"kept": "only on request"}));
    let rows = scratch.run(&["usage", "--json"]).json();
    assert_eq!(
        (&rows[0]["tool_name"], &rows[0]["arguments"], &rows[1]),
        (&json!("echo"), &Value::Null, &Value::Null)
    );
}
