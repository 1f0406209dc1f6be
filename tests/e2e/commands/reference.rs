//! Keeps the references in docs/ true.

use std::collections::BTreeSet;

use clap::{Command, CommandFactory};
use mcpvisor::for_tests::{Agent, Builtin, Cli, Config};

use super::*;

const COMMANDS: &str = include_str!("../../../docs/commands.md");
const CONFIG: &str = include_str!("../../../docs/config.md");
const CLIENTS: &str = include_str!("../../../docs/clients.md");

/// The text under each heading that is a piece of code, by that code.
fn sections(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n##")
        .filter_map(|it| it.trim_start_matches('#').strip_prefix(" `")?.split_once("`\n"))
}

/// The code in the first column of each table row.
fn first_column(section: &str) -> impl Iterator<Item = &str> {
    section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next())
}

fn commands_and_options(path: &str, command: &Command, all: &mut BTreeSet<String>) {
    for inner in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        commands_and_options(&format!("{path} {}", inner.get_name()), inner, all);
    }
    if !command.has_subcommands() {
        let options = command.get_arguments().filter(|it| !it.is_hide_set());
        all.extend(options.filter_map(|it| Some(format!("{path} --{}", it.get_long()?))));
        all.insert(path.into());
    }
}

#[test]
fn the_command_reference_has_every_command_and_option_and_no_other() {
    let (mut real, mut documented) = (BTreeSet::new(), BTreeSet::new());
    commands_and_options("mcpvisor", &Cli::command(), &mut real);
    for (heading, section) in sections(COMMANDS) {
        let is_name = |word: &&str| word.starts_with(|first: char| first.is_ascii_lowercase());
        let path = heading.split(' ').take_while(is_name).collect::<Vec<_>>().join(" ");
        let words = first_column(section).chain([heading]).flat_map(|it| it.split([' ', '[', ']']));
        let options = words.filter(|word| word.starts_with("--") && word.len() > 2);
        documented.extend(options.map(|option| format!("{path} {option}")));
        documented.insert(path);
    }
    let differences: Vec<_> = real.symmetric_difference(&documented).collect();
    assert!(
        differences.is_empty(),
        "in only one of docs/commands.md and the code: {differences:?}"
    );
}

/// The parser lists a table's keys when it meets one that is like none of them.
fn keys_of(table: &str) -> BTreeSet<String> {
    let text = "[servers.NAME]\ncommand = 'x'\n".repeat(table.starts_with("[servers.NAME.").into());
    let problem =
        Config::parse(&format!("{text}{table}\n0000000000 = 1"), Path::new("")).unwrap_err();
    let hint = problem.hint.unwrap();
    let keys = hint.strip_prefix("The keys here are: ").unwrap().trim_end_matches('.');
    keys.split(", ").map(String::from).collect()
}

#[test]
fn the_config_reference_has_every_key_and_no_other() {
    let mut tables = BTreeSet::new();
    for (table, section) in sections(CONFIG) {
        let documented: BTreeSet<_> = first_column(section).map(String::from).collect();
        assert_eq!(documented, keys_of(table), "{table} in docs/config.md");
        tables.insert(table[1..].split(['.', ']']).next().unwrap().to_owned());
    }
    assert_eq!(tables, keys_of(""));
}

#[test]
fn the_config_reference_has_valid_examples_and_true_defaults() {
    for example in CONFIG.split("```toml\n").skip(1) {
        Config::parse(example.split("```").next().unwrap(), Path::new("docs/config.md")).unwrap();
    }
    for (table, section) in sections(CONFIG).filter(|it| !it.0.starts_with("[servers.NAME.")) {
        let server = "[servers.NAME]\ncommand = 'x'\n";
        let base =
            if table == "[servers.NAME]" { server.into() } else { format!("{server}{table}\n") };
        let parse = |text: &str| Config::parse(text, Path::new("docs/config.md")).unwrap();
        for row in section.lines().filter_map(|line| line.strip_prefix("| `")) {
            if let Some((key, rest)) = row.split_once("` | `") {
                let line = format!("{key} = {}", rest.split('`').next().unwrap());
                assert_eq!(parse(&format!("{base}{line}")), parse(&base), "{line}");
            }
        }
    }
}

#[test]
fn the_client_reference_names_every_client_and_its_file() {
    for agent in Agent::all() {
        let row = CLIENTS.lines().find(|it| it.starts_with(&format!("| `{}` |", agent.id())));
        let row = row.unwrap_or_else(|| panic!("docs/clients.md lacks {agent:?}"));
        let file = agent.user_files(Path::new("~")).remove(0);
        // A variable such as CODEX_HOME may have moved it.
        assert!(!file.starts_with("~") || row.contains(file.to_str().unwrap()), "{row}");
    }
}

#[test]
fn each_built_in_servers_page_names_its_variables_and_no_other() {
    for kind in Builtin::ALL {
        let path = format!("{}/docs/servers/{}.md", env!("CARGO_MANIFEST_DIR"), kind.as_str());
        let (page, prefix) = (read_lossy(path.as_ref()), format!("MCP{}_", kind.as_str()));
        let words = page.split(|it: char| !it.is_ascii_uppercase() && it != '_');
        let named: BTreeSet<_> = words
            .filter(|word| word.starts_with(&prefix.to_uppercase()) || *word == "DATABASE_URL")
            .filter(|word| !word.contains("_TEST_"))
            .collect();
        assert_eq!(named, kind.variables().iter().copied().collect());
    }
}

#[test]
fn the_examples_of_mcp_add_are_the_references() {
    let help = Scratch::new("").run(&["mcp", "add", "--help"]).success().stdout;
    let (_, section) = sections(COMMANDS).find(|it| it.0 == "mcpvisor mcp add NAME").unwrap();
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let examples = section.split("```").nth(1).unwrap().trim_start_matches("sh");
    assert_contains(&words(&help), &words(examples));
}
