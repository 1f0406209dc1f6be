//! Crashes, concurrent writers and second processes.

use std::collections::BTreeMap;
use std::process::Stdio;

use fastrand::Rng;
use mcpvisor_store::storage::Put;
use mcpvisor_test_support::{Client, ToolResult};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Embedded, Server, command, parse};

const KILLS: u64 = 100;
const WRITES_IN_FLIGHT: usize = 30;

/// What the store should hold.
#[derive(Debug, Default, Clone, PartialEq)]
struct Model {
    entities: BTreeMap<String, Value>,
    edges: BTreeMap<(String, String), Value>,
    has_second_index: bool,
}

impl Model {
    /// Makes a random change, and returns the tool and arguments that do the same.
    fn change(&mut self, random: &mut Rng, may_be_large: bool) -> (&'static str, Value) {
        let [key, other] = [(); 2].map(|()| format!("item:{}", random.u8(..24)));
        let value = json!({"n": random.u8(..10), "stamp": random.u32(..)});
        match random.u8(..if may_be_large { 12 } else { 9 }) {
            0 => {
                self.entities.remove(&key);
                self.edges.retain(|(from, to), _| *from != key && *to != key);
                ("delete_entity", json!({"key": key}))
            }
            1..=3 if self.entities.contains_key(&key) && self.entities.contains_key(&other) => {
                self.edges.insert((key.clone(), other.clone()), value.clone());
                ("put_edge", json!({"from": key, "type": "T", "to": other, "properties": value}))
            }
            9 => {
                self.has_second_index ^= true;
                let tool = if self.has_second_index { "create_index" } else { "drop_index" };
                (tool, json!({"label": "item", "property": "stamp"}))
            }
            10 | 11 => {
                let operations = (0..8).map(|_| {
                    let (tool, mut arguments) = self.change(random, false);
                    arguments["op"] = tool.into();
                    arguments
                });
                ("batch", json!({"operations": operations.collect::<Value>()}))
            }
            _ => {
                self.entities.insert(key.clone(), value.clone());
                ("put_entity", json!({"key": key, "value": value}))
            }
        }
    }

    /// Reads the store, and checks that its counts and indexes agree with its data.
    fn read(server: &mut Server) -> Self {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let listed = server.ok("list_entities", json!({}))["entities"].take();
        let listed = listed.as_array().unwrap().iter();
        let entities: BTreeMap<_, _> =
            listed.map(|it| (text(&it["key"]), it["value"].clone())).collect();
        let [outgoing, incoming] = ["(a)-[r]->(b)", "(b)<-[r]-(a)"].map(|pattern| {
            let rows = server
                .rows("cypher", &format!("MATCH {pattern} RETURN a.key, b.key, properties(r)"));
            let rows = rows.as_array().unwrap().iter();
            rows.map(|it| ((text(&it[0]), text(&it[1])), it[2].clone())).collect::<BTreeMap<_, _>>()
        });
        assert_eq!(outgoing, incoming);

        let (stats, schema) =
            (server.ok("get_stats", json!({})), server.ok("get_schema", json!({})));
        let (label, kind) = (&schema["labels"][0], &schema["edge_types"][0]);
        for (expected, counts) in [
            (
                entities.len(),
                [&stats["node_count"], &label["count"], &label["properties"][0]["count"]],
            ),
            (
                outgoing.len(),
                [&stats["edge_count"], &kind["count"], &kind["properties"][0]["count"]],
            ),
        ] {
            assert_eq!(counts.map(|count| count.as_u64().unwrap_or(0)), [expected as u64; 3]);
        }
        for index in schema["indexes"].as_array().unwrap() {
            let query = format!(
                "MATCH (i:item) WHERE i.{} >= 0 RETURN i.key ORDER BY i.key",
                text(&index["property"])
            );
            assert!(server.plan("cypher", &query).contains("index range"));
            assert_eq!(
                server.rows("cypher", &query),
                entities.keys().map(|key| json!([key])).collect::<Value>()
            );
        }
        Self { entities, edges: outgoing, has_second_index: stats["index_count"] == 2 }
    }
}

#[test]
fn acknowledged_writes_survive_a_hundred_kills_under_load() {
    let mut server = Server::new();
    server.ok("create_index", json!({"label": "item", "property": "n"}));
    let mut model = Model::default();
    let mut interrupted = 0;
    for seed in 0..KILLS {
        let mut random = Rng::with_seed(seed);
        let (mut states, mut ids) = (Vec::new(), Vec::new());
        for _ in 0..WRITES_IN_FLIGHT {
            let (tool, arguments) = model.change(&mut random, true);
            ids.push(
                server.client.send("tools/call", json!({"name": tool, "arguments": arguments})),
            );
            states.push(model.clone());
        }
        let last_acknowledged = random.usize(..WRITES_IN_FLIGHT / 2);
        for id in &ids[..=last_acknowledged] {
            let result = ToolResult::from_response(&server.client.response(*id));
            assert!(!result.is_error, "seed {seed}: {}", result.text);
        }
        server = Server::on(server.kill());
        model = Model::read(&mut server);
        assert!(states[last_acknowledged..].contains(&model), "seed {seed}: {model:?}");
        interrupted += u64::from(states.last() != Some(&model));
    }
    assert!(interrupted > 0, "no kill came while writes were in flight");
}

#[test]
fn concurrent_merges_and_versioned_updates_lose_nothing() {
    let embedded = Embedded::new();
    embedded.replace(&[("counter".into(), json!({"n": 0}))], &[]);
    let store = &embedded.store;
    let increment = || {
        let read = store.view().entity("counter").unwrap().unwrap();
        let next = json!({"n": parse(&read.json)["n"].as_u64().unwrap() + 1});
        let put = Put { if_version: Some(read.version), ..Put::default() };
        store
            .write(|it| it.put_entity("counter", next, put))
            .map_err(|it| assert_eq!(it.code, "version_conflict"))
    };
    std::thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || {
                for turn in 0..10 {
                    let (patch, put) = (
                        json!({format!("{writer}.{turn}"): 1}),
                        Put { merge: true, ..Put::default() },
                    );
                    store.write(|it| it.put_entity("merged", patch, put)).unwrap();
                    while increment().is_err() {}
                }
            });
        }
    });
    let stored = |key| parse(&store.view().entity(key).unwrap().unwrap().json);
    assert_eq!(
        (stored("counter"), stored("merged").as_object().unwrap().len()),
        (json!({"n": 80}), 80)
    );
}

#[test]
fn a_query_never_sees_half_of_a_batch() {
    let mut server = Server::new();
    let transfer = |amount: i32| {
        let put = |key, n| json!({"op": "put_entity", "key": key, "value": {"n": n}});
        json!({"operations": [put("a:1", amount), put("b:1", -amount)]})
    };
    server.ok("batch", transfer(0));
    let mut queries = Vec::new();
    for amount in 1..40 {
        server.client.send("tools/call", json!({"name": "batch", "arguments": transfer(amount)}));
        for (language, query) in [
            ("sql", "SELECT a.n + b.n AS sum FROM a, b"),
            ("cypher", "MATCH (a:a), (b:b) RETURN a.n + b.n AS sum"),
        ] {
            let arguments = json!({"query": query, "language": language});
            queries.push(
                server.client.send("tools/call", json!({"name": "query", "arguments": arguments})),
            );
        }
    }
    for id in queries {
        let answer = ToolResult::from_response(&server.client.response(id));
        assert_eq!(answer.structured["results"], json!([{"sum": 0}]), "{}", answer.text);
    }
}

#[test]
fn a_second_process_is_told_who_has_the_folder() {
    let mut server = Server::new();
    let second = command(server.folder.path()).stdin(Stdio::null()).output().unwrap();
    let message = String::from_utf8(second.stderr).unwrap();
    assert_eq!(second.status.code(), Some(1));
    let holder = format!("already in use by another process (pid {})", server.client.pid());
    assert!(message.contains(&holder) && message.contains("MCPSTORE_PATH"), "{message}");
    server.put("still", json!({}));
    assert!(server.client.close().success());
}

#[test]
fn without_a_path_the_data_is_in_the_data_folder() {
    let folder = TempDir::new().unwrap();
    let mut client = Client::start(command("".as_ref()).env("MCPVISOR_DATA_DIR", folder.path()));
    assert!(!client.call("put_entity", json!({"key": "a", "value": {}})).is_error);
    drop(client);
    assert_eq!(Server::on(folder).get("a")["version"], 1);
}
