//! However a child is stopped, nothing is left of it.

use serde_json::json;

use super::{Rig, it, keeper_of};
use crate::harness::*;

/// A child that ignores EOF and SIGTERM, with a detached grandchild that does too.
fn stubborn(keys: &str) -> (Rig, Vec<u32>) {
    let mut rig = Rig::ready(&(it(&["--stubborn", "--events=${HOME}/events"]) + keys));
    // A call in flight keeps it from going idle meanwhile.
    let gate = rig.scratch.path("gate");
    let held = rig.begin("echo", json!({"gate": gate}));
    let server = rig.pid();
    let mut tree = vec![server, keeper_of(server)];
    if !cfg!(feature = "portable") {
        tree.push(rig.call("detach", json!({})).parse().unwrap());
    }
    std::fs::write(gate, "").unwrap();
    rig.client.response(held);
    (rig, tree)
}

fn wait_for_the_end(rig: &Rig, tree: Vec<u32>) {
    tree.into_iter().for_each(wait_for_exit);
    assert_eq!(rig.lines("events").last_chunk(), Some(&["eof".to_owned(), "term".to_owned()]));
}

#[test]
fn an_idle_stop_leaves_nothing() {
    let (mut rig, tree) = stubborn("idle_timeout = '300ms'");
    wait_for_the_end(&rig, tree);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_removal_leaves_nothing() {
    let (mut rig, tree) = stubborn("");
    rig.reconfigure("");
    wait_for_the_end(&rig, tree);
    rig.assert_neighbour_unharmed();
}

#[test]
fn stop_returns_when_nothing_is_left() {
    let (rig, tree) = stubborn("");
    rig.scratch.run(&["stop"]).success();
    assert!(!tree.iter().copied().any(is_alive));
    wait_for_the_end(&rig, tree);
}

#[test]
fn a_killed_daemon_leaves_nothing() {
    let (rig, tree) = stubborn("");
    rig.scratch.kill_daemon();
    wait_for_the_end(&rig, tree);
    wait_for_exit(rig.neighbour.parse().unwrap());
}

#[test]
fn a_keeper_that_is_told_to_end_ends_its_tree_first() {
    let (mut rig, tree) = stubborn("");
    signal(tree[1], Signal::TERM);
    tree.into_iter().for_each(wait_for_exit);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_child_that_heeds_eof_gets_no_signal() {
    let mut rig = Rig::ready(&it(&["--events=${HOME}/events"]));
    let pid = rig.pid();
    rig.reconfigure("");
    wait_for_exit(pid);
    assert_eq!(rig.lines("events"), ["eof"]);
}
