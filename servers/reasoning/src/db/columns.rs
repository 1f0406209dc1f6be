//! Values on their way into and out of columns.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// A parameter. A `NULL` has a type too, because PostgreSQL asks for one.
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::db::Param::from($value)),*] };
}
pub(crate) use params;

macro_rules! param_from {
    ($($type:ty => |$value:ident| $param:expr,)*) => {$(
        impl From<$type> for Param {
            fn from($value: $type) -> Self {
                $param
            }
        }
    )*};
}

param_from! {
    i64 => |number| Self::Integer(Some(number)),
    Option<i64> => |number| Self::Integer(number),
    bool => |flag| Self::Integer(Some(flag.into())),
    Time => |time| Self::Integer(Some(time.0)),
    &str => |text| Self::Text(Some(text.into())),
    String => |text| Self::Text(Some(text)),
    Option<&str> => |text| Self::Text(text.map(Into::into)),
    Option<String> => |text| Self::Text(text),
    &[String] => |texts| Self::Text(Some(serde_json::Value::from(texts).to_string())),
}

// Stored as milliseconds since 1970, and shown in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize, JsonSchema)]
#[serde(into = "String")]
pub struct Time(pub i64);

impl From<Time> for String {
    fn from(time: Time) -> Self {
        format!("{:.3}", jiff::Timestamp::from_millisecond(time.0).unwrap_or_default())
    }
}

/// Reads a column that holds a JSON array.
pub fn list<'de, D: Deserializer<'de>>(column: D) -> Result<Vec<String>, D::Error> {
    serde_json::from_str(&String::deserialize(column)?).map_err(D::Error::custom)
}

/// Reads a column that holds 0 or 1.
pub fn flag<'de, D: Deserializer<'de>>(column: D) -> Result<bool, D::Error> {
    Ok(i64::deserialize(column)? != 0)
}
