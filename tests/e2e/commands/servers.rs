use std::process::Stdio;

use mcpvisor::for_tests::State;
use serde_json::{Value, json};

use super::*;

#[test]
fn reading_state_starts_no_daemon() {
    let scratch = Scratch::without_config();
    for line in
        ["status", "mcp list", "logs", "logs system", "stop", "reload", "mcp disable system"]
    {
        scratch.run(&line.split(' ').collect::<Vec<_>>()).success();
        assert_eq!(scratch.daemon_pid(), None, "{line}");
    }
    let status = scratch.run(&["status", "--json"]).json();
    assert_eq!(status["daemon"]["pid"], Value::Null);
    assert_eq!(column(&status["servers"], "state"), ["disabled"]);
}

#[test]
fn an_edit_holds_when_the_command_returns() {
    let scratch = Scratch::new(&format!("# mine\n{}", child_server("kid", &["--tools=a,b,c"])));
    let mut client = scratch.client();
    let mut after = |line: &str| {
        scratch.run(&line.split(' ').collect::<Vec<_>>()).success();
        client.tool_names().join(" ")
    };
    assert_eq!(after("mcp configure kid --include a,b --exclude b"), "kid__a");
    assert_eq!(after("mcp disable kid"), "");
    assert_eq!(after("mcp test kid"), "");
    assert_eq!(after("mcp enable kid"), "kid__a");
    assert_eq!(after("mcp configure kid --all"), "kid__a kid__b kid__c");
    assert_eq!(after("mcp remove kid"), "");
    assert_eq!(scratch.read_config(), "# mine\n");
}

#[test]
fn removing_keeps_the_data_and_says_where() {
    let scratch =
        Scratch::new("[servers.think]\nbuiltin = 'reasoning'\nenv.KEY = '${THINK_KEY}'\n");
    scratch.write_secrets("THINK_KEY=hush-1234\n");
    let data = scratch.home.server_data("think");
    write(&scratch, data.join("kept").to_str().unwrap(), "");
    assert_contains(&scratch.run(&["mcp", "remove", "thinc"]).exits(1).stderr, "\"think\"?");
    let removed = scratch.run(&["mcp", "remove", "think"]).success();
    assert_contains(&removed.stdout, data.to_str().unwrap());
    assert_contains(&removed.stdout, "THINK_KEY");
    assert!(data.join("kept").exists());
}

#[test]
fn a_broken_config_is_named_and_left_alone() {
    let config = "[servers.a]\ncomand = 'x'\n";
    let scratch = Scratch::new(config);
    for line in ["mcp list", "mcp disable a", "mcp add b --builtin system", "reload", "status"] {
        let failed = scratch.run(&line.split(' ').collect::<Vec<_>>()).exits(1);
        assert_contains(&failed.stderr, "config.toml:2: servers.a.comand");
        assert_contains(&failed.stderr, "`command`");
    }
    assert_contains(&scratch.run(&["doctor"]).exits(1).stdout, "config.toml:2");
    assert_eq!(scratch.read_config(), config);
}

#[test]
fn test_reports_each_server() {
    let config = child_server("good", &["--tools=a"]) + &child_server("bad", &["--exit=7"]);
    let scratch = Scratch::new(&config);
    assert_contains(&scratch.run(&["mcp", "test", "good"]).success().stdout, "good__a");
    let all = scratch.run(&["mcp", "test", "--json"]).exits(1).json();
    assert_eq!((&all[0]["ok"], &all[1]["ok"]), (&json!(true), &json!(false)));
    assert_contains(all[1]["message"].as_str().unwrap(), "status 7");
}

#[test]
fn restart_replaces_the_process_and_stop_ends_everything() {
    let scratch = Scratch::new(&child_server("kid", &[]));
    let pid = || scratch.run(&["call", "pid"]).success().stdout.trim().parse::<u32>().unwrap();
    let first = pid();
    assert_contains(&scratch.run(&["status"]).success().stdout, &first.to_string());
    scratch.run(&["restart", "kid"]).success();
    assert_eq!(scratch.server("kid").state, State::Running);
    let second = pid();
    assert_ne!(first, second);
    scratch.run(&["stop"]).success();
    assert!(!is_alive(second));
    assert_eq!(scratch.daemon_pid(), None);
}

#[test]
fn doctor_sees_what_the_daemon_sees_and_says_what_to_do() {
    let config = child_server("good", &[])
        + &child_server("needy", &["${ONLY_IN_SHELL}"])
        + "[servers.gone]\ncommand = 'no-such-program'\nenv.API_KEY = 'hush-1234'\n\
           [profiles.p]\nservers = ['god']\n";
    let scratch = Scratch::new(&config);
    scratch.write_secrets("");
    set_mode(&scratch.home.secrets(), 0o644);
    let report = run(scratch.command(&["doctor"]).env("ONLY_IN_SHELL", "1"), "").exits(1).stdout;
    for part in [
        "✓ good",
        "chmod 600",
        "ONLY_IN_SHELL is not set",
        "no-such-program",
        "hold a secret",
        "\"good\"?",
    ] {
        assert_contains(&report, part);
    }
    assert!(!report.contains("hush-1234"));
    scratch.write_config(&child_server("good", &[]));
    set_mode(&scratch.home.secrets(), 0o600);
    assert_eq!(scratch.run(&["doctor", "--json"]).success().json()["ok"], true);
}

#[test]
fn slips_that_leave_the_config_valid_are_named_with_their_fix() {
    let variables =
        "env = { A_KEY = '${env:ONE}', B = '$TWO', C = '${THREE', D = '$5 $${X} $HOME' }\n";
    let scratch = Scratch::new(&(child_server("kid", &["--tools=echo,pid"]) + variables));
    scratch.write_secrets("TWO=value");
    scratch.run(&["connect", "hermes", "--per-server"]).success();
    scratch.run(&["connect", "cursor"]).success();
    let cursor = read_lossy(&scratch.path(".cursor/mcp.json"));
    write(&scratch, ".cursor/mcp.json", cursor.replace(BINARY, "/moved/mcpvisor"));
    scratch.run(&["mcp", "test", "kid"]).success();
    scratch.stop_daemon();
    let configured = scratch.run(&["mcp", "configure", "kid", "--include", "ecko"]).success();
    assert_contains(&configured.stderr, "Did you mean \"echo\"?");
    assert_contains(&scratch.run(&["call", "echo"]).exits(1).stderr, "The filter of kid hides it");

    scratch.write_config(&scratch.read_config().replace("servers.kid", "servers.renamed"));
    let report = scratch.run(&["doctor"]).success().stdout;
    for part in [
        "as ${ONE}",
        "as ${TWO}",
        "as ${THREE}",
        "\"ecko\" matches no tool",
        "no /moved/mcpvisor",
        "no server named \"kid\"",
        "6 warnings",
    ] {
        assert_contains(&report, part);
    }
}

#[test]
fn a_server_that_never_started_is_named_to_agents_and_to_call() {
    let scratch = Scratch::new(&(child_server("good", &[]) + &child_server("bad", &["--exit=1"])));
    assert_contains(&scratch.run(&["call", "forecast"]).exits(1).stderr, "bad did not start");
    let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;
    let greet = |args: &[&str]| run(&mut scratch.command(args), hello).success().stdout;
    assert_contains(&greet(&["stdio"]), "their tools are missing: bad.");
    assert!(!greet(&["stdio", "--server", "good"]).contains("missing"));
}

#[test]
fn call_follows_the_files_as_they_are_now_or_says_that_it_cannot() {
    let scratch = Scratch::new(&(child_server("kid", &[]) + "env.K = '${K:-none}'\n"));
    let call = || scratch.run(&["call", "env", "name=K"]).success();
    assert_eq!(call().stdout, "none\n");
    scratch.write_secrets("K=new");
    assert_eq!(call().stdout, "new\n");
    scratch.write_config(&(scratch.read_config() + "disabled = true"));
    assert_contains(&call().stderr, "Write `enabled = false`");
}

#[test]
fn logs_follow_without_secrets_or_escapes() {
    let scratch = Scratch::new(&(child_server("kid", &[]) + "env.TOKEN = 'hush-1234'\n"));
    let shown = scratch.path("shown");
    let mut follow = scratch.command(&["logs", "kid", "--follow"]);
    let _following =
        Running::start(follow.stdout(fs::File::create(&shown).unwrap()).stderr(Stdio::null()));
    scratch.run(&["call", "stderr", "text=\u{7}hush-1234 and more"]).success();
    wait_until("the line is shown", || read_lossy(&shown).contains("*** and more"));
    assert!(!read_lossy(&shown).contains('\u{7}'));
    let last = scratch.run(&["logs", "kid", "-n", "1", "--json"]).success().json();
    assert!(matches!(&column(&last, "time")[..], [time] if time.ends_with('Z')), "{last}");
    scratch.run(&["logs", "../daemon"]).exits(1);
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let scratch = Scratch::without_config();
    for args in [["completions", "bash"], ["mcp", "list"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = scratch.command(&args).stdout(closed).stderr(Stdio::null()).status().unwrap();
        assert_eq!(ended.code(), Some(0));
        let full = fs::File::create("/dev/full").unwrap();
        let ended = scratch.command(&args).stdout(full).stderr(Stdio::null()).status().unwrap();
        assert_eq!(ended.code(), Some(1));
    }
    assert_contains(&scratch.run(&["man"]).success().stdout, ".TH mcpvisor");
    scratch.run(&["man", "--into", "pages"]).success();
    assert_contains(&read_lossy(&scratch.path("pages/mcpvisor-mcp-add.1")), "builtin");
}

#[test]
fn each_built_in_server_in_this_binary_has_its_own_help() {
    let scratch = Scratch::without_config();
    for kind in ["system", "sql", "reasoning"] {
        let help = scratch.run(&["server", kind, "--help"]).success();
        assert!(help.stdout.contains(kind) && !help.stdout.contains("<KIND>"), "{help:?}");
    }
}
