//! Children that die.

use std::fs;

use mcpvisor::for_tests::State;
use serde_json::{Value, json};

use super::{Rig, it, keeper_of};
use crate::harness::*;

#[test]
fn a_crash_fails_the_calls_in_flight_and_replays_none() {
    let mut rig = Rig::ready(&it(&["--journal=${HOME}/journal"]));
    let first = rig.pid();
    let held = rig.begin("hang", json!({}));
    let crash = rig.fails("crash", json!({"stderr": "out of cheese", "status": 7}), "crashed");
    let bystander = ToolResult::from_response(&rig.client.response(held));
    for text in [crash, bystander.text] {
        assert_contains(&text, "exited with status 7");
        assert_contains(&text, "out of cheese");
    }
    assert_ne!(rig.call("pid", json!({})), first.to_string());
    let count = |tool| rig.lines("journal").iter().filter(|line| line.contains(tool)).count();
    assert_eq!((count("\"hang\""), count("\"crash\"")), (1, 1));
    let status = rig.scratch.server("it");
    assert_eq!((status.restarts, status.last_stderr), (1, vec!["out of cheese".into()]));
    rig.wait_for_event("status 7");
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_reply_written_just_before_the_end_arrives() {
    let mut rig = Rig::ready(&it(&["--exit-after=tools/call"]));
    assert_eq!(rig.call("big", json!({"bytes": 3_000_000})).len(), 3_000_000);
    rig.assert_neighbour_unharmed();
}

#[test]
#[cfg_attr(feature = "portable", ignore = "only Linux can adopt orphans")]
fn a_grandchild_that_holds_the_pipes_does_not_hide_a_crash() {
    let mut rig = Rig::ready(&it(&[]));
    let grandchild = rig.call("detach", json!({})).parse().unwrap();
    let text = rig.fails("crash", json!({"stderr": "last words", "signal": 9}), "crashed");
    assert_contains(&text, "was killed by SIGKILL");
    assert_contains(&text, "last words");
    wait_for_exit(grandchild);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_killed_keeper_takes_its_server_along() {
    let mut rig = Rig::ready(&it(&["--stubborn"]));
    let first = rig.pid();
    let held = rig.begin("hang", json!({}));
    rig.scratch.wait_for_server("it", |it| it.calls_in_flight == 1);
    signal(keeper_of(first), Signal::KILL);
    let result = ToolResult::from_response(&rig.client.response(held));
    assert_contains(&result.text, "its keeper was killed by SIGKILL");
    wait_for_exit(first);
    assert_ne!(rig.call("pid", json!({})), first.to_string());
    rig.assert_neighbour_unharmed();
}

/// Calls until a call is refused with a wait of at least `seconds`.
fn call_until_backoff(rig: &mut Rig, seconds: u64) -> Value {
    let mut refusal = Value::Null;
    wait_until("it backs off", || {
        refusal = failure(&rig.client.call("it__echo", json!({})));
        refusal["error"] == "backoff" && refusal["retry_after_seconds"].as_u64() >= Some(seconds)
    });
    refusal
}

#[test]
fn a_child_that_keeps_dying_backs_off_and_recovers_by_itself() {
    for fault in ["--exit-on=tools/call", "--exit-after=initialize", "--exit=3"] {
        let mut rig = Rig::ready(&it(&["--script=${HOME}/script"]));
        let first = rig.pid();
        fs::write(rig.scratch.path("script"), fault).unwrap();
        signal(first, Signal::KILL);
        let refusal = call_until_backoff(&mut rig, 2);
        assert_contains(&refusal.to_string(), "status 3");
        assert!(rig.starts().len() <= 10, "{fault}: {:?}", rig.starts());
        assert!(rig.client.tool_names().contains(&"it__echo".into()));
        rig.assert_neighbour_unharmed();

        fs::remove_file(rig.scratch.path("script")).unwrap();
        assert_ne!(rig.pid(), first);
        assert_eq!(rig.scratch.server("it").state, State::Running);
    }
}

#[test]
fn restart_clears_the_wait() {
    let scratch = Scratch::without_config();
    fs::write(scratch.path("script"), "--exit-on=tools/call").unwrap();
    let mut rig = Rig::start(scratch, &it(&["--script=${HOME}/script"]), &[]).listed();
    call_until_backoff(&mut rig, 4);
    fs::remove_file(rig.scratch.path("script")).unwrap();
    rig.scratch.run(&["restart", "it"]).success();
    assert_eq!(rig.call("echo", json!({"a": 1})), r#"{"a":1}"#);
    rig.assert_neighbour_unharmed();
}
