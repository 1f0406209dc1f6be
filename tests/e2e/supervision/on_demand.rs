//! Started by the first call, shared by all, stopped when idle or old.

use std::fs;

use mcpvisor::for_tests::State;
use serde_json::json;

use super::{Rig, it, keeper_of};
use crate::harness::*;

#[test]
fn racing_calls_start_one_process_that_serves_them_all_at_once() {
    let mut rig = Rig::ready(&it(&["--journal=${HOME}/journal"]));
    rig.scratch.run(&["stop"]).success();
    rig.daemon.wait();
    let mut clients: Vec<_> = (0..4).map(|_| rig.scratch.client()).collect();
    let before = rig.starts().len();
    assert!(clients[0].tool_names().contains(&"it__pid".into()));
    assert_eq!(rig.scratch.server("it").state, State::Stopped);

    let call = json!({"name": "it__pid", "arguments": {"gate": rig.scratch.path("gate")}});
    let ids: Vec<Vec<_>> = clients
        .iter_mut()
        .map(|client| (0..8).map(|_| client.send("tools/call", call.clone())).collect())
        .collect();
    wait_until("all calls are in flight", || {
        rig.lines("journal").iter().filter(|line| line.contains("tools/call")).count() == 32
    });
    fs::write(rig.scratch.path("gate"), "").unwrap();
    let [pid] = rig.starts()[before..] else { panic!("started as {:?}", rig.starts()) };
    for (client, ids) in clients.iter_mut().zip(ids) {
        for id in ids {
            assert_eq!(ToolResult::from_response(&client.response(id)).text, pid.to_string());
        }
    }
}

#[test]
fn status_names_the_server_and_ps_names_its_keeper() {
    let mut rig = Rig::ready(&(it(&[]) + "[servers.system]\nbuiltin = 'system'"));
    let pid = rig.pid();
    assert_eq!(rig.scratch.server("it").pid, Some(pid));
    rig.wait_for_tool("system__get_system_info");
    assert!(!rig.client.call("system__get_system_info", json!({})).is_error);
    let system = rig.scratch.server("system").pid.unwrap();
    for (pid, name, command) in [
        (keeper_of(pid), "mcpvisor-keeper\n", "mcpvisor\0keeper\0it\0"),
        (system, "mcpvisor-system\n", "mcpvisor\0server\0system\0"),
    ] {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        assert_eq!(read("cmdline"), command);
        assert_eq!(read("comm"), if cfg!(feature = "portable") { "mcpvisor\n" } else { name });
    }
}

#[test]
fn an_idle_child_is_stopped_but_never_during_a_call() {
    let mut rig = Rig::ready(&(it(&[]) + "idle_timeout = '200ms'"));
    assert_eq!(rig.call("sleep", json!({"ms": 1000})), "slept");
    let first = rig.pid();
    wait_for_exit(first);
    let status = rig.scratch.wait_for_server("it", |it| it.state == State::Stopped);
    assert_eq!((status.pid, status.last_error, status.restarts), (None, None, 0));
    rig.wait_for_event("idle");
    assert_ne!(rig.call("pid", json!({})), first.to_string());
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_child_that_always_runs_needs_no_call() {
    let mut rig = Rig::new(&(it(&[]) + "start = 'always'\nidle_timeout = '100ms'"));
    let first = rig.scratch.wait_for_server("it", |it| it.state == State::Running).pid.unwrap();
    let status = rig.scratch.wait_for_server("it", |it| it.uptime_seconds >= Some(1));
    assert_eq!(status.pid, Some(first));
    signal(first, Signal::KILL);
    let is_replaced = |pid: Option<u32>| pid.is_some_and(|pid| pid != first);
    let status = rig.scratch.wait_for_server("it", |it| is_replaced(it.pid));
    assert_eq!(status.restarts, 1);
    assert_contains(&status.last_exit.unwrap(), "SIGKILL");
    rig.assert_neighbour_unharmed();
}

#[test]
fn an_old_child_is_recycled_between_calls() {
    let mut rig = Rig::ready(&(it(&[]) + "max_lifetime = '500ms'"));
    assert_eq!(rig.call("sleep", json!({"ms": 1500})), "slept");
    let first = rig.pid();
    wait_until("it is replaced", || rig.call("pid", json!({})) != first.to_string());
    wait_for_exit(first);
    rig.wait_for_event("max_lifetime");
    rig.assert_neighbour_unharmed();
}

#[test]
#[cfg_attr(feature = "portable", ignore = "only Linux can adopt orphans")]
fn the_memory_of_a_detached_grandchild_counts_and_recycles_between_calls() {
    let mut rig = Rig::ready(&(it(&[]) + "max_memory = '50MB'"));
    let first = rig.pid();
    let held = rig.begin("pid", json!({"gate": rig.scratch.path("gate")}));
    let grandchild = rig.call("detach", json!({"bytes": 80_000_000})).parse().unwrap();
    assert!(rig.scratch.server("it").memory_bytes > Some(80_000_000));
    rig.call("sleep", json!({"ms": 2500}));
    fs::write(rig.scratch.path("gate"), "").unwrap();
    assert_eq!(ToolResult::from_response(&rig.client.response(held)).text, first.to_string());
    wait_for_exit(first);
    wait_for_exit(grandchild);
    rig.wait_for_event("max_memory");
    assert_ne!(rig.call("pid", json!({})), first.to_string());
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_change_of_version_is_recorded() {
    let mut rig = Rig::ready(&it(&["--script=${HOME}/script"]));
    fs::write(rig.scratch.path("script"), "--version=2.7.1").unwrap();
    rig.scratch.run(&["restart", "it"]).success();
    rig.wait_for_event("2.7.1");
    assert_eq!(rig.scratch.server("it").version.as_deref(), Some("2.7.1"));
    rig.assert_neighbour_unharmed();
}
