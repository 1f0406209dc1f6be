//! The stored format stays readable. The fixture has one record a line, with bytes escaped.

use std::path::Path;
use std::process::Stdio;

use rocksdb::{DB, DBCompressionType, IteratorMode, Options};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Server, command};
use crate::transfer::{EXPORT, assert_refused, export, import};

const RECORDS: &str = include_str!("../fixtures/records-1.txt");
const SEPARATOR: &str = " =";

fn open(folder: &Path) -> DB {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_compression_type(DBCompressionType::Lz4);
    DB::open(&options, folder.join("rocksdb")).unwrap()
}

fn escape(bytes: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b'!'..=b'~' if *byte != b'%' => char::from(*byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    bytes.iter().map(escape).collect()
}

fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    bytes
}

fn folder_with(records: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let db = open(folder.path());
    for (name, contents) in records.lines().map(|line| line.split_once(SEPARATOR).unwrap()) {
        db.put(unescape(name), unescape(contents)).unwrap();
    }
    folder
}

fn records(folder: &Path) -> String {
    let db = open(folder);
    let records = db.iterator(IteratorMode::Start).map(Result::unwrap);
    records
        .map(|(name, contents)| format!("{}{SEPARATOR}{}\n", escape(&name), escape(&contents)))
        .collect()
}

#[test]
fn format_1_opens() {
    let folder = folder_with(RECORDS);
    assert_eq!(export(folder.path()), EXPORT);
    let mut server = Server::on(folder);
    let query = "MATCH (u:user) WHERE u.age < 0 MATCH (u)<--(v:user {name: 'Ada'}) RETURN v.age";
    assert!(server.plan("cypher", query).contains("index range"));
    assert_eq!(server.rows("cypher", query), json!([[36]]));
    assert_eq!(server.put("deleted", json!({}))["version"], 2);
}

#[test]
fn format_1_is_what_is_written() {
    let folder = TempDir::new().unwrap();
    import(folder.path(), EXPORT, &[]);
    let mut server = Server::on(folder);
    server.put("deleted", json!({"a": 1}));
    server.ok("delete_entity", json!({"key": "deleted"}));
    let written = records(server.kill().path());
    assert!(written == RECORDS, "the records are now:\n{written}");
}

#[test]
fn an_index_whose_build_was_cut_short_is_discarded() {
    let folder = folder_with(&format!("{RECORDS}Puser%00admin =\nXuser%00admin%00%02x%00user:9 ="));
    assert_eq!(export(folder.path()), EXPORT);
    assert_eq!(records(folder.path()), RECORDS);
}

#[test]
fn another_format_is_refused_and_left_alone() {
    for (contents, words) in [("format =2\n", "format 2"), ("other =data\n", "another program")] {
        let folder = folder_with(contents);
        assert_refused(command(folder.path()).stdin(Stdio::null()).output().unwrap(), words);
        assert_eq!(records(folder.path()), contents);
    }
}

/// A prebuilt RocksDB has every codec, but the bundled build has only the crate's features.
#[test]
fn only_compression_that_the_bundled_build_has_is_used() {
    let folder = Server::new().kill();
    let files =
        std::fs::read_dir(folder.path().join("rocksdb")).unwrap().map(|it| it.unwrap().path());
    let newest = files.filter(|path| path.to_string_lossy().contains("/OPTIONS-")).max().unwrap();
    let options = std::fs::read_to_string(newest).unwrap();
    let words = options.split(|letter: char| !letter.is_alphanumeric());
    let mut codecs: Vec<_> = words
        .filter(|it| it.starts_with('k') && (it.ends_with("Compression") || it.contains("ZSTD")))
        .collect();
    codecs.retain(|codec| *codec != "kNoCompression");
    codecs.dedup();
    assert_eq!(codecs, ["kLZ4Compression"]);
    assert!(include_str!("../../Cargo.toml").contains(r#""lz4""#));
}
