//! Children that say too much, or the wrong thing.

use std::fs;

use serde_json::json;

use super::{Rig, it, status_field};
use crate::harness::*;

#[track_caller]
fn assert_memory_bounded(rig: &Rig) {
    let peak_kibibytes = status_field(rig.daemon.pid(), "VmHWM:");
    assert!(peak_kibibytes < 80 * 1024, "the daemon grew to {peak_kibibytes} KiB");
}

#[test]
fn noise_on_stdout_is_skipped_and_logged() {
    let mut rig = Rig::ready(&it(&["--noise"]));
    assert_eq!(rig.call("echo", json!({"a": 1})), r#"{"a":1}"#);
    ["Server ready!", "broken", "not UTF-8"].into_iter().for_each(|part| rig.wait_for_log(part));
    assert_eq!(rig.starts().len(), 1);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_flood_on_stderr_costs_bounded_memory_and_disk() {
    let mut rig = Rig::ready(&it(&[]));
    rig.call("flood", json!({"what": "stderr_line", "bytes": 100_000_000}));
    rig.begin("flood", json!({"what": "stderr"}));
    let logs = rig.scratch.home.state.join("logs");
    wait_until("the log is rotated", || {
        rig.assert_neighbour_unharmed();
        logs.join("it.log.1").exists()
    });
    let sizes = fs::read_dir(logs).unwrap().flatten().flat_map(|file| file.metadata());
    assert!(sizes.map(|file| file.len()).sum::<u64>() < 5 << 20);
    assert_eq!(rig.call("echo", json!({})), "{}");
    assert_memory_bounded(&rig);
}

#[test]
fn a_flood_of_notifications_costs_bounded_memory() {
    let mut rig = Rig::ready(&it(&[]));
    rig.client.request("logging/setLevel", json!({"level": "error"}));
    let flood = rig.begin("flood", json!({"what": "notifications", "bytes": 100_000_000}));
    rig.assert_neighbour_unharmed();
    assert_eq!(ToolResult::from_response(&rig.client.response(flood)).text, "done");
    assert!(rig.log().len() <= 2 << 20);
    assert_memory_bounded(&rig);
}

#[test]
fn an_endless_line_costs_bounded_memory() {
    let mut rig = Rig::ready(&(it(&[]) + "[limits]\nmax_frame = '1MiB'\nmax_result = '1MiB'"));
    let flood = rig.begin("flood", json!({"what": "line", "bytes": 120_000_000}));
    rig.assert_neighbour_unharmed();
    assert_eq!(ToolResult::from_response(&rig.client.response(flood)).text, "done");
    rig.fails("big", json!({"bytes": 2_000_000}), "too_large");
    assert_eq!(rig.starts(), [rig.pid()]);
    assert_memory_bounded(&rig);
}

#[test]
fn a_command_that_prints_for_ever_is_no_server() {
    let mut rig = Rig::new("[servers.it]\ncommand = 'yes'\nstartup_timeout = '1s'");
    rig.wait_for_log("left out a flood");
    rig.assert_neighbour_unharmed();
    assert_contains(&rig.last_error(), "1s");
    assert_memory_bounded(&rig);
}

#[test]
fn a_second_answer_is_dropped() {
    let twice = ["--twice=initialize", "--twice=tools/list", "--twice=tools/call"];
    let mut rig = Rig::ready(&it(&twice));
    for number in 0..5 {
        assert_eq!(rig.call("echo", json!({"n": number})), format!(r#"{{"n":{number}}}"#));
    }
    rig.assert_neighbour_unharmed();
    let others = rig.client.finish();
    assert!(others.iter().all(|message| message.get("id").is_none()), "{others:?}");
}

#[test]
fn tool_errors_and_ignored_pings_are_no_sickness() {
    let mut rig = Rig::ready(&it(&["--ignore=ping"]));
    let pid = rig.pid();
    for _ in 0..50 {
        let result = rig.client.call("it__fail", json!({}));
        assert_eq!((result.is_error, &*result.text), (true, "failed"));
        assert_eq!(rig.client.request("ping", json!({})), json!({}));
    }
    assert_eq!(rig.call("pid", json!({})), pid.to_string());
    assert_eq!(rig.scratch.server("it").last_error, None);
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_tool_that_would_break_the_list_is_repaired_or_withheld() {
    let scratch = Scratch::without_config();
    let tools = json!([
        {"name": "no_schema", "description": null},
        {"name": "nulls", "inputSchema": {"type": "object", "required": null}},
        {"name": "hopeless", "inputSchema": {"type": "string"}},
    ]);
    fs::write(scratch.path("tools"), tools.to_string()).unwrap();
    let mut rig = Rig::start(scratch, &it(&["--tools-file=${HOME}/tools"]), &[]).listed();
    let listed = rig.client.request("tools/list", json!({}));
    assert!(!listed.to_string().contains(":null"), "{listed}");
    for tool in listed["tools"].as_array().unwrap() {
        assert_eq!(tool["inputSchema"]["type"], "object");
    }
    let mut names = rig.client.tool_names();
    names.sort();
    assert_eq!(names, ["it__no_schema", "it__nulls", "neighbour__pid"]);
    assert_eq!(rig.scratch.server("it").withheld[0].tool, "hopeless");
    rig.assert_neighbour_unharmed();
}

#[test]
fn secrets_are_masked_in_errors_logs_and_status() {
    let scratch = Scratch::without_config();
    scratch.write_secrets("IT_TOKEN=swordfish-1\n");
    let config = it(&["--stderr=key ${IT_TOKEN}", "--stderr=${HTTPS_PROXY}"]);
    let proxy = [("HTTPS_PROXY", "http://me:swordfish-2@127.0.0.1:9")];
    let mut rig = Rig::start(scratch, &config, &proxy).listed();
    rig.call("send", json!({"line": "banner swordfish-1"}));
    let crash = rig.fails("crash", json!({"stderr": "bad swordfish-1"}), "crashed");
    assert_contains(&crash, "bad ***");
    ["key ***", "banner ***", "me:***@"].into_iter().for_each(|part| rig.wait_for_log(part));
    let status = rig.scratch.run(&["status", "--json"]).success().stdout;
    for text in [crash, status, rig.log(), rig.scratch.daemon_log()] {
        assert!(!text.contains("swordfish"), "{text}");
    }
    rig.assert_neighbour_unharmed();
}
