use std::time::{Duration, SystemTime};

use super::database::{Writer, path};
use super::*;
use crate::home::Home;
use crate::text::timestamp;

const DAY: Duration = Duration::from_secs(86_400);

fn row(age: Duration, duration_ms: f64, error: Option<&str>) -> Row {
    Row {
        time: timestamp(SystemTime::now() - age),
        server: "s".into(),
        tool_name: "t".into(),
        agent_id: "local".into(),
        runtime_type: None,
        success: error.is_none(),
        duration_ms,
        error_message: error.map(Into::into),
        ip: None,
        result_hash: None,
        arguments: None,
    }
}

fn scratch() -> (tempfile::TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::under(folder.path(), "/".into());
    home.create_state().unwrap();
    (folder, home)
}

fn rows(home: &Home) -> crate::problem::Result<Vec<Row>> {
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(row);
        true
    };
    read(home, Duration::MAX, keep).map(|()| rows)
}

#[test]
fn rows_past_the_retention_go() {
    let (_folder, home) = scratch();
    let (old, new) = (row(3 * DAY, 1.0, None), row(DAY, 2.0, Some("no")));
    Writer::open(&path(&home)).unwrap().append([old, new.clone()].into_iter(), 2 * DAY).unwrap();
    assert_eq!(rows(&home).unwrap(), [new]);
}

#[test]
fn the_first_format_opens_and_a_newer_one_is_left_untouched() {
    let (_folder, home) = scratch();
    std::fs::write(path(&home), include_bytes!("../../tests/fixtures/v1/state/usage.db")).unwrap();
    Writer::open(&path(&home))
        .unwrap()
        .append([row(Duration::ZERO, 1.0, None)].into_iter(), Duration::MAX)
        .unwrap();
    let found = rows(&home).unwrap();
    assert_eq!((found.len(), &*found[0].tool_name, found[0].duration_ms), (2, "echo", 1.5));

    rusqlite::Connection::open(path(&home))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(path(&home)).unwrap();
    assert!(Writer::open(&path(&home)).is_err_and(|it| it.message.contains("newer release")));
    assert!(rows(&home).is_err());
    assert_eq!(std::fs::read(path(&home)).unwrap(), before);
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let mut summary = Summary::new(Grouping::Tool);
    (1..=20).rev().for_each(|ms| summary.add(&row(DAY, ms.into(), (ms <= 5).then_some("no"))));
    let expected = Group {
        name: "s__t".into(),
        calls: 20,
        errors: 5,
        error_rate: 0.25,
        p50_ms: 10.0,
        p95_ms: 19.0,
    };
    assert_eq!(summary.groups(), [expected]);
}

#[test]
fn no_csv_cell_can_become_a_formula() {
    for (text, cell) in [
        ("=1+1", "\"'=1+1\""),
        ("\t@a", "\"' @a\""),
        ("a;-2\n\"b\"", "\"a;'-2 \"\"b\"\"\""),
        ("\r=a", "\"\\u{d}=a\""),
    ] {
        assert!(
            row(DAY, 1.0, Some(text)).to_csv().ends_with(&format!("false,1.0,{cell},,,")),
            "{text}"
        );
    }
}
