use std::fs;

use proptest::prelude::*;

use super::*;
use crate::config::{Transport, expand};

fn scratch(config: &str) -> (tempfile::TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::under(folder.path(), folder.path().into());
    fs::write(home.config(), config).unwrap();
    (folder, home)
}

fn draft(name: &str, args: &[&str], env: &[(&str, &str)]) -> Draft {
    let args = args.iter().map(|it| it.to_string()).collect();
    let env = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Draft { env, ..Draft::new(name, Transport::Command { command: "run".into(), args }) }
}

fn after(config: &str, change: impl FnOnce(&mut Editor) -> Result<()>) -> String {
    let (_folder, home) = scratch(config);
    edit(&home, change).unwrap();
    fs::read_to_string(home.config()).unwrap()
}

#[test]
fn removing_a_server_keeps_every_comment_outside_it() {
    let config = "# top\n[servers.a] # a\n# inside\ncommand = 'a'\n# below\n\n[servers.b]\n\
        command = 'b'\n\n[servers.a.env]\nX = '''\n[y]\n'''\n";
    let rest = after(config, |editor| editor.remove("a"));
    assert_eq!(rest, "# top\n# below\n\n[servers.b]\ncommand = 'b'\n");
}

#[test]
fn every_way_to_write_a_server_can_be_edited() {
    for config in [
        "[servers.a]\ncommand = 'a'\ntools.exclude = ['y']\n[servers.b]\ncommand = 'b'",
        "[servers.a]\ncommand = 'a'\n[servers.a.tools]\nexclude = ['y']\n[servers.b]\ncommand = 'b'",
        "[servers]\na = { command = 'a' }\nb = { command = 'b' }\n",
        "[servers]\na.command = 'a'\nb.command = 'b'\na.args = [\n'x',\n]\n",
        "servers.a.command = 'a'\nservers.b.command = 'b'\n",
        "servers = { a = { command = 'a' }, b = { command = 'b' } }\n",
    ] {
        let (_folder, home) = scratch(config);
        let load = || Settings::load(&home).unwrap().config;
        edit(&home, |editor| editor.set_enabled("a", false)).unwrap();
        edit(&home, |editor| editor.set_filter("a", Some(&["y".into()]), &[])).unwrap();
        let a = load().server("a").unwrap().clone();
        assert!(!a.enabled && a.tools.allows("y") && !a.tools.allows("z"), "{config}");
        edit(&home, |editor| editor.add(&draft("c", &["x"], &[("K", "v")]))).unwrap();
        edit(&home, |editor| editor.remove("a")).unwrap();
        let names: Vec<_> = load().servers.iter().map(|it| it.name.to_string()).collect();
        assert_eq!(names, ["b", "c"], "{config}");
    }
}

#[test]
fn a_replaced_server_keeps_its_place() {
    let config = "# mine\n[servers.a]\ncommand = 'old'\n\n[servers.b]\ncommand = 'b'\n";
    let replaced = after(config, |editor| editor.add(&draft("a", &[], &[])).map(drop));
    assert_eq!(replaced, config.replace("'old'", "\"run\""));
}

#[test]
fn a_changed_value_keeps_its_comment_and_the_line_endings() {
    let config = "\u{feff}[servers.a]\r\ncommand = 'a'\r\nenabled = true  # for now\r\n";
    let disabled = after(config, |editor| editor.set_enabled("a", false).map(drop));
    assert_eq!(disabled, config.replace("true", "false"));
}

#[test]
fn utf16_stays_utf16() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let (_folder, home) = scratch("");
    fs::write(home.secrets(), utf16("\u{feff}A=é")).unwrap();
    edit(&home, |editor| editor.set_secret("B", "b")).unwrap();
    assert_eq!(fs::read(home.secrets()).unwrap(), utf16("\u{feff}A=é\nB=b\n"));
}

#[test]
fn a_secret_is_overwritten_only_by_its_own_server() {
    let (_folder, home) = scratch("");
    fs::write(home.secrets(), "# mine\nC_TOKEN=kept").unwrap();
    for (server, name, value) in [
        ("a", "B_TOKEN", "first"),
        ("a-b", "TOKEN", "second"),
        ("c", "TOKEN", "third"),
        ("a", "B_TOKEN", "rotated"),
    ] {
        edit(&home, |editor| editor.add(&draft(server, &[], &[(name, value)]))).unwrap();
    }
    let expected = "# mine\nC_TOKEN=kept\nA_B_TOKEN=rotated\nA_B_TOKEN_2=second\nC_TOKEN_2=third\n";
    assert_eq!(fs::read_to_string(home.secrets()).unwrap(), expected);
}

#[test]
fn secrets_inside_arguments_move_and_switches_stay() {
    let args = ["--api-key", "k-123456", "postgres://me:hunter22@db/x", "--token=${MINE}"];
    let added = after("", |editor| editor.add(&draft("s", &args, &[("AUTH", "true")])).map(drop));
    for expected in ["\"${S_API_KEY}\"", "me:${S_SECRET}@db/x", "=${MINE}", "AUTH = \"true\""] {
        assert!(added.contains(expected), "{added}");
    }
}

#[test]
fn edits_at_once_all_land() {
    let (_folder, home) = scratch("");
    std::thread::scope(|scope| {
        for number in 0..12 {
            let (home, name) = (&home, format!("s{number}"));
            scope.spawn(move || edit(home, |it| it.add(&draft(&name, &[], &[("KEY", &name)]))));
        }
    });
    let settings = Settings::load(&home).unwrap();
    assert_eq!((settings.config.servers.len(), settings.secrets.iter().count()), (12, 12));
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn any_text_reaches_the_server_unchanged(text in "(\\PC|[\"'\\\\#=$*{}\r\n]|\\$\\{A\\}){0,12}") {
        let (_folder, home) = scratch("");
        let (written, option) = (escape(&text), format!("--password={}", escape(&text)));
        let mut editor = Editor::open(&home).unwrap();
        editor.add(&draft("s", &[&option], &[("PLAIN", &written), ("TOKEN", &written)])).unwrap();
        let settings = editor.settings().unwrap();
        let texts = settings.config.servers[0].expandable().into_iter();
        let read: Vec<_> = texts.map(|it| expand(it, |name| settings.variable(name)).unwrap()).collect();
        prop_assert_eq!(read, [&*text, &text, "run", &format!("--password={text}")]);
    }
}
