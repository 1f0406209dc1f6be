use serde_json::json;

use super::*;

#[test]
fn the_first_server_joins_system_and_is_listed_without_a_start() {
    let scratch = Scratch::without_config();
    let words = add_child("kid", &[], &["--tools=echo,pid", "--starts=starts"]);
    let added = run(scratch.command(&[]).args(words), "y\n").success();
    assert_contains(&added.stdout, "kid__echo");
    let listed = scratch.run(&["mcp", "list", "--json"]).success().json();
    assert_eq!(column(&listed, "name"), ["system", "kid"]);
    assert_eq!((&listed[0]["enabled"], &listed[1]["tools"]), (&json!(true), &json!(2)));
    assert_eq!(scratch.daemon_pid(), None);
    let starts = read_lossy(&scratch.path("starts"));
    assert!(tool_names(&scratch).contains(&"kid__pid".into()));
    assert_eq!(read_lossy(&scratch.path("starts")), starts);
}

#[test]
fn a_server_that_does_not_answer_is_not_saved() {
    let scratch = Scratch::new("# mine\n");
    let words = add_child("kid", &["--env", "TOKEN=hush-1234"], &["--stderr=no disk", "--exit=7"]);
    assert_contains(&run_words(&scratch, &words).exits(1).stderr, "no disk");
    let missing = scratch.run(&["mcp", "add", "x", "--command", "no-such-program"]).exits(1);
    assert_contains(&missing.stderr, "no-such-program");
    assert_eq!(scratch.read_config(), "# mine\n");
    assert!(!scratch.home.secrets().exists());
}

#[test]
fn each_server_gets_its_own_secret_and_the_config_gets_none() {
    let scratch = Scratch::new("");
    let secrets = [("a", "first-secret"), ("b", "it's \"2\" # $x")];
    for (name, secret) in secrets {
        let options = ["--env", &format!("TOKEN={secret}"), "PLAIN=1"];
        let added = run_words(&scratch, &add_child(name, &options, &[])).success();
        assert!(!added.stdout.contains(secret) && !scratch.read_config().contains(secret));
    }
    assert_eq!(mode(&scratch.home.secrets()), 0o600);
    for (name, secret) in secrets {
        let seen = scratch.run(&["call", &format!("{name}__env"), "name=TOKEN"]).success();
        assert_eq!(seen.stdout, format!("{secret}\n"));
    }
    assert_contains(&scratch.read_config(), "PLAIN = \"1\"");
}

#[test]
fn a_header_keeps_its_scheme_and_loses_its_token() {
    let scratch = Scratch::new("");
    let url = "http://127.0.0.1:1/mcp?api_key=in-the-url&v=2";
    let header = "Authorization: Bearer in-the-header";
    scratch.run(&["mcp", "add", "docs", "--no-check", "--url", url, "--header", header]).success();
    assert_contains(&scratch.read_config(), "\"Bearer ${DOCS_AUTHORIZATION}\"");
    assert_contains(&scratch.read_config(), "api_key=${DOCS_URL_SECRET}&v=2");
    let secrets = "DOCS_URL_SECRET=in-the-url\nDOCS_AUTHORIZATION=in-the-header\n";
    assert_eq!(read_lossy(&scratch.home.secrets()), secrets);
}

#[test]
fn a_relative_path_saves_the_folder() {
    let scratch = Scratch::new("");
    write(&scratch, "project/server.py", "");
    let in_project = |words: Vec<String>| {
        run(scratch.command(&[]).args(words).current_dir(scratch.path("project")), "").success()
    };
    in_project(add_child("relative", &[], &["server.py"]));
    in_project(add_child("plain", &[], &["no-such-file"]));
    let cwd = |tool| scratch.run(&["call", tool]).success().stdout;
    assert_eq!(Path::new(cwd("relative__cwd").trim()), scratch.path("project"));
    assert_eq!(Path::new(cwd("plain__cwd").trim()), scratch.home.user);
}

#[test]
fn args_takes_the_rest_of_the_line_and_warns_of_our_options() {
    let scratch = Scratch::new("");
    let child = child_binary();
    let words = ["mcp", "add", "kid", "--command", child.to_str().unwrap(), "--args"];
    let added = scratch.run(&[&words[..], &["-y", "--", "--env", "A=1"]].concat()).success();
    assert_contains(&added.stderr, "warning: --env goes to");
    assert_eq!(scratch.run(&["call", "args"]).json(), json!(["-y", "--", "--env", "A=1"]));
}

#[test]
fn a_name_in_use_is_replaced_only_with_yes() {
    let scratch = Scratch::new(&child_server("kid", &["--tools=old"]));
    assert_eq!(tool_names(&scratch), ["kid__old"]);
    let refused = run_words(&scratch, &add_child("kid", &[], &["--tools=new"])).exits(1);
    assert_contains(&refused.stderr, "--yes");
    let replace = |zone: &str, argument: &str| {
        let words = add_child("kid", &["--yes"], &[argument]);
        run(scratch.command(&[]).args(words).env("TZ", zone), "")
    };
    replace("Asia/Tokyo", "--tools=env").success();
    replace("Europe/Oslo", "--exit=7").exits(1);
    assert_eq!(tool_names(&scratch), ["kid__env"]);
    scratch.run(&["restart", "kid"]).success();
    assert_eq!(scratch.run(&["call", "env", "name=TZ"]).stdout, "Asia/Tokyo\n");
}

#[test]
fn wrong_calls_exit_with_2() {
    let scratch = Scratch::without_config();
    for (line, cause) in [
        ("a.b --builtin system", "letters"),
        ("a", "nothing says what to run"),
        ("a uvx server", "-- COMMAND"),
        ("a --env TOKEN -- x", "KEY=VALUE"),
        ("a --url example.com", "http"),
        ("a --url http://127.0.0.1:1 -- x", "cannot be used with"),
    ] {
        let words: Vec<_> = ["mcp", "add"].into_iter().chain(line.split(' ')).collect();
        assert_contains(&scratch.run(&words).exits(2).stderr, cause);
    }
    assert!(!scratch.home.config().exists());
}

#[test]
fn well_known_servers_get_their_settings() {
    let scratch = Scratch::new("");
    scratch.run(&["mcp", "add", "think", "--builtin", "reasoning"]).success();
    let limits = "rate_limits = { claim_task = \"5/m\", submit_result = \"10/m\", \
        store_reasoning = \"10/m\", search_reasoning = \"60/m\" }";
    assert_contains(&scratch.read_config(), limits);
    let added = scratch.run(&["mcp", "add", "web", "--no-check", "--", "npx", "@playwright/mcp"]);
    assert_contains(&added.success().stdout, "scope = \"client\"");
    assert_contains(&scratch.read_config(), "scope = \"client\"");
}

#[test]
fn commands_at_once_all_land_behind_a_symlink() {
    let scratch = Scratch::default_layout();
    let real = scratch.path("dotfiles/mcpvisor.toml");
    write(&scratch, "dotfiles/mcpvisor.toml", "\u{feff}# mine\r\n");
    set_mode(&real, 0o640);
    fs::create_dir_all(&scratch.home.config_dir).unwrap();
    std::os::unix::fs::symlink(&real, scratch.home.config()).unwrap();
    std::thread::scope(|scope| {
        for number in 0..8 {
            let words = add_child(&format!("s{number}"), &["--no-check"], &[]);
            let scratch = &scratch;
            scope.spawn(move || run_words(scratch, &words).success());
        }
    });
    let config = read_lossy(&real);
    assert!(config.starts_with("\u{feff}# mine\r\n"), "{config}");
    assert_eq!(config.matches("]\r\ncommand").count(), 8, "{config}");
    assert!(scratch.home.config().is_symlink());
    assert_eq!(mode(&real), 0o640);
}
