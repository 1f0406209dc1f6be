//! What a child is given, how its command is found, and what is said when it cannot be.

use std::collections::BTreeMap;
use std::fs;

use serde_json::json;

use super::{Rig, it, write_script};
use crate::harness::*;

const BARE_PATH: (&str, &str) = ("PATH", "/usr/bin:/bin");

fn environment_of(client: &mut Client, server: &str) -> BTreeMap<String, String> {
    serde_json::from_str(&client.call(&format!("{server}__env"), json!({})).text).unwrap()
}

/// A script that runs the child, which reports `label` as its argument.
fn launcher(label: &str) -> String {
    format!("#!/bin/sh\nexec {} {label}\n", json!(child_binary()))
}

#[test]
fn a_child_gets_the_safe_set_and_its_own_variables_only() {
    let scratch = Scratch::without_config();
    scratch.write_secrets("MINE=for-it\nTHEIRS=for-another\n");
    let config = it(&[]) + "env = { A = '${MINE}', B = '${OUTER}', C = '${UNSET:-~/c}' }";
    let variables = [
        ("USER", "me"),
        ("LC_TIME", "C"),
        ("no_proxy", "localhost"),
        ("OUTER", "inherited"),
        ("AWS_SECRET_ACCESS_KEY", "leak"),
        ("LC_SMUGGLED", "leak"),
        ("WATCHDOG_USEC", "60000000"),
    ];
    let mut rig = Rig::start(scratch, &config, &variables).listed();
    let mut seen = environment_of(&mut rig.client, "it");
    assert!(seen.remove("PATH").is_some());
    let home = rig.scratch.home.user.clone();
    let expected = json!({
        "A": "for-it", "B": "inherited", "C": home.join("c"), "HOME": home,
        "LC_TIME": "C", "USER": "me", "no_proxy": "localhost",
    });
    assert_eq!(json!(seen), expected);
    assert_eq!(rig.call("cwd", json!({})), home.display().to_string());
    assert_eq!(rig.call("run", json!({"command": ["ls", "/dev/fd"]})), "0\n1\n2\n3");
}

#[test]
fn the_desktop_s_variables_come_from_the_latest_shim_that_had_them() {
    let mut rig = Rig::ready(&it(&[]));
    for display in [":1", ":2"] {
        Client::start(rig.scratch.command(&["stdio"]).env("DISPLAY", display));
    }
    rig.scratch.run(&["restart", "it"]).success();
    assert_eq!(rig.call("env", json!({"name": "DISPLAY"})), ":2");
}

#[test]
fn a_daemon_started_by_a_shim_knows_none_of_its_other_variables() {
    let scratch = Scratch::new(&(it(&[]) + "env = { SEEN = '${OUTER:-nothing}' }"));
    let mut client = Client::start(scratch.command(&["stdio"]).env("OUTER", "leak"));
    wait_until("it is listed", || !client.tool_names().is_empty());
    assert_eq!(environment_of(&mut client, "it")["SEEN"], "nothing");
}

#[test]
fn a_project_s_child_works_in_the_client_s_folder() {
    let rig = Rig::ready(&(it(&["${workspaceFolder}/src"]) + "scope = 'project'"));
    let project = rig.scratch.path("project");
    fs::create_dir(&project).unwrap();
    let mut client = Client::start(rig.scratch.command(&["stdio"]).current_dir(&project));
    assert_eq!(client.call("it__cwd", json!({})).text, project.display().to_string());
    assert_contains(
        &client.call("it__args", json!({})).text,
        &json!(project.join("src")).to_string(),
    );
}

#[test]
fn what_keeps_a_child_from_starting_is_named_with_its_fix() {
    let scratch = Scratch::without_config();
    fs::write(scratch.path("plain"), "").unwrap();
    write_script(&scratch.path("windows"), "#!/bin/sh\r\n");
    scratch.write_secrets("KEY=swordfish\n");
    let cases = [
        ("command = 'no-such-command'", "\"no-such-command\" was not found", "Install it"),
        ("command = 'npx -y thing'", "was not found", "arguments go in `args`"),
        ("command = '~/plain'", "is not executable", "chmod +x"),
        ("command = './windows'", "cannot run", "Windows line ending"),
        ("command = 'cat'\ncwd = '~/${KEY}'", "/*** as the working directory", "Create the folder"),
        ("command = 'cat'\ncwd = 'plain'", "Not a directory", "`cwd`"),
        ("command = 'cat'\nargs = ['${MISSING}']", "MISSING is not set", ".env"),
    ];
    let tables =
        cases.iter().enumerate().map(|(n, (keys, ..))| format!("[servers.s{n}]\n{keys}\n"));
    let mut rig = Rig::start(scratch, &tables.collect::<String>(), &[]);
    for (number, (_, cause, fix)) in cases.into_iter().enumerate() {
        let output = rig.scratch.run(&["mcp", "test", &format!("s{number}")]).exits(1);
        let said = output.stdout + &output.stderr;
        assert_contains(&said, cause);
        assert_contains(&said, fix);
    }
    rig.assert_neighbour_unharmed();
}

#[test]
fn a_call_to_a_command_that_has_gone_says_so() {
    let scratch = Scratch::without_config();
    write_script(&scratch.path("server"), &launcher(""));
    let config = "[servers.it]\ncommand = '~/server'\nidle_timeout = '100ms'";
    let mut rig = Rig::start(scratch, config, &[]).listed();
    wait_for_exit(rig.pid());
    fs::remove_file(rig.scratch.path("server")).unwrap();
    assert_contains(&rig.fails("echo", json!({}), "start_failed"), "was not found");
    rig.assert_neighbour_unharmed();
}

#[test]
fn the_shell_that_added_a_server_is_remembered() {
    let scratch = Scratch::new("");
    write_script(&scratch.path("odd/tool"), &launcher(""));
    let path = format!("{}:/usr/bin:/bin", scratch.path("odd").display());
    let mut add = scratch.command(&["mcp", "add", "it", "--", "tool"]);
    run(add.env("PATH", &path).env("LANG", "de_DE.UTF-8"), "").success();
    scratch.run(&["stop"]);

    let client_s = [BARE_PATH, ("LANG", "C"), ("NO_PROXY", "*")];
    let mut client = Client::start(scratch.command(&["stdio"]).envs(client_s));
    let seen = environment_of(&mut client, "it");
    assert!(seen["PATH"].starts_with(&path), "{seen:?}");
    assert_eq!((&*seen["LANG"], seen.get("NO_PROXY")), ("de_DE.UTF-8", None));
}

#[test]
fn uvx_and_nvm_s_npx_work_under_a_bare_path() {
    let scratch = Scratch::without_config();
    write_script(&scratch.path(".local/bin/uvx"), &launcher("uvx"));
    for version in ["v18.0.0", "v22.0.0"] {
        let bin = scratch.path(".nvm/versions/node").join(version).join("bin");
        write_script(&bin.join("node"), &launcher(version));
        write_script(&bin.join("../lib/npx-cli.js"), "#!/usr/bin/env node\n");
        std::os::unix::fs::symlink("../lib/npx-cli.js", bin.join("npx")).unwrap();
    }
    write_script(&scratch.path("system/node"), &launcher("the-system-s"));
    let path = scratch.path("system").display().to_string();
    let config = "[servers.uvx]\ncommand = 'uvx'\n[servers.npx]\ncommand = 'npx'\n\
        [servers.old]\ncommand = '~/.nvm/versions/node/v18.0.0/bin/npx'";
    let mut rig = Rig::start(scratch, config, &[("PATH", &path)]);
    for (server, label) in [("uvx", "uvx"), ("npx", "v22.0.0"), ("old", "v18.0.0")] {
        let tool = format!("{server}__args");
        rig.wait_for_tool(&tool);
        assert_eq!(rig.client.call(&tool, json!({})).text, json!([label]).to_string());
    }
}

#[test]
fn a_missing_store_comes_with_its_install_command() {
    let scratch = Scratch::new("[servers.it]\nbuiltin = 'store'");
    let alone = scratch.path("alone");
    let copied = scratch.program("cp").arg(BINARY).arg(&alone).status().unwrap();
    assert!(copied.success());
    let output =
        run(scratch.program(alone).args(["mcp", "test", "it"]).envs([BARE_PATH]), "").exits(1);
    assert_contains(&(output.stdout + &output.stderr), "cargo install");
}

#[test]
fn a_built_in_server_keeps_its_data_in_the_state_folder() {
    let mut rig = Rig::ready("[servers.it]\nbuiltin = 'system'");
    rig.call("get_system_info", json!({}));
    let pid = rig.scratch.server("it").pid.unwrap();
    let expected = format!("MCPVISOR_DATA_DIR={}\0", rig.scratch.home.server_data("it").display());
    assert_contains(&read_lossy(format!("/proc/{pid}/environ").as_ref()), &expected);
}
