//! `mcpvisor-store export` and `import`.

use std::path::Path;
use std::process::Output;

use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::harness::{Server, command};

pub const EXPORT: &str = include_str!("../fixtures/export-1.jsonl");

pub fn import(folder: &Path, contents: impl AsRef<[u8]>, options: &[&str]) -> Output {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    command(folder).arg("import").args(options).stdin(file.reopen().unwrap()).output().unwrap()
}

pub fn export(folder: &Path) -> String {
    let output = command(folder).arg("export").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_refused(output: Output, words: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.contains(words), "{message}");
}

#[test]
fn everything_round_trips_through_a_file() {
    let mut source = Server::with_people();
    source.put("note", json!({"text": "line\nbreak\u{2028}"}));
    source.ok("create_index", json!({"label": "user", "property": "age"}));
    let contents = |server: &mut Server| {
        let edges = server.rows("sql", "SELECT * FROM edges");
        json!([server.ok("list_entities", json!({})), server.ok("get_schema", json!({})), edges])
    };
    let before = contents(&mut source);
    let (source, copy) = (source.kill(), TempDir::new().unwrap());
    for (folder, verb) in [(&source, "export"), (&copy, "import")] {
        let output =
            command(folder.path()).args([verb, "all.jsonl"]).current_dir(&source).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("entities: 6, edges: 4, indexes: 1"),
            "{output:?}"
        );
    }
    assert_eq!(contents(&mut Server::on(copy)), before);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}\r\n", EXPORT.replace('\n', "\r\n"));
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let variants: [Vec<u8>; 5] = [
        EXPORT.trim_end().replace('\n', "\r").into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(EXPORT, u16::to_le_bytes),
        windows.into(),
    ];
    for contents in variants {
        let folder = TempDir::new().unwrap();
        assert!(import(folder.path(), contents, &[]).status.success());
        assert_eq!(export(folder.path()), EXPORT);
    }
}

#[test]
fn a_failed_import_names_the_line_and_changes_nothing() {
    let folder = TempDir::new().unwrap();
    import(folder.path(), EXPORT, &[]);
    // More than fills the first write.
    let good = format!("{}\r\n\r\n", json!({"key": "new", "value": {"text": "x".repeat(1 << 20)}}));
    for (bad, words) in [
        (&b"{\"key\": \"a\", "[..], "Line 3: EOF"),
        (b"[1]", "Line 3: it is not a JSON object"),
        (br#"{"key": "a"}"#, "Line 3: `value` is missing"),
        (br#"{"key": "", "value": {}}"#, "Line 3: Invalid argument `key`"),
        (br#"{"key": "note", "value": {}}"#, "Line 3: `note` already exists"),
        (br#"{"kind": "edge", "from": "new", "type": "T", "to": "gone"}"#, "`gone`"),
        (br#"{"kind": "index", "label": "a:b", "property": "c"}"#, "Line 3"),
        (br#"{"kind": "header", "format": "mcpvisor-store", "version": 2}"#, "version 2"),
        (br#"{"kind": "header", "format": "mcpvisor-store", "version": 1}"#, "cut short"),
        (b"{\"key\": \"caf\xe9\", \"value\": {}}", "Line 3: it is not UTF-8"),
    ] {
        assert_refused(import(folder.path(), [good.as_bytes(), bad].concat(), &[]), words);
    }
    assert_refused(import(folder.path(), "\n", &[]), "the input is empty");
    assert_eq!(export(folder.path()), EXPORT);
}

#[test]
fn overwriting_adds_to_what_is_there_and_raises_versions() {
    let folder = TempDir::new().unwrap();
    import(folder.path(), EXPORT, &[]);
    let line = r#"{"key": "user:1", "version": 2, "value": {"age": 37}}"#;
    assert!(import(folder.path(), line, &["--overwrite"]).status.success());
    let rows =
        Server::on(folder).rows("sql", "SELECT key, _version FROM user WHERE age < 99 ORDER BY 1");
    assert_eq!(rows, json!([["User:2", 1], ["user:1", 8]]));
}

#[test]
fn an_import_that_died_between_its_renames_is_undone() {
    let folder = TempDir::new().unwrap();
    import(folder.path(), EXPORT, &[]);
    std::fs::rename(folder.path().join("rocksdb"), folder.path().join("rocksdb.replaced")).unwrap();
    std::fs::create_dir(folder.path().join("rocksdb.staged")).unwrap();
    assert_eq!(export(folder.path()), EXPORT);
    assert!(!folder.path().join("rocksdb.staged").exists());
}

#[test]
fn exporting_from_a_mistyped_folder_creates_nothing() {
    let parent = TempDir::new().unwrap();
    let absent = parent.path().join("absent");
    assert_refused(command(&absent).arg("export").output().unwrap(), "There is no store");
    assert!(!absent.exists());
}
