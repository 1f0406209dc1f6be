//! Cypher, beyond what the TCK's scenarios cover.

use serde_json::json;

use crate::harness::{Server, parse};

/// Each line is a query, ` => ` and its rows.
pub fn check_table(server: &mut Server, language: &str, table: &str) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (query, rows) = line.rsplit_once(" => ").unwrap();
        assert_eq!(server.rows(language, query), parse(rows), "{query}");
    }
}

#[test]
fn patterns_and_clauses() {
    let table = r#"
        MATCH (u:USER) RETURN u.key, labels(u) ORDER BY u.name => [["user:1",["user"]],["user:2",["user"]],["User:3",["User"]],["user:4",["user"]]]
        MATCH (n:Entity) RETURN n => [[{"key":"note","label":"entity","properties":{"text":"hello"}}]]
        MATCH (n:order|entity) RETURN count(*) => [[2]]
        MATCH (n:!user) WHERE NOT n:order RETURN id(n) => [["note"]]
        MATCH (n:order {key: 'user:1'}) RETURN n => []
        MATCH (n) WHERE n.key STARTS WITH 'user:' RETURN count(*) => [[3]]
        MATCH (n) WHERE id(n) IN ['note', 'note', 7, 'gone'] RETURN n.text => [["hello"]]
        MATCH (u:user) WHERE 20 < u.age <= 36 RETURN u.name ORDER BY u.age => [["Bob"],["Ada"]]
        MATCH (u) WHERE u.home.city = 'Oslo' RETURN u {.name, city: u.home.city} => [[{"name":"Bob","city":"Oslo"}]]
        MATCH ()-[r:PLACED]->() RETURN r, id(endNode(r)) => [[{"from":"user:1","type":"PLACED","to":"order:1","properties":{}},"order:1"]]
        MATCH ()-[r:!FOLLOWS]->() RETURN type(r) => [["PLACED"]]
        MATCH ()-[r:PLACED|PLACED]->() RETURN count(r) => [[1]]
        MATCH ()-[r WHERE r.since > 2]->(b) RETURN b.name => [["Ada"]]
        MATCH (a)-[r:FOLLOWS*2]->(b {key: 'user:1'}) RETURN a.name, [x IN r | x.since] => [["Bob",[2,3]]]
        MATCH p = (a)-[*2]->(:order) RETURN [n IN nodes(p) | n.key] => [[["User:3","user:1","order:1"]]]
        MATCH (a {name: 'Ada'})-[:FOLLOWS*]->(b) RETURN collect(b.name) => [[["Bob","Cy","Ada"]]]
        MATCH p = shortestPath((a {name: 'Bob'})-[*]->(b:order)) RETURN [n IN nodes(p) | n.key] => [[["user:2","User:3","user:1","order:1"]]]
        MATCH p = shortestPath((a {name: 'Bob'})-[*]-(b:order)) RETURN length(p) => [[2]]
        MATCH p = shortestPath((a {name: 'Bob'})-[*..2]->(b:order)) RETURN p => []
        MATCH (u:user) WHERE NOT (u)--() RETURN u.name => [["Di"]]
        MATCH (u:user) WHERE EXISTS { (u)-->(o:order) WHERE o.total = 10 } RETURN u.name => [["Ada"]]
        MATCH (u {name: 'Ada'}) RETURN COUNT { (u)--() }, size((u)-->()), [(u)<--(f) | f.name] => [[3,2,["Cy"]]]
        MATCH (u {name: 'Ada'}) RETURN COLLECT { MATCH (v:user) WITH v ORDER BY v.name DESC WHERE v <> u RETURN v.name } => [[["Di","Cy","Bob"]]]
        MATCH (u:user) OPTIONAL MATCH (u)-->(o:order) RETURN u.name, sum(o.total) ORDER BY u.name LIMIT 2 => [["Ada",10],["Bob",0]]
        MATCH (n) WITH collect(n) AS ns, 1 AS one RETURN [n IN ns WHERE n:order | one], [n IN ns WHERE n:order|entity | n.key] => [[[1],["note","order:1"]]]
        MATCH (u {name: 'Ada'}) RETURN [(u)-[r WHERE r:PLACED|FOLLOWS]->(n) WHERE n:user | n.name] => [[["Bob"]]]
        OPTIONAL MATCH (a:gone) MATCH (a) RETURN a => []
        MATCH (u:user) WITH u ORDER BY u.name DESC LIMIT 2 RETURN collect(u.name) => [[["Di","Cy"]]]
        UNWIND range(1, 500) AS n RETURN n ORDER BY n % 100 DESC SKIP 4 LIMIT 3 => [[499],[98],[198]]
        UNWIND [1, 2] AS n WITH n LIMIT 1 RETURN n UNION ALL RETURN 1 AS n => [[1],[1]]
        RETURN 1 AS a, 2 AS b UNION RETURN 2 AS b, 1.0 AS a => [[1,2]]
        UNWIND [1, 3] AS n RETURN sum(n / 2), sum(n / 2.0) => [[1,2.0]]
    "#;
    check_table(&mut Server::with_people(), "cypher", table);
}

#[test]
fn expressions_and_functions() {
    let table = r#"
        RETURN 7 / 2, -7 % 3, 2 ^ 3, 1 / 0.0, -9223372036854775808, 0x1F, 0o17, 1e3 => [[3,-1,8.0,"Infinity",-9223372036854775808,31,15,1000.0]]
        RETURN null AND false, null OR true, null XOR true, NOT null, null = null => [[false,true,null,null,null]]
        RETURN 1 IN [null, 1], 2 IN [null, 1], null IN [], [1, null] = [2, null], 1 < 'a', 1 = 'a' => [[true,null,false,false,null,false]]
        RETURN 9007199254740993 > 9007199254740992.0, 0.0 / 0 = 0.0 / 0, {a: 1, b: 2} = {b: 2.0, a: 1} => [[true,false,true]]
        RETURN 3 > 2 > 1, 1 < 2 < 3 < 3, (1 < 2) = true => [[true,false,true]]
        RETURN [1, 2, 3][-1], [1][5], [1, 2, 3][1..], [1, 2, 3][..-2], [1] + 2 + [3], 'a' + 1, {a: 1}['a'] => [[3,null,[2,3],[1],[1,2,3],"a1",1]]
        RETURN CASE 2 WHEN 1, 2 THEN 'low' END, CASE null WHEN null THEN 1 ELSE 2 END, CASE WHEN false THEN 1 END => [["low",2,null]]
        RETURN all(x IN [1, null] WHERE x > 0), any(x IN [1, null] WHERE x > 0), none(x IN [] WHERE x), single(x IN [1, 1] WHERE x = 1) => [[null,true,true,false]]
        RETURN reduce(s = 0, x IN range(1, 4) | s + x), [x IN range(5, 0, -2) WHERE x > 1 | x * 2], range(1, 0) => [[10,[10,6],[]]]
        RETURN 'Éa' =~ '(?i)é.', 'abc' =~ 'b', 'ab' =~ 'a|ab', 'abc' CONTAINS 'b', 1 ENDS WITH 'b' => [[true,false,true,true,null]]
        RETURN toUpper('é'), substring('héllo', 1, 3), left('ab', 5), right('héllo', 4), size('é'), reverse('aé') => [["É","éll","ab","éllo",1,"éa"]]
        RETURN split('a,,b', ','), split('ab', ''), replace('aba', 'a', 'x'), trim(' a '), toLower(null) => [[["a","","b"],["a","b"],"xbx","a",null]]
        RETURN toInteger('3.9'), toInteger('x'), toFloat('2'), toString(2.0), toBoolean('TRUE'), toIntegerOrNull([]) => [[3,null,2.0,"2.0",true,null]]
        RETURN round(2.5), round(-2.5), round(1.005, 2), round(1234, -2), abs(-2), sign(-0.5), floor(-1.5), sqrt(4) => [[3.0,-2.0,1.01,1200.0,2,-1,-2.0,2.0]]
        RETURN head([]), last([1, 2]), tail([1, 2]), keys({b: 1, a: 2}), coalesce(null, 2, 1 / 0), nullIf(1, 1), isEmpty('') => [[null,2,[2],["b","a"],2,null,true]]
        UNWIND [2, 4, 4, 4, 5, 5, 7, 9, null] AS n RETURN stDevP(n), avg(n), count(n), count(*), count(DISTINCT n) => [[2.0,5.0,8,9,5]]
    "#;
    check_table(&mut Server::new(), "cypher", table);
}

#[test]
fn columns_are_named_as_they_were_written() {
    let answer = Server::new().ok("query", json!({"query": "RETURN 0<-1, count{(:é)}, 1 +  2"}));
    assert_eq!(answer["results"], json!([{"0<-1": false, "count{(:é)}": 0, "1 +  2": 3}]));
}

#[test]
fn all_shortest_paths_are_found() {
    let mut server = Server::new();
    let mut operations: Vec<_> =
        "abcdef".chars().map(|key| json!({"op": "put_entity", "key": key, "value": {}})).collect();
    for ends in ["ab", "ac", "bd", "cd", "ce", "df", "ef", "bc"] {
        operations.push(json!({"op": "put_edge", "from": ends[..1], "type": "T", "to": ends[1..]}));
    }
    server.ok("batch", json!({"operations": operations}));
    let query = "MATCH p = allShortestPaths(({key: 'a'})-[*]->({key: 'f'})) \
                 RETURN reduce(s = '', n IN nodes(p) | s + n.key) AS way ORDER BY way";
    assert_eq!(server.rows("cypher", query), json!([["abdf"], ["acdf"], ["acef"]]));
}

#[test]
fn a_stored_key_property_wins_over_the_key() {
    let mut server = Server::new();
    server.put("song:1", json!({"key": "C"}));
    server.put("song:2", json!({}));
    server.ok("create_index", json!({"label": "song", "property": "key"}));
    let table = r#"
        MATCH (n:song {key: 'C'}) RETURN id(n) => [["song:1"]]
        MATCH (n {key: 'C'}) RETURN id(n) => [["song:1"]]
        MATCH (n:song {key: 'song:2'}) RETURN id(n) => [["song:2"]]
    "#;
    check_table(&mut server, "cypher", table);
}

#[test]
fn parameters_stay_values_and_long_integers_stay_apart() {
    let mut server = Server::new();
    server.put("n:1", parse(r#"{"id": 18446744073709551615}"#));
    server.put("n:2", parse(r#"{"id": 18446744073709551614}"#));
    let parameters = parse(r#"{"id": 18446744073709551614, "text": "' OR true //"}"#);
    let query = "MATCH (n {id: $id}) RETURN n.key, $text AS text";
    let answer = server.ok("query", json!({"query": query, "parameters": parameters}));
    assert_eq!(answer["results"], json!([{"n.key": "n:2", "text": "' OR true //"}]));
}

#[test]
fn an_unknown_label_or_type_is_pointed_out() {
    let mut server = Server::with_people();
    let answer =
        server.ok("query", json!({"query": "MATCH (:Users)-[:follows]->(b:user) RETURN b"}));
    let warnings = answer["warnings"].to_string();
    assert!(warnings.contains("`Users`") && warnings.contains("`follows`"), "{answer}");
    assert_eq!(
        server.ok("query", json!({"query": "MATCH (n:User) RETURN n"})).get("warnings"),
        None
    );
}

#[test]
fn what_cannot_be_answered_is_refused_by_name() {
    let mut server = Server::with_people();
    for (query, code, words) in [
        ("CREATE (n:user)", "read_only", "CREATE"),
        ("MATCH (n) DETACH DELETE n", "read_only", "DELETE"),
        ("MATCH (n:gone) SET n.a = 1 RETURN n", "read_only", "SET"),
        ("MERGE (n) RETURN n", "read_only", "MERGE"),
        ("RETURN EXISTS { MATCH (n) REMOVE n.name }", "read_only", "REMOVE"),
        ("CREATE INDEX FOR (n:user) ON (n.name)", "read_only", "CREATE INDEX"),
        ("CALL { RETURN 1 AS a } RETURN a", "unsupported", "CALL"),
        ("RETURN 1; RETURN 2", "unsupported", "More than one"),
        ("RETURN 1<-1, COUNT {(:é)} ?", "syntax_error", "column 27, at `?`"),
        ("CALL db.labels()", "unsupported", "CALL"),
        ("LOAD CSV FROM 'x' AS row RETURN row", "unsupported", "LOAD"),
        ("MATCH (n) FOREACH (x IN [1] | SET n.a = x)", "unsupported", "FOREACH"),
        ("MATCH (n:gone) RETURN date()", "unsupported", "date()"),
        ("RETURN apoc.text.join([], '')", "unsupported", "apoc.text.join()"),
        ("MATCH (a)-->{1,2}(b) RETURN a", "unsupported", "-->{1,2}"),
        ("MATCH ((a)-->(b))+ RETURN a", "unsupported", "((a)-->(b))+"),
        ("MATCH ANY SHORTEST (a)-->(b) RETURN a", "unsupported", "ANY SHORTEST"),
        (
            "MATCH p = shortestPath((a)-[*]-(b)) WHERE length(p) > 1 RETURN p",
            "unsupported",
            "shortestPath",
        ),
        ("MATCH (n)\nRETURN n.", "syntax_error", "Line 2"),
        ("SELECT * FROM user", "syntax_error", "SELECT"),
        ("MATCH (n)", "invalid_query", "RETURN"),
        ("// nothing", "invalid_query", "no statement"),
        ("MATCH (n:gone) RETURN $absent", "invalid_query", "`absent`"),
        ("RETURN size()", "invalid_query", "size()"),
        ("RETURN 9223372036854775808", "invalid_query", "64 bits"),
        ("RETURN 1 AS a UNION RETURN 1 AS b", "invalid_query", "UNION"),
        ("RETURN 9223372036854775807 + 1", "query_failed", "64 bits"),
        ("RETURN 1 / 0", "query_failed", "zero"),
        ("MATCH (u:user) RETURN sum(u.name)", "query_failed", "a string"),
        ("MATCH (u:user) WHERE u.name RETURN u", "query_failed", "a boolean"),
        ("RETURN 'a' =~ 'a)|(b'", "query_failed", "a)|(b"),
    ] {
        server.refuses("cypher", query, code, words);
    }
    assert_eq!(server.ok("get_stats", json!({}))["node_count"], 6);
}
