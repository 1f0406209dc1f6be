//! SQL over the virtual tables.

use serde_json::json;

use crate::cypher::check_table;
use crate::harness::Server;

#[test]
fn labels_are_tables_and_properties_are_columns() {
    let table = r#"
        SELECT key, name FROM "USER" ORDER BY name => [["user:1","Ada"],["user:2","Bob"],["User:3","Cy"],["user:4","Di"]]
        SELECT * FROM main.entity => [["note","hello"]]
        SELECT total, _version FROM "order"; => [[10,1]]
        SELECT admin, tags, home FROM user WHERE age < 40 ORDER BY key => [[true,["x","y"],null],[false,null,{"city":"Oslo"}]]
        SELECT admin FROM user WHERE admin UNION ALL SELECT total FROM "order" => [[1],[10]]
        SELECT name FROM user WHERE home ->> 'city' = 'Oslo' => [["Bob"]]
        SELECT t.value FROM user, json_each(user.tags) AS t => [["x"],["y"]]
        SELECT count(*), sum(age), count(age) FROM user => [[4,102.5,3]]
        SELECT name, rank() OVER (ORDER BY age DESC) FROM user WHERE age > 30 => [["Cy",1],["Ada",2]]
        SELECT name FROM user WHERE key = 'order:1' => []
        SELECT name FROM user WHERE key = 'USER:1' COLLATE NOCASE => [["Ada"]]
        SELECT name FROM user WHERE key IN ('user:1', 'User:3', 5) ORDER BY 1 => [["Ada"],["Cy"]]
        SELECT name FROM user WHERE key > 'user:1' AND key <= 'user:2' => [["Bob"]]
        SELECT name FROM user WHERE key = 'user:1' OR key < 'user:2' ORDER BY 1 => [["Ada"],["Cy"]]
        SELECT b.name, e.properties FROM edges e JOIN user b ON b.key = e.to_key WHERE e.from_key = 'user:1' => [["Bob",{"since":1}]]
        SELECT "from" FROM edges WHERE "to" = 'user:1' AND type = 'FOLLOWS' => [["User:3"]]
        SELECT count(*) FROM edges WHERE from_key = 'user:1' OR to_key = 'user:2' => [[2]]
        SELECT u.name FROM edges e RIGHT JOIN user u ON e.from_key = u.key WHERE e.type IS NULL => [["Di"]]
        SELECT 1 AS a, 2 AS a, x'0AFF', 1e999 => [[1,2,"0AFF","Infinity"]]
    "#;
    check_table(&mut Server::with_people(), "sql", table);
}

#[test]
fn awkward_names_stay_reachable() {
    let mut server = Server::new();
    server.put("Ärzte:1", json!({"Name": 1, "name": 2, "key": 3, "a\"); --": 4}));
    server.put("edges:1", json!({"n": 5}));
    server.put("7", json!({}));
    let table = r#"
        SELECT key, "Name:2", name, "key:2", "a""); --" FROM ÄRZTE => [["Ärzte:1",1,2,3,4]]
        SELECT n FROM "edges:" => [[5]]
        SELECT count(*) FROM edges => [[0]]
        SELECT key FROM entity WHERE key = 7 => [["7"]]
    "#;
    check_table(&mut server, "sql", table);
    let labels = server.ok("get_schema", json!({}))["labels"].take();
    assert_eq!(labels[0]["sql_table"], "edges:");
    assert_eq!(labels[2]["properties"][0]["sql_column"], "Name:2");
}

#[test]
fn a_label_named_like_one_of_sqlites_own_tables_has_a_table_too() {
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    let mut modules = sqlite.prepare("SELECT name FROM pragma_module_list").unwrap();
    let modules = modules.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap);
    let made_on_demand =
        "json_each json_tree jsonb_each jsonb_tree pragma_table_list sqlite_master";
    let mut server = Server::new();
    for label in modules.chain(made_on_demand.split(' ').map(String::from)) {
        let key = format!("{label}:1");
        server.put(&key, json!({"n": 1}));
        let schema = server.ok("get_schema", json!({"label": label}));
        let table = schema["labels"][0]["sql_table"].as_str().unwrap_or(&label);
        assert_eq!(server.rows("sql", &format!("SELECT * FROM {table:?}")), json!([[key, 1]]));
    }
}

#[test]
fn a_label_with_more_properties_than_sqlite_has_columns_still_answers() {
    let mut server = Server::new();
    server.put("wide:1", (0..2500).map(|number| (format!("p{number}"), number)).collect());
    let answer = server.ok("query", json!({"query": "SELECT p999 FROM wide", "language": "sql"}));
    assert_eq!(answer["results"], json!([{"p999": 999}]));
    assert!(answer["warnings"].to_string().contains("_value"));
    assert_eq!(server.ok("get_schema", json!({}))["truncated"], true);
}

#[test]
fn parameters_are_named_or_numbered() {
    let mut server = Server::with_people();
    for (condition, parameters) in [
        ("name = :name AND admin = $admin", json!({"name": "Ada", "admin": true})),
        ("name = ? AND age = ?", json!(["Ada", 36])),
        ("name IN (SELECT value FROM json_each(?1))", json!({"1": ["Ada", "x' OR 1 --"]})),
    ] {
        let query = format!("SELECT key FROM user WHERE {condition}");
        let answer = server
            .ok("query", json!({"query": query, "language": "sql", "parameters": parameters}));
        assert_eq!(answer["results"], json!([{"key": "user:1"}]));
    }
}

#[test]
fn only_reading_is_allowed_and_mistakes_are_named() {
    let mut server = Server::with_people();
    let outside = server.folder.path().join("outside.db");
    let [attach, vacuum] =
        [format!("ATTACH {outside:?} AS x"), format!("VACUUM INTO '{}'", outside.display())];
    for (query, code, words) in [
        ("DELETE FROM user", "read_only", "only read"),
        ("UPDATE user SET name = 'x'", "read_only", "only read"),
        ("INSERT INTO user(key) VALUES ('user:9')", "read_only", "only read"),
        ("CREATE TABLE t(a)", "read_only", "only read"),
        ("CREATE INDEX i ON user(name)", "read_only", "only read"),
        ("DROP TABLE user", "read_only", "only read"),
        ("BEGIN", "read_only", "transaction"),
        (&attach, "read_only", "ATTACH"),
        (&vacuum, "read_only", "only read"),
        ("PRAGMA hard_heap_limit = 1", "unsupported", "PRAGMA"),
        ("SELECT * FROM pragma_table_info('user')", "unsupported", "PRAGMA"),
        ("SELECT name FROM sqlite_master", "unsupported", "sqlite_master"),
        ("SELECT count(*) FROM sqlite_schema", "unsupported", "sqlite_"),
        ("SELECT load_extension('x')", "unsupported", "load_extension"),
        ("SELECT 1; SELECT 2", "unsupported", "More than one"),
        ("-- nothing", "invalid_query", "comment only"),
        ("SELECT * FROM users", "invalid_query", "`users`"),
        ("SELECT \"nmae\" FROM user", "invalid_query", "nmae"),
        ("SELECT :absent", "invalid_query", "`absent`"),
        ("SELECT * FROM order", "syntax_error", "order"),
        ("SELECT json(name) FROM user", "query_failed", "JSON"),
    ] {
        server.refuses("sql", query, code, words);
    }
    assert!(!outside.exists());
    assert_eq!(server.rows("sql", "SELECT count(*) FROM user"), json!([[4]]));
}
