//! `list_tables`, `describe_table` and the schema resource: the catalog, as the policy shows it.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Serialize;
use wildmatch::WildMatch;

use crate::catalog::{self, Key, Table};
use crate::error::{self, Result};
use crate::policy::{Policy, Snapshot};
use crate::provider::Session;
use crate::rows::{MAX_VALUE_CHARS, ROW_BUDGET_CHARS, escape, markdown_table, shorten};

#[derive(Serialize, JsonSchema)]
pub struct TableList {
    /// `SQLite`, `PostgreSQL` or `SQL Server`.
    dialect: String,
    tables: Vec<ListedTable>,
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct ListedTable {
    schema: String,
    name: String,
    kind: String,
    /// Null for a view, and where it is not known.
    row_count: Option<u64>,
    /// Whether `row_count` is an estimate.
    estimated: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Description {
    schema: String,
    name: String,
    kind: String,
    columns: Vec<DescribedColumn>,
    primary_key: Vec<String>,
    foreign_keys: Vec<ForeignKey>,
    indexes: Vec<Index>,
    /// Whether some columns or keys were left out for size.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct DescribedColumn {
    name: String,
    r#type: String,
    nullable: bool,
    default: Option<String>,
    masked: bool,
}

#[derive(Serialize, JsonSchema)]
struct ForeignKey {
    columns: Vec<String>,
    referenced_schema: String,
    referenced_table: String,
    referenced_columns: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Index {
    name: String,
    columns: Vec<String>,
    unique: bool,
}

/// Keeps a list within the response limit.
struct Budget {
    left: usize,
    exceeded: bool,
}

impl Budget {
    fn new() -> Self {
        Self { left: ROW_BUDGET_CHARS, exceeded: false }
    }

    fn admits(&mut self, item: &impl Serialize) -> bool {
        let size = serde_json::to_string(item).map_or(0, |json| json.chars().count() + 1);
        self.exceeded |= size > self.left;
        self.left = self.left.saturating_sub(size);
        !self.exceeded
    }
}

async fn allowed(session: &mut Session, policy: &Policy) -> Result<Vec<(Table, Option<u64>)>> {
    let mut tables = catalog::tables(session).await?;
    tables.retain(|(table, _)| policy.allows(&table.schema, &table.name));
    Ok(tables)
}

/// The table that a tool's argument names.
pub async fn find(session: &mut Session, policy: &Policy, argument: &str) -> Result<Table> {
    let tables: Vec<Table> = allowed(session, policy).await?.into_iter().map(|it| it.0).collect();
    catalog::resolve(argument, &tables, session.dialect()).cloned()
}

pub async fn list(session: &mut Session, policy: &Policy, pattern: &str) -> Result<TableList> {
    let glob = WildMatch::new(&pattern.to_lowercase());
    let mut budget = Budget::new();
    let mut tables = Vec::new();
    for (table, estimate) in allowed(session, policy).await? {
        if ![&table.name, &table.qualified_name()].iter().any(|it| glob.matches(&it.to_lowercase()))
        {
            continue;
        }
        let count = session.count(&table, estimate).await?;
        let Table { schema, name, kind, .. } = table;
        let estimated = count.rows.is_some() && !count.exact;
        let listed = ListedTable { schema, name, kind, row_count: count.rows, estimated };
        if !budget.admits(&listed) {
            break;
        }
        tables.push(listed);
    }
    Ok(TableList { dialect: session.dialect().to_string(), tables, truncated: budget.exceeded })
}

impl TableList {
    pub fn to_markdown(&self) -> String {
        let rows = self.tables.iter().map(|table| {
            let rows = match table.row_count {
                Some(count) if table.estimated => format!("~{count} (estimate)"),
                Some(count) => count.to_string(),
                None => String::new(),
            };
            [table.schema.clone(), table.name.clone(), table.kind.clone(), rows]
        });
        let table = markdown_table(&["schema", "name", "kind", "rows"], rows);
        let advice = "\nThe list is truncated. Narrow it with `pattern`, such as `sales.*`.\n";
        let advice = if self.truncated { advice } else { "" };
        format!(
            "Dialect: {}. Tables and views: {}.\n\n{table}{advice}",
            self.dialect,
            self.tables.len()
        )
    }
}

pub async fn describe(session: &mut Session, policy: &Policy, table: Table) -> Result<Description> {
    let snapshot = Snapshot::of_table(session, &table).await?;
    let relation = snapshot.relations.iter().find(|relation| relation.table == table);
    let relation = relation
        .ok_or_else(|| error::database(format!("`{}` has no readable columns", table.name)))?;
    let (mut primary_key, mut foreign_keys, mut indexes) = (Vec::new(), Vec::new(), Vec::new());
    for Key { kind, name, columns, target_schema, target_table, target_columns } in
        catalog::keys(session, &table).await?
    {
        match kind.as_str() {
            "primary" => primary_key = columns,
            "foreign" if !policy.allows(&target_schema, &target_table) => {}
            "foreign" => foreign_keys.push(ForeignKey {
                columns,
                referenced_schema: target_schema,
                referenced_table: target_table,
                referenced_columns: target_columns,
            }),
            _ => indexes.push(Index { name, columns, unique: kind == "unique" }),
        }
    }
    let masked = snapshot.masked_columns(policy, relation);
    let columns = relation.columns.iter().zip(masked).map(|(column, masked)| DescribedColumn {
        name: column.name.clone(),
        r#type: column.data_type.clone(),
        nullable: column.nullable,
        // The default is the value of many rows.
        default: column.default.as_ref().filter(|_| !masked).map(|it| shorten(it, MAX_VALUE_CHARS)),
        masked,
    });
    let mut budget = Budget::new();
    foreign_keys.retain(|key| budget.admits(key));
    indexes.retain(|index| budget.admits(index));
    let columns = columns.take_while(|column| budget.admits(column)).collect();
    let (Table { schema, name, kind, .. }, truncated) = (table, budget.exceeded);
    Ok(Description { schema, name, kind, columns, primary_key, foreign_keys, indexes, truncated })
}

impl Description {
    pub fn to_markdown(&self) -> String {
        let rows = self.columns.iter().map(|column| {
            let masked = if column.masked { " (masked)" } else { "" };
            [
                column.name.clone(),
                format!("{}{masked}", column.r#type),
                if column.nullable { "yes" } else { "no" }.to_owned(),
                column.default.clone().unwrap_or_default(),
            ]
        });
        let table = markdown_table(&["column", "type", "nullable", "default"], rows);
        let mut facts = Vec::new();
        if !self.primary_key.is_empty() {
            facts.push(format!("Primary key: {}", self.primary_key.join(", ")));
        }
        facts.extend(self.foreign_keys.iter().map(|key| {
            let schema = Some(&key.referenced_schema).filter(|schema| **schema != self.schema);
            let schema = schema.map(|schema| format!("{schema}.")).unwrap_or_default();
            let (from, to) = (key.columns.join(", "), key.referenced_columns.join(", "));
            format!("Foreign key: {from} references {schema}{} ({to})", key.referenced_table)
        }));
        facts.extend(self.indexes.iter().map(|index| {
            let kind = if index.unique { "Unique index" } else { "Index" };
            format!("{kind}: {} ({})", index.name, index.columns.join(", "))
        }));
        if self.truncated {
            facts.push("Truncated: query the database's catalog for the rest.".into());
        }
        let facts: String = facts.iter().map(|fact| format!("\n- {}", escape(fact))).collect();
        let title = escape(&format!("{}.{}", self.schema, self.name));
        format!("## {title} ({})\n\n{table}{facts}", self.kind).trim_end().to_owned()
    }
}

/// Every table's description, for as many as fit.
pub async fn document(session: &mut Session, policy: &Policy) -> Result<String> {
    let mut document = format!("# {} schema\n", session.dialect());
    let tables = allowed(session, policy).await?;
    let total = tables.len();
    for (shown, (table, _)) in tables.into_iter().enumerate() {
        let name = escape(&table.qualified_name());
        let section = match describe(session, policy, table).await {
            Ok(description) => description.to_markdown(),
            Err(error) if error.code == "database_error" => {
                format!("## {name}\n\n{}", escape(&error.message))
            }
            Err(error) => return Err(error),
        };
        if document.chars().count() + section.chars().count() > ROW_BUDGET_CHARS {
            let rest = total - shown;
            let _ = writeln!(document, "\n{rest} more are left out; use list_tables for those.");
            break;
        }
        let _ = writeln!(document, "\n{section}");
    }
    Ok(document)
}
