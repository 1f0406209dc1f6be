use serde_json::json;

use super::*;

#[test]
fn names_split_however_they_are_written() {
    for name in ["getHTTPStatus", "get_http_status", "Get-Http.Status"] {
        assert_eq!(words::words(name), ["get", "http", "status"]);
    }
    assert_eq!(words::words("the URLs of 天气预报x"), ["urls", "天气", "气预", "预报", "x"]);
}

#[test]
fn a_query_finds_other_forms_and_other_words() {
    let index = Index::new([
        json!({"name": "fs__create_directory", "description": "Makes one."}),
        json!({"name": "fs__delete_file", "description": "Removes a file from a directory."}),
        json!({"name": "w__forecast", "description": "查询天气预报", "inputSchema": {"properties": {"city": {}}}}),
        json!({"name": "x__do"}),
    ]);
    let best = |query| index.search(query, 1);
    assert_eq!(
        [best("add a folder"), best("deleting files"), best("天气"), best("cities")],
        [[0], [1], [2], [2]]
    );
    assert_eq!([best("do"), best("fs__delete_file")], [[3], [1]]);
    assert!(best("zebra").is_empty() && best("").is_empty() && index.search("file", 0).is_empty());
}

/// ToolE, from HowieHwong/MetaTool. `--nocapture` shows the figure.
#[test]
fn recall_at_five_on_toole() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/toole");
    let Ok(tools) = std::fs::read(folder.join("tools.json")) else {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", folder.display());
        let notice = b"SKIPPED: recall_at_five_on_toole needs ../shared/data/toole\n";
        return std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
    };
    let tools: serde_json::Map<String, Value> = serde_json::from_slice(&tools).unwrap();
    let index =
        Index::new(tools.iter().map(|(name, text)| json!({"name": name, "description": text})));
    let names: Vec<_> = tools.keys().collect();
    let csv = std::fs::read_to_string(folder.join("queries.csv")).unwrap();
    let mut is_quoted = false;
    let ends_row = |character| {
        is_quoted ^= character == '"';
        character == '\n' && !is_quoted
    };
    let rows: Vec<_> =
        csv.split(ends_row).skip(1).filter_map(|row| row.trim_end().rsplit_once(',')).collect();
    let hits = rows
        .iter()
        .filter(|(query, tool)| index.search(query, 5).iter().any(|at| names[*at] == tool));
    let recall = hits.count() as f64 / rows.len() as f64;
    println!("recall@5 over {} queries: {recall:.4}", rows.len());
    assert!(rows.len() == 20_614 && recall >= 0.65, "{recall}");
}
