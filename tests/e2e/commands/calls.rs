use serde_json::json;

use super::*;

fn with_typed_tool() -> Scratch {
    let scratch = Scratch::new(&child_server("kid", &["--tools-file=tools.json"]));
    let properties = json!({
        "text": {"type": "string", "description": "What to say"},
        "count": {"type": "integer"},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["text"]});
    let tool = json!({"name": "echo", "description": "Says \u{1b}[2J it", "inputSchema": schema});
    write(&scratch, "tools.json", json!([tool]).to_string());
    scratch
}

#[test]
fn a_fresh_home_answers_its_first_call() {
    let called = Scratch::default_layout().run(&["call", "system__get_system_info"]).success();
    assert!(called.json()["cpu"].is_object(), "{called:?}");
}

#[test]
fn arguments_come_as_words_as_json_or_from_stdin() {
    let scratch = with_typed_tool();
    let expected = "{\"text\":\"12\",\"count\":12345678901234567890123}";
    for (words, input) in [
        (&["text=12", "count=12345678901234567890123"][..], ""),
        (&[expected], ""),
        (&["-"], expected),
    ] {
        let called = run(scratch.command(&["call", "echo"]).args(words), input).success();
        assert_eq!(called.stdout.trim_end(), expected);
    }
    assert_contains(&scratch.run(&["call", "echo", "count=many"]).exits(2).stderr, "integer");
    assert_contains(&scratch.run(&["call", "echo", "{oops"]).exits(2).stderr, "JSON");
    assert_contains(&scratch.run(&["call", "echo", "txt=a"]).stderr, "\"text\"?");
}

#[test]
fn a_name_that_leads_nowhere_says_why() {
    let config = child_server("a", &["--tools=echo"])
        + &child_server("b", &["--tools=echo"])
        + &child_server("broken", &["--exit=7"])
        + &child_server("off", &[])
        + "enabled = false\n";
    let scratch = Scratch::new(&config);
    for (name, cause) in [
        ("echo", "a__echo, b__echo"),
        ("a__ecco", "Did you mean a__echo"),
        ("broken__echo", "status 7"),
        ("off__echo", "mcp enable off"),
    ] {
        assert_contains(&scratch.run(&["call", name]).exits(1).stderr, cause);
    }
    assert_contains(&scratch.run(&["tools"]).success().stderr, "the tools of broken are missing");
}

#[test]
fn a_failed_call_exits_with_1() {
    let scratch = Scratch::new(&child_server("kid", &[]));
    assert_eq!(scratch.run(&["call", "fail", "--json"]).exits(1).json()["isError"], true);
    let refusal = json!({"json": json!({"code": -32000, "message": "not now"}).to_string()});
    assert_contains(
        &scratch.run(&["call", "error", &refusal.to_string()]).exits(1).stderr,
        "not now",
    );
    let crashed = scratch.run(&["call", "crash", "stderr=out of luck"]).exits(1);
    assert_eq!(crashed.json()["error"], "crashed");
    assert_contains(&crashed.stderr, "out of luck");
    assert_contains(&scratch.run(&["status"]).success().stdout, "out of luck");
}

#[test]
fn a_result_cannot_steer_the_terminal_and_json_keeps_it_exactly() {
    let scratch = Scratch::new(&child_server("kid", &[]));
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
    let result = json!({"content": [{"type": "text", "text": "a\u{1b}[2J\u{9b}b"}, image]});
    let arguments = json!({"json": result.to_string()}).to_string();
    let shown = scratch.run(&["call", "result", &arguments]).success().stdout;
    assert_eq!(shown, "a\\u{1b}[2J\\u{9b}b\n[image, image/png, 3 B; --json shows all of it]\n");
    let exact = scratch.run(&["call", "result", &arguments, "--json"]).success();
    assert!(!exact.stdout.contains(['\u{1b}', '\u{9b}']));
    assert_eq!(exact.json(), result);
}

#[test]
fn tools_shows_the_cost_and_one_tool_shows_its_arguments() {
    let scratch = with_typed_tool();
    let tokens = &scratch.run(&["tools", "--json"]).success().json()[0]["estimated_tokens"];
    assert!((30..60).contains(&tokens.as_u64().unwrap()), "{tokens}");
    let all = scratch.run(&["tools"]).success().stdout;
    assert_contains(&all, &format!("kid  1 tool, ~{tokens} tokens"));
    assert!(all.contains("estimates") && !all.contains('\u{1b}'), "{all}");
    let one = scratch.run(&["tools", "kid__echo"]).success().stdout;
    assert_contains(&one, "text  string, required\n    What to say");
    assert_eq!(scratch.run(&["tools", "zebra", "--json"]).success().json(), json!([]));
}
