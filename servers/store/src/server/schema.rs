//! The schema that the data really has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::writes::IndexName;
use crate::error::Result;
use crate::limits::{REPLY_BYTES, SCHEMA_ENTRIES};
use crate::sql;
use crate::storage::{self, View, fold};

#[derive(Default, Deserialize, JsonSchema)]
pub struct GetSchema {
    /// Show only this label, with its edge types and indexes.
    pub label: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Schema {
    pub labels: Vec<Label>,
    edge_types: Vec<EdgeType>,
    indexes: Vec<IndexName>,
    /// Whether something was left out for its size.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Label {
    pub name: String,
    pub count: u64,
    /// Only if it is not the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    sql_table: Option<String>,
    pub properties: Vec<Property>,
}

#[derive(Serialize, JsonSchema)]
struct EdgeType {
    name: String,
    count: u64,
    /// The labels that it joins.
    ends: Vec<Ends>,
    properties: Vec<Property>,
}

#[derive(Serialize, JsonSchema)]
struct Ends {
    from: String,
    to: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Property {
    pub name: String,
    /// Of string, integer, float, boolean, array, object and null.
    types: Vec<&'static str>,
    /// How many have it.
    count: u64,
    /// Only if it is not the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql_column: Option<String>,
}

/// Keeps the schema within one reply.
struct Room {
    bytes: usize,
    truncated: bool,
}

impl Room {
    /// About what an entry takes beside its names.
    const ENTRY_BYTES: usize = 100;

    fn fit<T>(&mut self, mut items: Vec<T>, size: impl Fn(&T) -> usize) -> Vec<T> {
        let fitting = items.iter().take(SCHEMA_ENTRIES).map_while(|item| {
            self.bytes = self.bytes.checked_sub(2 * size(item) + Self::ENTRY_BYTES)?;
            Some(())
        });
        let kept = fitting.count();
        self.truncated |= kept < items.len();
        items.truncate(kept);
        items
    }

    fn properties(&mut self, found: Vec<storage::Property>, columns: &[String]) -> Vec<Property> {
        let found = self.fit(found, |property| property.name.len()).into_iter().enumerate();
        let shown = found.map(|(position, property)| Property {
            types: property.kinds.iter().map(|kind| kind.name()).collect(),
            count: property.count,
            sql_column: columns.get(position).filter(|it| **it != property.name).cloned(),
            name: property.name,
        });
        shown.collect()
    }
}

pub fn get_schema(view: &View, request: GetSchema) -> Result<Schema> {
    let only = request.label.filter(|label| !label.is_empty()).map(|label| fold(&label));
    let is_wanted = |label: &str| only.as_ref().is_none_or(|only| only == label);
    let mut room = Room { bytes: REPLY_BYTES, truncated: false };
    // One more than is shown tells that there are more.
    let most = SCHEMA_ENTRIES + 1;

    let mut indexes = view.indexes()?;
    indexes.retain(|index| is_wanted(&index.label));
    let indexes = room.fit(indexes, |index| index.label.len() + index.property.len());
    let mut labels = match &only {
        Some(name) => vec![storage::Label { name: name.clone(), count: view.label_count(name)? }],
        None => view.labels(most)?,
    };
    labels.retain(|label| label.count > 0);
    let labels = room.fit(labels, |label| label.name.len());
    let mut edge_types = view.edge_types(most)?;
    edge_types.retain(|kind| kind.ends.iter().any(|(from, to)| is_wanted(from) || is_wanted(to)));
    let edge_types = room.fit(edge_types, |kind| kind.name.len());

    let labels = labels.into_iter().map(|storage::Label { name, count }| {
        let properties = view.properties(&name, most)?;
        let columns = sql::column_names(&properties);
        let sql_table = Some(sql::table_name(&name)).filter(|table| *table != name);
        Ok(Label { properties: room.properties(properties, &columns), name, count, sql_table })
    });
    let labels = labels.collect::<Result<_>>()?;
    let edge_types = edge_types.into_iter().map(|storage::EdgeType { name, count, ends }| {
        let ends = room.fit(ends, |(from, to)| from.len() + to.len());
        let ends = ends.into_iter().map(|(from, to)| Ends { from, to }).collect();
        let properties = room.properties(view.edge_properties(&name, most)?, &[]);
        Ok(EdgeType { name, count, ends, properties })
    });
    let edge_types = edge_types.collect::<Result<_>>()?;
    let indexes =
        indexes.into_iter().map(|it| IndexName { label: it.label, property: it.property });
    Ok(Schema { labels, edge_types, indexes: indexes.collect(), truncated: room.truncated })
}
