//! A stand-in for `docker` and `podman`. Its "container" is a file, which outlives the command as a
//! real one does.

use std::fs;

use serde_json::json;

use super::{Rig, keeper_of, write_script};
use crate::harness::*;

fn containerised(engine: &str) -> Rig {
    let scratch = Scratch::without_config();
    let script = format!(
        r#"#!/bin/sh
[ "$1 $2" = "--context far" ] || exit 1
case $3 in
run) [ "$4" = --cidfile ] || exit 1
    printf %s "c$$" >"$5"; : >"$HOME/c$$"; exec {} ;;
stop) rm "$HOME/$6" ;;
esac"#,
        json!(child_binary())
    );
    write_script(&scratch.path("engines").join(engine), &script);
    let args = json!(["--context", "far", "run", "-i", "--rm", "image"]);
    let config = format!("[servers.it]\ncommand = '~/engines/{engine}'\nargs = {args}");
    Rig::start(scratch, &config, &[]).listed()
}

fn is_stopped_by(engine: &str, end: impl FnOnce(&mut Rig, u32)) {
    let mut rig = containerised(engine);
    let pid = rig.pid();
    let container = rig.scratch.path(&format!("c{pid}"));
    assert!(container.exists());
    end(&mut rig, pid);
    wait_until("the container is stopped", || !container.exists());
    let id_files = fs::read_dir(rig.scratch.home.state.join("containers")).unwrap().flatten();
    assert!(id_files.map(|file| read_lossy(&file.path())).all(|id| id != format!("c{pid}")));
}

#[test]
fn a_removal_stops_the_container() {
    is_stopped_by("docker", |rig, _| rig.reconfigure(""));
}

#[test]
fn a_crash_of_the_command_stops_the_container() {
    is_stopped_by("podman", |rig, _| {
        rig.fails("crash", json!({}), "crashed");
        rig.assert_neighbour_unharmed();
    });
}

#[test]
fn a_killed_daemon_s_container_is_stopped() {
    is_stopped_by("docker", |rig, _| rig.scratch.kill_daemon());
}

#[test]
fn a_killed_keeper_s_container_is_stopped() {
    is_stopped_by("docker", |_, pid| signal(keeper_of(pid), Signal::KILL));
}
