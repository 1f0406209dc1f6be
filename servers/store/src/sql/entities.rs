//! The table of one label.

use std::collections::HashSet;
use std::ffi::c_int;
use std::sync::Arc;

use rusqlite::types::{Value, ValueRef};
use rusqlite::vtab::IndexInfo;

use super::edges;
use super::pushdown::{self, Plan, Test};
use super::values::{self, Restore};
use crate::error::Result;
use crate::json::{self, Kind};
use crate::os::vtab::Table;
use crate::query::unique_name;
use crate::storage::{Entity, Found, Property, Span, Term, View, has_label};

const FIXED_COLUMNS: [&str; 3] = ["key", "_value", "_version"];
const KEY: usize = 0;
const VALUE: usize = 1;
const VERSION: usize = 2;
/// SQLite allows 2,000 columns.
const MOST_PROPERTIES: usize = 2000 - FIXED_COLUMNS.len();

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Tables that SQLite has without being told, beside those named `sqlite_…` and `pragma_…`.
const BUILT_IN_TABLES: [&str; 7] =
    ["dbstat", "fts3tokenize", "fts4aux", "json_each", "json_tree", "jsonb_each", "jsonb_tree"];

/// No label holds a colon, so one sets a label apart from another table of its name.
pub fn table_name(label: &str) -> String {
    let is_taken = label == edges::TABLE
        || BUILT_IN_TABLES.contains(&label)
        || ["sqlite_", "pragma_"].iter().any(|prefix| label.starts_with(prefix));
    if is_taken { format!("{label}:") } else { label.to_owned() }
}

/// The column of each property. SQL ignores case, so of names that clash, the one in lower case
/// keeps its name and the others are numbered.
pub fn column_names(properties: &[Property]) -> Vec<String> {
    let mut taken: HashSet<String> = FIXED_COLUMNS.map(str::to_owned).into();
    let mut names = vec![String::new(); properties.len()];
    for (name, property) in names.iter_mut().zip(properties).rev() {
        let wanted = property.name.replace('\0', " ");
        *name = unique_name(&wanted, |name| taken.insert(name.to_ascii_lowercase()));
    }
    names
}

struct Column {
    name: String,
    property: String,
    restore: Restore,
    has_text: bool,
}

pub struct Entities {
    view: Arc<View>,
    label: String,
    count: f64,
    /// The columns after the fixed ones.
    columns: Vec<Column>,
    /// The numbers of the columns that have an index.
    indexed: Vec<usize>,
}

impl Entities {
    /// `None` if no entity has this folded label.
    pub fn new(
        view: Arc<View>,
        label: &str,
        sql: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let count = view.label_count(label)?;
        if count == 0 {
            return Ok(None);
        }
        let properties = view.properties(label, usize::MAX)?;
        let named = column_names(&properties).into_iter().zip(properties);
        let mut columns: Vec<_> = named
            .map(|(name, Property { name: property, kinds, .. })| Column {
                name,
                property,
                restore: Restore::for_kinds(&kinds),
                has_text: kinds.contains(&Kind::String),
            })
            .collect();
        if columns.len() > MOST_PROPERTIES {
            let sql = sql.to_ascii_lowercase();
            columns.sort_by_cached_key(|column| !sql.contains(&column.name.to_ascii_lowercase()));
            columns.truncate(MOST_PROPERTIES);
            warnings.push(format!(
                "`{label}` has more than {MOST_PROPERTIES} properties, so `*` leaves some out. \
                 The column `_value` has them all."
            ));
        }
        let indexes = view.indexes()?;
        let indexed = indexes.iter().filter(|index| index.label == label).filter_map(|index| {
            let position = columns.iter().position(|column| column.property == index.property)?;
            Some(FIXED_COLUMNS.len() + position)
        });
        let (label, indexed) = (label.to_owned(), indexed.collect());
        Ok(Some(Self { view, label, count: count as f64, columns, indexed }))
    }

    fn column(&self, number: usize) -> &Column {
        &self.columns[number - FIXED_COLUMNS.len()]
    }

    /// The best way to read the table by one column. The route is the column's number.
    fn plan_by(&self, request: &IndexInfo, column: usize) -> Plan {
        let find = |test| pushdown::find(request, &[column], test);
        let constraints = match find(Test::Equal) {
            Some(equal) => [Some(equal), None, None],
            None => [None, find(Test::Above), find(Test::Below)],
        };
        let (rows, how) = match constraints {
            [Some(_), ..] if column == KEY => (1.0, "lookup"),
            [Some(_), ..] => (self.count.sqrt().min(20.0), "lookup"),
            [_, Some(_), Some(_)] => (self.count / 64.0, "range"),
            [_, None, None] => (self.count, "scan"),
            _ => (self.count / 4.0, "range"),
        };
        let (cost, description) = match (column, how) {
            (KEY, "scan") => (rows + 10.0, "full scan".to_owned()),
            (KEY, _) => (rows, format!("key {how}")),
            (_, "scan") => (f64::MAX, String::new()),
            // Each entry of an index costs a separate read.
            _ => (
                rows * 2.0,
                format!("index {how} on {}({})", self.label, self.column(column).property),
            ),
        };
        Plan { route: column, constraints, rows, cost, description }
    }

    fn by_key(&self, [equal, first, last]: [Option<&str>; 3]) -> Result<Found<'_, Entity>> {
        let Some(key) = equal else { return self.view.labelled(&self.label, first, last) };
        let entity = self.view.entity(key)?.filter(|_| has_label(key, &self.label));
        Ok(Box::new(entity.map(Ok).into_iter()))
    }
}

fn term(argument: Option<ValueRef>) -> Option<Term> {
    match argument? {
        ValueRef::Integer(number) => Some(Term::number(number as f64)),
        ValueRef::Real(number) => Some(Term::number(number)),
        other => pushdown::text(Some(other)).map(|text| Term::text(text.as_bytes())),
    }
}

fn spans(lower: Option<ValueRef>, upper: Option<ValueRef>, has_text: bool) -> Vec<Span> {
    let mut span = Span::all();
    if let Some(lower) = term(lower) {
        span = span.at_least(&lower);
    }
    if let Some(upper) = term(upper) {
        span = span.at_most(&upper);
    }
    let mut spans = vec![span];
    if has_text && matches!(upper, Some(ValueRef::Integer(_) | ValueRef::Real(_))) {
        // Beside a CAST to a number, SQLite reads text such as ' 5' or '-5' as a number.
        spans.push(Span::all().at_least(&Term::text(b"\t")).at_most(&Term::text(b":")));
    }
    spans
}

impl Table for Entities {
    type Row = Entity;

    fn declaration(&self) -> String {
        let json = Restore::Json.declared_type();
        let mut sql = format!(
            "CREATE TABLE x(key TEXT PRIMARY KEY, _value {json} HIDDEN, _version BLOB HIDDEN"
        );
        for column in &self.columns {
            sql += &format!(", {} {}", quote(&column.name), column.restore.declared_type());
        }
        sql + ") WITHOUT ROWID"
    }

    fn plan(&self, request: &mut IndexInfo) -> rusqlite::Result<()> {
        let indexed = self.indexed.iter().map(|column| self.plan_by(request, *column));
        let cheaper = |best: Plan, other: Plan| if other.cost < best.cost { other } else { best };
        indexed.fold(self.plan_by(request, KEY), cheaper).submit(request)
    }

    fn rows(&self, plan: c_int, arguments: &[ValueRef]) -> Result<Found<'_, Entity>> {
        if arguments.contains(&ValueRef::Null) {
            return Ok(Box::new(std::iter::empty()));
        }
        match Plan::receive(plan, arguments) {
            (KEY, arguments) => self.by_key(arguments.map(pushdown::text)),
            (column, [equal, lower, upper]) => {
                let Column { property, has_text, .. } = self.column(column);
                let spans = spans(equal.or(lower), equal.or(upper), *has_text);
                Ok(self.view.indexed(&self.label, property, spans))
            }
        }
    }

    fn cell(&self, entity: &Entity, column: usize) -> Result<Value> {
        match column {
            KEY => Ok(Value::Text(entity.key.clone())),
            VALUE => Ok(Value::Text(entity.json.clone())),
            VERSION => values::from_json(&entity.version.to_string()),
            _ => json::property(&entity.json, &self.column(column).property)?
                .map_or(Ok(Value::Null), values::from_json),
        }
    }
}
