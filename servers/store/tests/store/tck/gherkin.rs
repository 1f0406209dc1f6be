//! Reads the TCK's feature files. Each row of an outline's examples is a case of its own.

use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub struct Case {
    pub name: String,
    pub setup: Vec<String>,
    pub parameters: Vec<(String, String)>,
    pub query: String,
    pub expectation: Expectation,
}

#[derive(Debug, Default)]
pub enum Expectation {
    #[default]
    Nothing,
    Rows {
        columns: Vec<String>,
        rows: Vec<Vec<String>>,
        in_order: bool,
        lists_in_order: bool,
    },
    Error {
        at_runtime: bool,
        kind: String,
    },
}

fn sorted_children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn read_all(folder: &Path) -> Vec<Case> {
    let groups = sorted_children(folder).into_iter().filter(|path| path.is_dir());
    groups.flat_map(|group| sorted_children(&group)).flat_map(|file| read_feature(&file)).collect()
}

fn read_feature(file: &Path) -> Vec<Case> {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with(['#', '@']));
    let text = lines.collect::<Vec<_>>().join("\n");
    let mut scenarios = text.split("\nScenario");
    let background = scenarios.next().unwrap().split_once("Background:").map_or("", |it| it.1);
    let mut cases = Vec::new();
    for scenario in scenarios {
        let (title, body) = scenario.split_once('\n').unwrap();
        let name = format!(
            "{}{}",
            file.file_stem().unwrap().display(),
            title.trim_start_matches(" Outline")
        );
        let (body, examples) = body.split_once("\nExamples:\n").unwrap_or((body, "||\n||"));
        let examples: Vec<_> = examples.lines().map(cells).collect();
        for example in &examples[1..] {
            let blanks = examples[0].iter().zip(example).filter(|(blank, _)| !blank.is_empty());
            let body = blanks.fold(body.to_owned(), |body, (blank, value)| {
                body.replace(&format!("<{blank}>"), value)
            });
            cases.push(read_case(&name, &format!("{background}\n{body}")));
        }
    }
    cases
}

fn cells(row: &str) -> Vec<String> {
    let inner = row.strip_prefix('|').and_then(|row| row.strip_suffix('|')).unwrap();
    inner.split('|').map(|cell| cell.trim().to_owned()).collect()
}

fn read_case(name: &str, body: &str) -> Case {
    const QUOTES: &str = r#"""""#;
    let mut case = Case { name: name.to_owned(), ..Case::default() };
    let mut lines = body.lines().filter(|line| !line.is_empty()).peekable();
    while let Some(step) = lines.next() {
        let mut text = String::new();
        if lines.next_if_eq(&QUOTES).is_some() {
            text = lines.by_ref().take_while(|line| *line != QUOTES).collect::<Vec<_>>().join("\n");
        }
        let mut table: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|it| it.starts_with('|'))).map(cells).collect();
        match step.split_once(' ').unwrap().1 {
            "an empty graph" | "any graph" | "no side effects" | "the side effects should be:" => {}
            "having executed:" => case.setup.push(text),
            "executing query:" => case.query = text,
            "parameters are:" => {
                case.parameters =
                    table.iter().map(|row| (row[0].clone(), row[1].clone())).collect();
            }
            step if step.starts_with("the result should be") => {
                case.expectation = Expectation::Rows {
                    columns: table.remove(0),
                    rows: table,
                    in_order: step.contains("in order"),
                    lists_in_order: !step.contains("ignoring element order"),
                };
            }
            step if step.contains("should be raised") => {
                let kind = step.rsplit_once(": ").unwrap().1.to_owned();
                case.expectation =
                    Expectation::Error { at_runtime: step.contains("runtime"), kind };
            }
            step => panic!("{name}: unknown step: {step}"),
        }
    }
    case
}
