//! Queries written for the data that is present.

use serde::Serialize;
use serde_json::{Value, json};

use super::schema::{self, GetSchema, Label};
use crate::error::Result;
use crate::json;
use crate::limits::NAME_BYTES;
use crate::query::Language::{self, Cypher, Sql};
use crate::sql;
use crate::storage::{Edge, View};

/// The fields after the description are arguments for the `query` tool.
#[derive(Serialize)]
pub struct Example {
    description: &'static str,
    language: Language,
    query: String,
    parameters: Value,
}

/// A label, type or property as Cypher must spell it. Reserved words are safe in all three places.
pub fn cypher_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('\\', "\\\\").replace('`', "``"))
    }
}

pub fn sql_table(label: &str) -> String {
    sql::quote(&sql::table_name(label))
}

#[derive(Default)]
struct Examples(Vec<Example>);

impl Examples {
    fn add(&mut self, description: &'static str, parameters: &Value, cypher: String, sql: String) {
        for (language, query) in [(Cypher, cypher), (Sql, sql)] {
            self.0.push(Example { description, language, query, parameters: parameters.clone() });
        }
    }

    fn add_label(&mut self, view: &View, label: &Label) -> Result<()> {
        let (name, table) = (cypher_name(&label.name), sql_table(&label.name));
        self.add(
            "Some entities of the commonest label",
            &json!({}),
            format!("MATCH (n:{name}) RETURN n LIMIT 5"),
            format!("SELECT * FROM {table} LIMIT 5"),
        );
        let Some(sample) = view.labelled(&label.name, None, None)?.next().transpose()? else {
            return Ok(());
        };
        self.add(
            "One entity, by its key",
            &json!({"key": sample.key}),
            format!("MATCH (n:{name}) WHERE id(n) = $key RETURN properties(n) AS value"),
            format!("SELECT _value AS value FROM {table} WHERE key = $key"),
        );
        let is_quotable = |text: &str| text.len() < NAME_BYTES && !text.contains('\0');
        for property in label.properties.iter().filter(|it| is_quotable(&it.name)) {
            let value = json::property(&sample.json, &property.name)?;
            let Some(value) = value.filter(|it| is_quotable(it) && *it != "null") else { continue };
            let column = sql::quote(property.sql_column.as_ref().unwrap_or(&property.name));
            let property = cypher_name(&property.name);
            self.add(
                "Filter by a property; create_index makes this fast",
                &json!({"value": json::parse::<Value>(value)?}),
                format!("MATCH (n:{name}) WHERE n.{property} = $value RETURN id(n) AS key LIMIT 5"),
                format!("SELECT key FROM {table} WHERE {column} = $value LIMIT 5"),
            );
            self.add(
                "Group and count",
                &json!({}),
                format!(
                    "MATCH (n:{name}) RETURN n.{property} AS value, count(*) AS total \
                     ORDER BY total DESC LIMIT 5"
                ),
                format!(
                    "SELECT {column} AS value, count(*) AS total FROM {table} \
                     GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
                ),
            );
            break;
        }
        Ok(())
    }

    fn add_edge(&mut self, edge: &Edge) {
        let kind = cypher_name(&edge.kind);
        let parameters = json!({"key": edge.from, "type": edge.kind});
        self.add(
            "Follow an entity's edges",
            &parameters,
            format!(
                "MATCH (a)-[r:{kind}]->(b) WHERE id(a) = $key \
                 RETURN id(b) AS key, properties(r) AS properties LIMIT 5"
            ),
            "SELECT to_key AS key, properties FROM edges \
             WHERE from_key = $key AND type = $type LIMIT 5"
                .to_owned(),
        );
        self.add(
            "Reach up to three edges away",
            &parameters,
            format!(
                "MATCH (a)-[:{kind}*1..3]->(b) WHERE id(a) = $key \
                 RETURN DISTINCT id(b) AS key LIMIT 5"
            ),
            "WITH RECURSIVE walk(key, hops) AS (SELECT $key, 0 UNION SELECT to_key, hops + 1 \
             FROM walk JOIN edges ON from_key = key AND type = $type WHERE hops < 3) \
             SELECT DISTINCT key FROM walk WHERE hops > 0 LIMIT 5"
                .to_owned(),
        );
    }
}

pub fn all(view: &View) -> Result<Vec<Example>> {
    let schema = schema::get_schema(view, GetSchema::default())?;
    let mut examples = Examples::default();
    match schema.labels.iter().max_by_key(|label| label.count) {
        Some(label) => examples.add_label(view, label)?,
        None => examples.add(
            "Count what is stored, which is nothing yet",
            &json!({}),
            "MATCH (n) RETURN count(n) AS entities".to_owned(),
            "SELECT count(*) AS edges FROM edges".to_owned(),
        ),
    }
    if let Some(edge) = view.all_edges().next().transpose()? {
        examples.add_edge(&edge);
    }
    Ok(examples.0)
}
