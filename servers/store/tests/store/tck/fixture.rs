//! Builds a scenario's graph. CREATE and DELETE are carried out here; the engine evaluates the
//! reading clauses and property values between them.

use open_cypher::ast::{
    Clause, ClauseKind, Expr, ExprKind, LabelExpression, LabelExpressionKind, NodePattern,
    PathFactorKind, PatternPart, QueryKind, RelationshipDirection, StatementKind,
};
use serde_json::{Map, Value, json};

use crate::harness::Embedded;

/// Variables by name. A node is its properties and `key_`; an edge is as the engine shows it.
type Row = Map<String, Value>;

/// None if the query does not parse.
pub fn clauses(query: &str) -> Vec<Clause> {
    let Ok(mut parsed) = open_cypher::parse(query) else { return Vec::new() };
    let StatementKind::Query(statement) = parsed.program.statements.remove(0).kind else {
        panic!("{query}")
    };
    let QueryKind::Regular(regular) = statement.query.kind else { panic!("{query}") };
    regular.head.kind.clauses
}

/// False if the store's model cannot hold the graph.
pub fn load(embedded: &Embedded, statements: &[String]) -> bool {
    let mut builder = Builder { embedded, source: "", entities: Vec::new(), edges: Vec::new() };
    let fits = statements.iter().all(|statement| builder.run(statement).is_some());
    embedded.replace(&builder.entities, &builder.edges);
    fits
}

struct Builder<'a> {
    embedded: &'a Embedded,
    source: &'a str,
    entities: Vec<(String, Value)>,
    edges: Vec<([String; 3], Value)>,
}

fn only_name(labels: &LabelExpression) -> Option<&str> {
    match &labels.kind {
        LabelExpressionKind::Name(name) => Some(&name.kind.text),
        _ => None,
    }
}

impl<'a> Builder<'a> {
    fn run(&mut self, statement: &'a str) -> Option<()> {
        self.source = statement;
        let clauses = clauses(statement);
        assert!(!clauses.is_empty(), "{statement}");
        let mut rows = vec![Row::new()];
        for clause in &clauses {
            match &clause.kind {
                ClauseKind::Create(create) => {
                    for row in &mut rows {
                        create.pattern.parts.iter().try_for_each(|part| self.create(part, row))?;
                    }
                }
                ClauseKind::Delete(delete) => {
                    let name = delete.expressions[0].span.text(statement).unwrap();
                    for edge in rows.iter().map(|row| &row[name]) {
                        self.edges.retain(|(it, _)| {
                            json!(it) != json!([edge["from"], edge["type"], edge["to"]])
                        });
                    }
                }
                other => {
                    if matches!(other, ClauseKind::Match(_)) {
                        self.embedded.replace(&self.entities, &self.edges);
                    }
                    rows = self
                        .read(&rows, &format!("{} RETURN *", clause.span.text(statement).unwrap()));
                }
            }
        }
        Some(())
    }

    /// Runs the end of a query on `rows`.
    fn read(&self, rows: &[Row], ending: &str) -> Vec<Row> {
        let names = rows.iter().take(1).flat_map(Row::keys).filter(|name| *name != "none_");
        let bindings: String = names.map(|name| format!(", row_.`{name}` AS `{name}`")).collect();
        let query = format!("UNWIND $rows AS row_ WITH 0 AS none_{bindings} {ending}");
        let arguments = json!({"query": query, "parameters": {"rows": rows}, "max_rows": 100_000});
        let mut rows = self.embedded.query(arguments).unwrap().results;
        for node in rows.iter_mut().flat_map(Row::values_mut).filter(|it| it.get("label").is_some())
        {
            let key = node["key"].take();
            *node = node["properties"].take();
            node["key_"] = key;
        }
        rows
    }

    fn properties(&self, map: Option<&Expr>, row: &Row) -> Value {
        let Some(map @ Expr { kind: ExprKind::Map(_), .. }) = map else { return json!({}) };
        let ending = format!("RETURN {} AS map", map.span.text(self.source).unwrap());
        let mut properties = self.read(std::slice::from_ref(row), &ending).remove(0)["map"].take();
        properties.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        properties
    }

    fn create(&mut self, part: &PatternPart, row: &mut Row) -> Option<()> {
        let mut previous: Option<String> = None;
        let mut link = None;
        for factor in &part.kind.path.kind.factors {
            let node = match &factor.kind {
                PathFactorKind::Node(node) => self.node(node, row)?,
                PathFactorKind::Relationship(relationship) => {
                    link = Some(relationship);
                    continue;
                }
                other => panic!("{other:?}"),
            };
            if let Some((previous, link)) = previous.replace(node.clone()).zip(link) {
                let mut identity = [previous, only_name(link.labels.as_ref()?)?.to_owned(), node];
                if link.direction.kind == RelationshipDirection::Left {
                    identity.reverse();
                }
                if self.edges.iter().any(|(known, _)| *known == identity) {
                    return None;
                }
                self.edges.push((identity, self.properties(link.properties.as_deref(), row)));
            }
        }
        Some(())
    }

    fn node(&mut self, node: &NodePattern, row: &mut Row) -> Option<String> {
        let name = node.variable.as_ref().map(|name| &name.kind.text);
        if let Some(bound) = name.and_then(|name| row.get(name)) {
            return Some(bound["key_"].as_str().unwrap().to_owned());
        }
        let mut key = format!("{:05}", self.entities.len());
        if let Some(labels) = &node.labels {
            key = format!("{}:{key}", only_name(labels)?);
        }
        let mut properties = self.properties(node.properties.as_deref(), row);
        self.entities.push((key.clone(), properties.clone()));
        properties["key_"] = key.clone().into();
        row.extend(name.map(|name| (name.clone(), properties)));
        Some(key)
    }
}
