//! The steps that see every row before they give one.

use std::collections::BTreeMap;

use super::{Flow, MORE, Machine, Row, Sink, proceed, read, write};
use crate::cypher::aggregate::Accumulator;
use crate::cypher::compare::{Ordered, first_difference, order};
use crate::cypher::plan::{AggregateCall, Slot, SortKey, Step};
use crate::cypher::value::Value;
use crate::error::Result;

/// Fewer spare rows than this are not worth a sort to be rid of.
const SORT_SLACK: usize = 64;

impl Machine<'_> {
    /// Groups come out in the order of their first rows.
    pub(super) fn group(
        &self,
        before: &[Step],
        keys: &[Slot],
        kept: &[Slot],
        calls: &[(Slot, AggregateCall)],
        row: &mut Row,
        sink: Sink,
    ) -> Flow {
        let start = |row: &Row| {
            let fresh =
                calls.iter().map(|(_, call)| Accumulator::new(call.function, call.distinct));
            (read(kept, row), fresh.collect::<Vec<_>>())
        };
        let mut groups = Vec::new();
        let mut positions = BTreeMap::new();
        self.drain(before, row, |row| {
            let position = *positions.entry(Ordered(read(keys, row))).or_insert_with(|| {
                groups.push(start(row));
                groups.len() - 1
            });
            for ((_, call), accumulator) in calls.iter().zip(&mut groups[position].1) {
                let value = self.eval(&call.arguments[0], row)?;
                let percentile = call.arguments.get(1).map(|it| self.eval(it, row)).transpose()?;
                accumulator.add(value, percentile)?;
            }
            Ok(())
        })?;
        drop(positions);
        if keys.is_empty() && groups.is_empty() {
            groups.push(start(row));
        }
        for (values, accumulators) in groups {
            write(kept, values, row);
            for ((slot, _), accumulator) in calls.iter().zip(accumulators) {
                row[*slot] = accumulator.finish()?;
            }
            proceed!(sink(row));
        }
        MORE
    }

    /// Stable, and holds little more than the rows that are needed.
    pub(super) fn sort(
        &self,
        before: &[Step],
        keys: &[SortKey],
        kept: &[Slot],
        needed: usize,
        row: &mut Row,
        sink: Sink,
    ) -> Flow {
        // Each row is its sort values, then its kept values.
        let compare = |a: &Vec<Value>, b: &Vec<Value>| {
            first_difference(
                keys.iter()
                    .zip(a.iter().zip(b))
                    .map(|(key, (a, b))| if key.descending { order(b, a) } else { order(a, b) }),
            )
        };
        let mut rows: Vec<Vec<Value>> = Vec::new();
        let mut is_trimmed = false;
        self.drain(before, row, |row| {
            let values = keys.iter().map(|key| self.eval(&key.value, row));
            let mut values = values.collect::<Result<Vec<_>>>()?;
            let worst = rows.get(needed.wrapping_sub(1)).filter(|_| is_trimmed);
            if worst.is_some_and(|worst| compare(&values, worst).is_ge()) {
                return Ok(());
            }
            values.reserve_exact(kept.len());
            values.extend(kept.iter().map(|slot| row[*slot].clone()));
            rows.push(values);
            if rows.len() > needed.saturating_mul(2).max(SORT_SLACK) {
                rows.sort_by(compare);
                rows.truncate(needed);
                is_trimmed = true;
            }
            Ok(())
        })?;
        rows.sort_by(compare);
        for values in rows.into_iter().take(needed) {
            write(kept, values.into_iter().skip(keys.len()), row);
            proceed!(sink(row));
        }
        MORE
    }
}
