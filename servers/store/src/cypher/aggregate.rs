//! Functions that fold many rows into one value.

use std::collections::BTreeSet;

use super::compare::{Ordered, order};
use super::operators::{Operator, number};
use super::value::Value;
use crate::error::{self, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Sum,
    Average,
    Min,
    Max,
    Collect,
    SampleDeviation,
    PopulationDeviation,
    DiscretePercentile,
    ContinuousPercentile,
}

impl Aggregate {
    pub const ALL: [(&str, Self); 10] = [
        ("count", Self::Count),
        ("sum", Self::Sum),
        ("avg", Self::Average),
        ("min", Self::Min),
        ("max", Self::Max),
        ("collect", Self::Collect),
        ("stDev", Self::SampleDeviation),
        ("stDevP", Self::PopulationDeviation),
        ("percentileDisc", Self::DiscretePercentile),
        ("percentileCont", Self::ContinuousPercentile),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, it)| *it)
    }

    pub fn argument_count(self) -> usize {
        1 + usize::from(matches!(self, Self::DiscretePercentile | Self::ContinuousPercentile))
    }
}

/// One aggregate's progress through one group.
pub struct Accumulator {
    function: Aggregate,
    seen: Option<BTreeSet<Ordered>>,
    count: usize,
    /// The sum, the extreme or the percentile asked for.
    running: Value,
    /// Only for functions that need every value.
    values: Vec<Value>,
}

impl Accumulator {
    pub fn new(function: Aggregate, distinct: bool) -> Self {
        let running = match function {
            Aggregate::Sum => Value::Integer(0),
            Aggregate::Average => Value::float(0.0),
            _ => Value::Null,
        };
        Self { function, seen: distinct.then(BTreeSet::new), count: 0, running, values: Vec::new() }
    }

    pub fn add(&mut self, value: Value, percentile: Option<Value>) -> Result<()> {
        if value.is_null()
            || self.seen.as_mut().is_some_and(|seen| !seen.insert(Ordered(vec![value.clone()])))
        {
            return Ok(());
        }
        self.count += 1;
        if let Some(percentile) = percentile {
            if !(0.0..=1.0).contains(&number(&percentile, "A percentile")?) {
                let hint = "Write 0.9 for the 90th percentile, as the second argument.";
                return Err(error::query_failed("A percentile must lie from 0 to 1.", hint));
            }
            self.running = percentile;
        }
        match self.function {
            Aggregate::Count => {}
            Aggregate::Min | Aggregate::Max => {
                let is_lower = order(&value, &self.running).is_lt();
                if self.count == 1 || is_lower == (self.function == Aggregate::Min) {
                    self.running = value;
                }
            }
            Aggregate::Collect => self.values.push(value),
            Aggregate::Sum | Aggregate::Average => {
                number(&value, "A sum or an average")?;
                self.running = Operator::Add.apply(&self.running, &value)?;
            }
            _ => {
                number(&value, "A deviation or a percentile")?;
                self.values.push(value);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Value> {
        let count = self.count as f64;
        Ok(match self.function {
            Aggregate::Count => Value::count(self.count),
            Aggregate::Sum | Aggregate::Min | Aggregate::Max => self.running,
            Aggregate::Collect => Value::list(self.values)?,
            Aggregate::SampleDeviation => deviation(&self.values, count - 1.0),
            Aggregate::PopulationDeviation => deviation(&self.values, count),
            _ if self.count == 0 => Value::Null,
            Aggregate::Average => Value::float(number(&self.running, "avg")? / count),
            Aggregate::DiscretePercentile => {
                self.values.sort_by(order);
                let rank = (number(&self.running, "A percentile")? * count).ceil() as usize;
                self.values.swap_remove(rank.saturating_sub(1))
            }
            Aggregate::ContinuousPercentile => {
                self.values.sort_by(order);
                let place = number(&self.running, "A percentile")? * (count - 1.0);
                let at = |place: f64| number(&self.values[place as usize], "A percentile");
                let (below, above) = (at(place.floor())?, at(place.ceil())?);
                Value::float(below + (above - below) * place.fract())
            }
        })
    }
}

fn deviation(values: &[Value], divisor: f64) -> Value {
    if values.len() < 2 {
        return Value::float(0.0);
    }
    let numbers = || values.iter().filter_map(Value::as_float);
    let mean = numbers().sum::<f64>() / values.len() as f64;
    Value::float((numbers().map(|it| (it - mean).powi(2)).sum::<f64>() / divisor).sqrt())
}
