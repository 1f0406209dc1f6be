use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("config.toml")).map_err(|problem| problem.to_string())
}

#[test]
fn the_default_config_has_only_the_system_server_and_true_examples() {
    let config = parse(DEFAULT).unwrap();
    assert_eq!(config.servers.len(), 1);
    assert_eq!(config.servers[0].transport, Transport::Builtin(Builtin::System));
    let examples = DEFAULT.lines().map(|line| line.trim_start_matches("# "));
    let examples: Vec<_> =
        examples.filter(|it| it.starts_with('[') || it.contains(" = ")).collect();
    let config = parse(&examples.join("\n")).unwrap();
    assert_eq!((config.servers.len(), config.servers[0].timing), (3, Timing::default()));
}

#[test]
fn a_server_takes_the_defaults_it_does_not_set() {
    let text = "[defaults]\r\nidle_timeout = 'never'\r\ncall_timeout = 1.5\r\n[servers.a]\r\n\
        command = 'x'\r\nargs = [8080, 1.10]\r\ncall_timeout = '1h 30m'\r\nmax_memory = '2GB'\r\n\
        rate_limits = { '*' = '5/m' }\r\nprotocol = 2025-06-18\r\n";
    let server = parse(text).unwrap().servers[0].clone();
    assert_eq!(server.timing.idle_timeout, None);
    assert_eq!(server.timing.call_timeout, Duration::from_secs(5400));
    assert_eq!(server.max_memory, Some(2_000_000_000));
    assert_eq!(server.rate_limits[0].window, Duration::from_secs(60));
    assert_eq!(server.protocol, Some(crate::wire::Revision::V2025_06_18));
    let args = vec!["8080".into(), "1.10".into()];
    assert_eq!(server.transport, Transport::Command { command: "x".into(), args });
}

#[test]
fn an_error_names_the_file_the_line_and_the_key() {
    for (text, expected) in [
        (
            "[servers.a]\n\ncomand = 'x'",
            "config.toml:3: servers.a.comand: unknown key. Did you mean `command`?",
        ),
        (
            "\n[server.a]\ncommand = 'x'",
            "config.toml:2: server: unknown key. Did you mean `servers`?",
        ),
        (
            "[servers.a]\ncommand = 'x'\nargs = 'y'",
            "config.toml:3: servers.a.args: expected a list",
        ),
        ("[servers.a]\nurl = 'x'\ncommand = 'x'", "config.toml:1: servers.a: expected exactly one"),
        (
            "[defaults]\ncall_timeout = -1",
            "config.toml:2: defaults.call_timeout: expected a duration",
        ),
        (
            "[servers.a-b]\nurl = 'x'\n[servers.a_b]\nurl = 'x'",
            "config.toml:3: servers.a_b: the prefix",
        ),
        ("[servers.'../a']\nurl = 'x'", "config.toml:1: servers.../a: a name has"),
        (
            "[http]\nlisten = '0.0.0.0:1'\nauth = 'none'",
            "config.toml:3: http.auth: \"none\" is allowed on loopback only",
        ),
        ("\n\n[servers", "config.toml:3: "),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn variables_expand_once_and_shell_syntax_stays() {
    let lookup = |name: &str| (name == "A").then(|| "${B}".to_owned());
    let expanded = expand("${A} ${B:-b} $A $(a) $${A} ${input:x} ${", lookup);
    assert_eq!(expanded.unwrap(), "${B} b $A $(a) ${A} ${input:x} ${");
    assert_eq!(expand("${B}", lookup), Err(Unset("B".into())));
    assert_eq!(expand_home("~/a", Path::new("/h")), "/h/a");
    assert_eq!(expand_home("~a", Path::new("/h")), "~a");
}

#[test]
fn secrets_read_as_people_write_them() {
    let text = "# note\r\nexport A = a#b # note\r\nB='x\r\ny'\r\nC=\"\\\"q\\\"\" # note\r\nD=\r\n";
    let secrets = Secrets::parse(text, Path::new(".env")).unwrap();
    let expected = [("A", "a#b"), ("B", "x\ny"), ("C", "\"q\""), ("D", "")];
    assert_eq!(secrets.iter().collect::<Vec<_>>(), expected);
    let error = Secrets::parse("A=1\nhunter2\nB=2", Path::new(".env")).unwrap_err();
    assert_eq!(error.message, ".env:2: expected NAME=value");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_secret_survives_the_file(value in "(?s).{0,30}") {
        let secrets = Secrets::parse(&Secrets::line("A", &value), Path::new(".env")).unwrap();
        prop_assert_eq!(secrets.get("A"), Some(&*value));
    }

    #[test]
    fn any_duration_reads_back_as_shown(seconds in 1u64..100_000_000) {
        let duration = Duration::from_secs(seconds);
        prop_assert_eq!(units::duration(&units::show_duration(duration)), Some(duration));
    }

    #[test]
    fn any_value_is_read_or_refused_with_its_line(
        key in "args|cwd|env|prefix|scope|call_timeout|max_memory|tools|rate_limits|sandbox",
        value in r#"[0-9.e-]{1,22}|'[0-9.]{0,22}[ a-zé/]{0,4}'|\[1?\]|\{ ?(a = '[0-9/m]{0,5}')?\}"#,
    ) {
        if let Err(error) = parse(&format!("[servers.a]\ncommand = 'x'\n{key} = {value}")) {
            prop_assert!(error.starts_with("config.toml:3: "), "{}", error);
        }
    }
}

#[test]
fn characters_pasted_from_a_page_are_named_as_the_cause() {
    for line in ["command\u{a0}= 'x'", "command = “x”"] {
        let text = format!("[servers.a]\n{line}");
        let problem = Config::parse(&text, std::path::Path::new("")).unwrap_err();
        assert!(problem.to_string().contains("curly quotes or a no-break space"), "{problem}");
    }
}
