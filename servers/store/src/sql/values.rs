//! JSON values as SQLite sees them, and back.

use rusqlite::Statement;
use rusqlite::types::{Value as Sql, ValueRef};
use serde_json::Value;

use crate::error::{self, Result};
use crate::json::{self, Kind};

/// As SQLite's own `->>` does it: booleans become 0 and 1, and arrays and objects JSON text.
pub fn from_json(json: &str) -> Result<Sql> {
    Ok(match Kind::of(json) {
        Kind::Null => Sql::Null,
        Kind::Boolean => Sql::Integer((json == "true").into()),
        Kind::String => Sql::Text(json::string(json)?.into_owned()),
        Kind::Array | Kind::Object => Sql::Text(json.to_owned()),
        Kind::Integer | Kind::Float => match json.parse() {
            Ok(integer) => Sql::Integer(integer),
            Err(_) => Sql::Real(json.parse().map_err(error::corrupt)?),
        },
    })
}

/// What a result column needs to get back the JSON type that SQL lacks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Restore {
    Nothing,
    Boolean,
    Json,
}

impl Restore {
    pub fn for_kinds(kinds: &[Kind]) -> Self {
        let only =
            |allowed: &[Kind]| kinds.iter().all(|it| *it == Kind::Null || allowed.contains(it));
        if only(&[Kind::Boolean]) {
            Self::Boolean
        } else if only(&[Kind::Array, Kind::Object]) {
            Self::Json
        } else {
            Self::Nothing
        }
    }

    /// Carries the choice to the result. "BLOB" in a type tells SQLite to convert nothing.
    pub fn declared_type(self) -> &'static str {
        match self {
            Self::Nothing => "BLOB",
            Self::Boolean => "BOOLEAN_BLOB",
            Self::Json => "JSON_BLOB",
        }
    }

    pub fn for_columns(statement: &Statement, sql: &str) -> Vec<Self> {
        // A UNION's column has the declared type of one branch and the values of all.
        let mut words = sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mixes_tables = words.any(|word| word.eq_ignore_ascii_case("union"));
        let restores = statement.columns().map(|column| {
            let declared = column.decl_type().filter(|_| !mixes_tables);
            let mut choices = [Self::Boolean, Self::Json].into_iter();
            choices.find(|it| declared == Some(it.declared_type())).unwrap_or(Self::Nothing)
        });
        restores.collect()
    }

    pub fn to_json(self, cell: ValueRef) -> Value {
        match cell {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) if self == Self::Boolean => (number != 0).into(),
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => json::float(number),
            ValueRef::Text(text) => {
                let restored = (self == Self::Json).then(|| serde_json::from_slice(text).ok());
                restored.flatten().unwrap_or_else(|| String::from_utf8_lossy(text).into())
            }
            ValueRef::Blob(bytes) => {
                bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>().into()
            }
        }
    }
}
