//! The scalar functions.

mod convert;
mod graph;
mod lists;
mod numbers;
mod strings;

use std::ops::RangeInclusive;

use super::operators;
use super::value::Value;
use crate::error::{self, Result};
use crate::storage::View;

type Body = fn(&Call) -> Result<Value>;

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub arguments: RangeInclusive<usize>,
    body: Body,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

const fn function(name: &'static str, arguments: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, arguments, body }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [graph::ALL, lists::ALL, strings::ALL, numbers::ALL, convert::ALL].into_iter().flatten()
}

pub fn named(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name.eq_ignore_ascii_case(name))
}

impl Function {
    /// A null argument makes the result null.
    pub fn call(&self, view: &View, arguments: &[Value]) -> Result<Value> {
        if arguments.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        (self.body)(&Call { name: self.name, view, arguments })
    }
}

/// A function's arguments, whose number has been checked.
struct Call<'a> {
    name: &'static str,
    view: &'a View,
    arguments: &'a [Value],
}

impl Call<'_> {
    fn first(&self) -> &Value {
        &self.arguments[0]
    }

    fn has(&self, position: usize) -> bool {
        position < self.arguments.len()
    }

    fn needs<T>(&self, needed: &str) -> Result<T> {
        Err(self.first().mismatch(self.name, needed))
    }

    fn text(&self, position: usize) -> Result<&str> {
        match &self.arguments[position] {
            Value::String(text) => Ok(text),
            other => Err(other.mismatch(self.name, "a string")),
        }
    }

    fn number(&self, position: usize) -> Result<f64> {
        operators::number(&self.arguments[position], self.name)
    }

    fn integer(&self, position: usize) -> Result<i64> {
        operators::integer(&self.arguments[position], self.name)
    }

    fn length(&self, position: usize) -> Result<usize> {
        usize::try_from(self.integer(position)?).map_err(|_| {
            let message = format!("{} got a negative position or length.", self.name);
            error::query_failed(message, "Positions count from 0.")
        })
    }

    fn items(&self) -> Result<&[Value]> {
        Ok(operators::items(self.first(), self.name)?.unwrap_or_default())
    }
}
