//! A running daemon follows its config.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use mcpvisor::for_tests::ControlCommand;
use serde_json::json;

use crate::harness::*;

/// Saves a config that has only a server of this name, and waits until the daemon has it.
fn saved(scratch: &Scratch, name: &str, save: impl FnOnce(String)) {
    save(child_server(name, &["--tools=echo"]));
    scratch.wait_for_server(name, |_| true);
}

fn relink(target: impl AsRef<Path>, link: &Path) {
    symlink(target, link.with_extension("new")).unwrap();
    fs::rename(link.with_extension("new"), link).unwrap();
}

#[test]
fn every_way_to_save_is_noticed() {
    let scratch = Scratch::new("");
    let mut client = scratch.client();
    assert!(client.tool_names().is_empty());
    let file = scratch.home.config();
    saved(&scratch, "in_place", |text| fs::write(&file, text).unwrap());
    client.notification("notifications/tools/list_changed");
    saved(&scratch, "renamed", |text| scratch.write_config(&text));
    saved(&scratch, "backed_up", |text| {
        fs::rename(&file, file.with_extension("toml~")).unwrap();
        fs::write(&file, text).unwrap();
    });
    saved(&scratch, "notepad", |text| {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
            .unwrap();
    });
    assert_eq!(client.tool_names(), ["notepad__echo"]);
    fs::remove_file(&file).unwrap();
    scratch.wait_for_server("system", |_| true);
}

#[test]
fn a_folder_that_comes_later_and_links_that_change_are_followed() {
    let scratch = Scratch::default_layout();
    let _daemon = scratch.daemon();
    let (folder, file) = (&scratch.home.config_dir, scratch.home.config());
    saved(&scratch, "created", |text| scratch.write_config(&text));

    let dotfiles = |name: &str, text| {
        fs::create_dir_all(scratch.path(name)).unwrap();
        fs::write(scratch.path(name).join("config.toml"), text).unwrap();
    };
    saved(&scratch, "linked", |text| {
        dotfiles("one", text);
        relink("../../one/config.toml", &file);
    });
    saved(&scratch, "target_edited", |text| dotfiles("one", text));
    saved(&scratch, "target_replaced", |text| scratch.write_config(&text));
    saved(&scratch, "folder_linked", |text| {
        dotfiles("two", text);
        fs::remove_dir_all(folder).unwrap();
        symlink(scratch.path("two"), folder).unwrap();
    });
    saved(&scratch, "folder_swapped", |text| {
        dotfiles("three", text);
        relink(scratch.path("three"), folder);
    });
    saved(&scratch, "edited_there", |text| dotfiles("three", text));
}

#[test]
fn a_new_secret_restarts_only_its_server_after_its_calls() {
    let keyed = watched_child("keyed", &[]) + "env = { KEY = \"${KEY:-none}\" }\n";
    let scratch = Scratch::new(&(keyed + &child_server("other", &[])));
    let mut client = scratch.client();
    let other = client.call("other__pid", json!({})).text;
    let call =
        scratch.begin_call(&mut client, "keyed__env", json!({"name": "KEY", "gate": "gate"}));
    scratch.write_secrets("KEY=first-value\n");
    scratch.reload();
    fs::write(scratch.path("gate"), "").unwrap();
    assert_eq!(ToolResult::from_response(&client.response(call)).text, "none");
    let mut key = || client.call("keyed__env", json!({"name": "KEY"})).text;
    assert_eq!(key(), "first-value");

    scratch.write_secrets("KEY=second-value\n");
    wait_until("the watch notices", || key() == "second-value");
    assert_eq!(client.call("other__pid", json!({})).text, other);
}

#[test]
fn sighup_reloads() {
    let scratch = Scratch::new("");
    let daemon = scratch.daemon();
    scratch.write_config("broken");
    wait_until("the watch has had its turn", || scratch.daemon_log().contains("config.toml:1"));
    let logged = scratch.daemon_log().matches("config.toml:1").count();
    signal(daemon.pid(), Signal::HUP);
    wait_until("it reads again", || scratch.daemon_log().matches("config.toml:1").count() > logged);
    assert_eq!(scratch.status().daemon.pid, Some(daemon.pid()));
}

#[test]
fn a_broken_config_keeps_the_last_good_one_and_shows_in_status() {
    let good = child_server("a", &[]);
    let scratch = Scratch::new(&good);
    let mut client = scratch.client();
    let child = client.call("a__pid", json!({})).text;
    scratch.write_config(&format!("{good}enabld = false\n"));
    wait_until("status shows it", || scratch.status().daemon.config_error.is_some());
    assert_contains(&scratch.status().daemon.config_error.unwrap(), "config.toml:4");
    assert_contains(
        &scratch.control().ask::<()>(ControlCommand::Reload).unwrap_err().message,
        "enabld",
    );
    assert_eq!(scratch.client().call("a__pid", json!({})).text, child);

    scratch.write_config(&good);
    wait_until("status is clean", || scratch.status().daemon.config_error.is_none());
    assert_eq!(client.call("a__pid", json!({})).text, child);
}
