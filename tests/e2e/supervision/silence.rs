//! Children that live on without answering.

use std::fs;

use serde_json::json;

use super::{Rig, it};
use crate::harness::*;

/// All but the call log's, which opens at its first write.
fn open_descriptors(rig: &Rig) -> usize {
    let all = fs::read_dir(format!("/proc/{}/fd", rig.daemon.pid())).unwrap().flatten();
    let targets = all.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.filter(|target| !target.to_string_lossy().contains("/usage.db")).count()
}

/// Adds a server with this fault, which must fail to start with `cause` and leave nothing behind.
fn fails_to_start(fault: &str, cause: &str) {
    let mut rig = Rig::new("");
    let before = open_descriptors(&rig);
    rig.reconfigure(&(it(&[fault]) + "startup_timeout = '2s'"));
    let output = rig.scratch.run(&["mcp", "test", "it"]).exits(1);
    assert_contains(&(output.stdout + &output.stderr), cause);
    assert_contains(&rig.last_error(), cause);
    assert_eq!(rig.client.tool_names(), ["neighbour__pid"]);
    rig.starts().into_iter().for_each(wait_for_exit);
    wait_until("its descriptors are closed", || open_descriptors(&rig) <= before);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_handshake_that_is_never_answered_has_a_deadline() {
    fails_to_start("--ignore=initialize", "2s");
}

#[test]
fn a_handshake_answered_with_a_wrong_id_has_a_deadline() {
    fails_to_start("--wrong-id=initialize", "2s");
}

#[test]
fn a_list_that_pages_for_ever_is_given_up() {
    fails_to_start("--page-forever", "list");
}

#[test]
fn a_call_answered_with_a_wrong_id_times_out() {
    let mut rig = Rig::ready(&(it(&["--wrong-id=tools/call"]) + "call_timeout = '500ms'"));
    rig.fails("echo", json!({}), "timeout");
    rig.wait_for_log("987654321");
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_child_that_stops_reading_stalls_nobody_and_is_replaced() {
    let mut rig = Rig::ready(&(it(&["--deaf-after=tools/call"]) + "call_timeout = '1s'"));
    let first = rig.pid();
    let large = json!({"text": "x".repeat(1_000_000)});
    for _ in 0..3 {
        let call = rig.begin("echo", large.clone());
        rig.assert_neighbour_unharmed();
        let result = ToolResult::from_response(&rig.client.response(call));
        assert_eq!(failure(&result)["error"], "timeout");
    }
    wait_for_exit(first);
    assert_ne!(rig.pid(), first);
}

#[test]
fn a_child_that_closes_only_stdout_is_ended() {
    let mut rig = Rig::ready(&it(&[]));
    let first = rig.pid();
    let before = open_descriptors(&rig);
    assert_contains(&rig.fails("close_stdout", json!({}), "crashed"), "closed its stdout");
    assert!(!is_alive(first));
    assert_ne!(rig.call("pid", json!({})), first.to_string());
    wait_until("its descriptors are closed", || open_descriptors(&rig) <= before);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_frozen_child_is_replaced_after_three_timeouts() {
    let mut rig = Rig::ready(&(it(&[]) + "call_timeout = '1s'"));
    let first = rig.pid();
    signal(first, Signal::STOP);
    wait_until("it is frozen", || {
        read_lossy(format!("/proc/{first}/stat").as_ref()).contains(") T")
    });
    for _ in 0..3 {
        assert!(is_alive(first));
        rig.fails("echo", json!({}), "timeout");
        rig.assert_neighbour_unharmed();
    }
    wait_for_exit(first);
    assert_ne!(rig.pid(), first);
}

#[test]
fn slow_calls_do_not_condemn_a_child_that_shows_signs_of_life() {
    let mut rig = Rig::ready(&(it(&[]) + "call_timeout = '500ms'"));
    let first = rig.pid();
    for _ in 0..4 {
        rig.fails("hang", json!({}), "timeout");
        assert_eq!(rig.pid(), first);
    }
    rig.assert_neighbour_unharmed();
}
