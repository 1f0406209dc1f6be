//! `mcpvisor stdio`: what its client sees when input ends, or the daemon does.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

fn handshake() -> Value {
    let info = json!({"name": "test", "version": "0"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    request("hello", "initialize", params)
}

fn replies(messages: Vec<Value>) -> Vec<Value> {
    messages.into_iter().filter(|message| message.get("method").is_none()).collect()
}

#[test]
fn piped_requests_are_all_answered_before_the_shim_exits() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let slow = request(1, "tools/call", json!({"name": "a__sleep", "arguments": {"ms": 200}}));
    let last = request(2, "ping", json!({}));
    let input = format!("\u{feff}{}\r\n\n{slow}\ngarbage\n{last}", handshake());
    let output = run(&mut scratch.command(&["stdio"]), input).success();
    let lines = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let mut ids: Vec<_> = replies(lines.collect()).iter().map(|it| it["id"].to_string()).collect();
    ids.sort();
    assert_eq!(ids, ["\"hello\"", "1", "2", "null"]);
    assert_contains(&output.stdout, "slept");
    assert_eq!(output.stderr, "");
}

#[test]
fn listens_cancelled_calls_and_questions_do_not_hold_the_shim() {
    let scratch = Scratch::new(&watched_child("a", &[]));
    let mut stateless = scratch.raw_client();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let wanted = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
    stateless.send("subscriptions/listen", wanted);
    stateless.notification("notifications/subscriptions/acknowledged");
    assert!(stateless.close().success());

    let mut client = scratch.raw_client();
    client.initialize("2025-11-25", json!({"elicitation": {}}));
    let hung = scratch.begin_call(&mut client, "a__hang", json!({}));
    client.notify("notifications/cancelled", json!({"requestId": hung}));
    let form = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
    let ask = json!({"method": "elicitation/create", "params": form});
    let asking = client.send("tools/call", json!({"name": "a__ask", "arguments": ask}));
    client.notification("elicitation/create");
    let [reply] = &replies(client.finish())[..] else { panic!("not one reply") };
    assert_eq!(reply["id"], asking);
    assert_contains(&ToolResult::from_response(reply).text, "closed its input");
}

#[test]
fn a_closed_stdout_ends_the_shim_and_cancels_its_calls() {
    let scratch = Scratch::new(&watched_child("a", &[]));
    let mut command = scratch.command(&["stdio"]);
    let mut shim = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let call = request(1, "tools/call", json!({"name": "a__hang"}));
    writeln!(shim.0.stdin.as_ref().unwrap(), "{}\n{call}", handshake()).unwrap();
    scratch.wait_for_journal("tools/call", 1);
    shim.0.stdout = None;
    wait_for_exit(shim.pid());
    scratch.wait_for_journal("notifications/cancelled", 1);
}

#[test]
fn long_frames_pass_unchanged_both_ways() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let mut client = scratch.client();
    for length in [65_000, 262_100, 262_200, 3_000_000] {
        let arguments = json!({"text": "é\"x".repeat(length / 5)});
        let long =
            request("long", "tools/call", json!({"name": "a__echo", "arguments": arguments}));
        client.write_raw(format!("{long}\n{}\n", request("next", "ping", json!({}))));
        let echoed = ToolResult::from_response(&client.message(|it| it["id"] == "long"));
        assert!(echoed.text.as_bytes() == serde_json::to_vec(&arguments).unwrap());
        client.message(|it| it["id"] == "next");
    }
}

#[test]
fn after_kill_9_each_call_in_flight_fails_once_and_the_next_works() {
    let scratch = Scratch::new(&watched_child("a", &[]));
    let mut client = scratch.raw_client();
    client.initialize("2025-03-26", json!({}));
    let small = scratch.begin_call(&mut client, "a__hang", json!({}));
    let long = scratch.begin_call(&mut client, "a__hang", json!({"text": "x".repeat(1 << 20)}));
    let cancelled = scratch.begin_call(&mut client, "a__hang", json!({}));
    client.notify("notifications/cancelled", json!({"requestId": cancelled}));
    let hang = json!({"name": "a__hang"});
    client.write(&json!([request("x", "tools/call", hang), request("y", "ping", json!({}))]));
    scratch.wait_for_journal("tools/call", 4);
    let child = scratch.server("a").pid.unwrap();
    scratch.kill_daemon();

    for id in [small, long] {
        let failed = failure(&ToolResult::from_response(&client.response(id)));
        assert_eq!(failed["error"], "unreachable");
    }
    let batch = client.message(Value::is_array);
    assert_eq!((&batch[0]["id"], &batch[0]["result"]["isError"]), (&json!("x"), &json!(true)));
    assert_eq!((&batch[1]["id"], &batch[1]["error"]["code"]), (&json!("y"), &json!(-32603)));
    wait_for_exit(child);
    assert_eq!(scratch.daemon_pid(), None, "it reconnects only for a request");

    client.passed_over().iter().for_each(|it| assert!(it.get("method").is_some(), "{it}"));
    assert_eq!(client.call("a__echo", json!({"n": 1})).text, r#"{"n":1}"#);
    client.notification("notifications/tools/list_changed");
    assert_eq!(replies(client.finish()), [] as [Value; 0]);
    assert_eq!(read_lossy(&scratch.path("journal")).matches("tools/call").count(), 5);
}

#[test]
fn a_late_answer_to_a_dead_daemons_question_reaches_no_other_call() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let mut client = scratch.raw_client();
    client.initialize("2025-11-25", json!({"sampling": {}}));
    let ask = |client: &mut Client| {
        let ask = json!({"method": "sampling/createMessage", "params": {"messages": []}});
        let call = client.send("tools/call", json!({"name": "a__ask", "arguments": ask}));
        (call, client.notification("sampling/createMessage")["id"].clone())
    };
    // From here on, every daemon takes the same steps up to its question.
    client.tool_names();
    scratch.stop_daemon();
    let (_, old) = ask(&mut client);
    scratch.kill_daemon();
    assert_eq!(client.notification("notifications/cancelled")["params"]["requestId"], old);
    let (call, new) = ask(&mut client);
    for (id, model) in [(old, "stale"), (new, "fresh")] {
        client.write(&json!({"jsonrpc": "2.0", "id": id, "result": {"model": model}}));
    }
    assert_contains(&ToolResult::from_response(&client.response(call)).text, "fresh");
}

#[test]
fn a_request_right_after_a_kill_is_never_lost() {
    let scratch = Scratch::new("");
    let mut client = scratch.client();
    for _ in 0..5 {
        // A shim that is stopped meanwhile meets the request and the loss at the same moment.
        signal(client.pid(), Signal::STOP);
        scratch.kill_daemon();
        let ping = client.send("ping", json!({}));
        signal(client.pid(), Signal::CONT);
        assert_eq!(client.response(ping)["result"], json!({}));
    }
}

#[test]
fn a_new_daemon_learns_the_log_level_and_the_subscriptions() {
    let options = [
        r#"--capabilities={"tools":{},"logging":{},"resources":{"subscribe":true}}"#,
        r#"--reply=resources/list={"resources":[{"uri":"test:1","name":"one"}]}"#,
        "--reply=resources/subscribe={}",
    ];
    let scratch = Scratch::new(&watched_child("a", &options));
    let mut client = scratch.client();
    client.request("resources/list", json!({}));
    client.request("logging/setLevel", json!({"level": "error"}));
    client.request("resources/subscribe", json!({"uri": "test:1"}));
    scratch.wait_for_journal("resources/subscribe", 1);
    scratch.kill_daemon();
    client.call("a__log", json!({"text": "quiet", "level": "warning"}));
    client.call("a__log", json!({"text": "loud", "level": "error"}));
    assert_eq!(client.notification("notifications/message")["params"]["data"], "loud");
    scratch.wait_for_journal("resources/subscribe", 2);
}

#[test]
fn after_an_upgrade_the_old_daemon_serves_on_and_the_next_is_the_new_binary() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let binary = scratch.copy_binary("installed");
    let mut client = Client::start(scratch.program(&binary).arg("stdio"));
    fs::rename(scratch.copy_binary("next"), &binary).unwrap();
    let running = || fs::read_link(format!("/proc/{}/exe", scratch.daemon_pid().unwrap())).unwrap();
    assert_ne!(running(), binary);
    assert!(!client.call("a__crash", json!({})).text.is_empty());
    assert!(!client.call("a__pid", json!({})).is_error);

    scratch.stop_daemon();
    assert!(!client.call("a__pid", json!({})).is_error);
    assert_eq!(running(), binary);
}

#[test]
fn half_a_line_from_a_dying_daemon_never_reaches_the_client() {
    let scratch = Scratch::new("");
    scratch.home.create_state().unwrap();
    let listener = UnixListener::bind(scratch.home.socket()).unwrap();
    let mut client = scratch.raw_client();
    let id = client.send("tools/call", json!({"name": "any"}));
    let (mut socket, _) = listener.accept().unwrap();
    writeln!(socket, r#"{{"mcpvisor":99,"version":"99.0.0","pid":1,"new":true}}"#).unwrap();
    assert_eq!(BufReader::new(&socket).lines().take(2).count(), 2);
    write!(socket, r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"te"#).unwrap();
    socket.shutdown(std::net::Shutdown::Both).unwrap();
    let [reply] = &client.finish()[..] else { panic!("not one line") };
    assert_eq!(failure(&ToolResult::from_response(reply))["error"], "unreachable");
}

#[test]
fn shims_of_other_versions_are_served_and_strangers_are_told_why_not() {
    let scratch = Scratch::new("");
    let daemon = scratch.daemon();
    let converse = |lines: &str, count| -> Vec<Value> {
        let mut socket = UnixStream::connect(scratch.home.socket()).unwrap();
        socket.write_all(lines.as_bytes()).unwrap();
        let answers = BufReader::new(socket).lines().take(count);
        answers.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
    };
    let first = include_str!("../fixtures/greeting-v1.json");
    for greeting in [first, "{\"mcpvisor\":99,\"version\":\"99.0.0\",\"new\":true}\n"] {
        let answers = converse(&format!("{greeting}{}\n", handshake()), 2);
        assert_eq!(
            (&answers[0]["pid"], &answers[0]["refusal"]),
            (&json!(daemon.pid()), &json!(null))
        );
        assert_eq!(answers[1]["result"]["protocolVersion"], "2025-11-25");
    }
    assert_contains(&converse(&format!("{}\n", handshake()), 1)[0].to_string(), "mcpvisor stdio");
    let commands =
        "{\"mcpvisor\":1,\"role\":\"control\"}\n{\"command\":\"new\"}\n{\"command\":\"ping\"}\n";
    let answers = converse(commands, 3);
    assert_contains(&answers[1]["Err"].to_string(), "does not know this command");
    assert_eq!(answers[2], json!({"Ok": null}));
}

#[test]
fn while_the_daemon_cannot_start_each_request_is_told_why() {
    let scratch = Scratch::new("[servers.a]\ncomand = \"x\"\n");
    let mut client = scratch.raw_client();
    client.write(&handshake());
    let refusal = client.message(|it| it["id"] == "hello");
    assert_contains(refusal["error"]["message"].as_str().unwrap(), "config.toml:");
    for arguments in [json!({}), json!({"text": "x".repeat(1 << 20)})] {
        assert_contains(&failure(&client.call("a__echo", arguments)).to_string(), "comand");
    }
    client.write_raw("garbage\n");
    assert_eq!(client.message(|it| it["id"].is_null())["error"]["code"], -32700);
    assert_eq!(client.stderr().matches("config.toml:").count(), 1);

    scratch.write_config(&child_server("a", &["--tools=echo"]));
    client.initialize("2025-11-25", json!({}));
    assert_eq!(client.tool_names(), ["a__echo"]);
    assert!(client.close().success());
}

#[test]
fn an_unknown_view_is_refused_and_one_just_added_is_not() {
    let servers = child_server("alpha", &["--tools=echo"]) + &child_server("off", &[]);
    let config = format!("{servers}enabled = false\n[profiles.coding]\n");
    let scratch = Scratch::new(&config);
    for (option, name, reason) in [
        ("--profile", "codng", "Did you mean \\\"coding\\\"?"),
        ("--server", "alpah", "there is no server named"),
        ("--server", "off", "mcpvisor mcp enable off"),
    ] {
        let output = run(&mut scratch.command(&["stdio", option, name]), handshake().to_string());
        assert_contains(&output.exits(1).stdout, reason);
    }
    scratch.write_config(&(config + &child_server("new", &["--tools=pid"])));
    let mut client = Client::start(&mut scratch.command(&["stdio", "--server", "new"]));
    assert_eq!(client.tool_names(), ["pid"]);
}

#[test]
fn children_get_the_desktop_of_the_latest_shim_that_had_one() {
    let scratch = Scratch::new(&child_server("a", &[]));
    let _clients =
        [":1", ":2"].map(|it| Client::start(scratch.command(&["stdio"]).env("DISPLAY", it)));
    let mut bare = scratch.client();
    scratch
        .control()
        .ask::<Value>(mcpvisor::for_tests::ControlCommand::Restart { server: "a".into() })
        .unwrap();
    assert_eq!(bare.call("a__env", json!({"name": "DISPLAY"})).text, ":2");
}
