//! Evaluates an expression against a row.

use std::ops::ControlFlow::Break;

use regex::RegexBuilder;

use super::{Machine, Row};
use crate::cypher::operators::{self, truth};
use crate::cypher::plan::{Each, Expr, Fold, Labels, Step, Yield};
use crate::cypher::value::{Text, Value};
use crate::error::{self, Result, excerpt};
use crate::limits::MIB;
use crate::storage::has_label;

const REMEMBERED_PATTERNS: usize = 16;

impl Machine<'_> {
    pub(super) fn holds(&self, test: &Expr, row: &mut Row) -> Result<bool> {
        Ok(truth(&self.eval(test, row)?, "A condition")? == Some(true))
    }

    pub fn eval(&self, expr: &Expr, row: &mut Row) -> Result<Value> {
        self.budget.step()?;
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Slot(slot) => Ok(row[*slot].clone()),
            Expr::Property(subject, name) => self.eval(subject, row)?.property(name),
            Expr::List(items) => Value::list(self.eval_all(items, row)?),
            Expr::Map(entries) => self.map(Vec::new(), entries, row),
            Expr::Projection { subject, all, entries } => match self.eval(subject, row)? {
                Value::Null => Ok(Value::Null),
                subject if *all => self.map(subject.properties("`.*`")?, entries, row),
                _ => self.map(Vec::new(), entries, row),
            },
            Expr::Not(test) => {
                Ok(Value::truth(truth(&self.eval(test, row)?, "NOT")?.map(|it| !it)))
            }
            Expr::Negate(number) => operators::negate(&self.eval(number, row)?),
            Expr::IsNull(value) => Ok(Value::Boolean(self.eval(value, row)?.is_null())),
            Expr::HasLabel(subject, labels) => test_labels(&self.eval(subject, row)?, labels),
            Expr::And(tests) => self.connect("AND", false, tests, row),
            Expr::Or(tests) => self.connect("OR", true, tests, row),
            Expr::Binary(operator, sides) => {
                operator.apply(&self.eval(&sides[0], row)?, &self.eval(&sides[1], row)?)
            }
            Expr::Matches(sides) => {
                match (self.eval(&sides[0], row)?, self.eval(&sides[1], row)?) {
                    (Value::String(text), Value::String(pattern)) => self.matches(&text, pattern),
                    _ => Ok(Value::Null),
                }
            }
            Expr::Slice(parts) => {
                let parts = self.eval_all(&parts[..], row)?;
                operators::slice(&parts[0], &parts[1], &parts[2])
            }
            Expr::Call(function, arguments) => {
                function.call(self.view, &self.eval_all(arguments, row)?)
            }
            Expr::Coalesce(choices) => {
                let mut values = choices.iter().map(|choice| self.eval(choice, row));
                values.find(|it| !matches!(it, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Expr::Case { branches, otherwise } => {
                for (test, value) in branches {
                    if self.holds(test, row)? {
                        return self.eval(value, row);
                    }
                }
                self.eval(otherwise, row)
            }
            Expr::Let(slot, parts) => {
                row[*slot] = self.eval(&parts[0], row)?;
                self.eval(&parts[1], row)
            }
            Expr::Each(each) => self.each(each, row),
            Expr::Subquery(steps, wanted) => self.subquery(steps, wanted, row),
        }
    }

    fn eval_all(&self, exprs: &[Expr], row: &mut Row) -> Result<Vec<Value>> {
        exprs.iter().map(|expr| self.eval(expr, row)).collect()
    }

    fn map(
        &self,
        mut map: Vec<(Text, Value)>,
        entries: &[(Text, Expr)],
        row: &mut Row,
    ) -> Result<Value> {
        for (name, value) in entries {
            let value = self.eval(value, row)?;
            match map.iter_mut().find(|(taken, _)| taken == name) {
                Some(entry) => entry.1 = value,
                None => map.push((name.clone(), value)),
            }
        }
        Value::map(map)
    }

    /// AND or OR, which one `decisive` side settles.
    fn connect(
        &self,
        name: &str,
        decisive: bool,
        tests: &[Expr; 2],
        row: &mut Row,
    ) -> Result<Value> {
        let mut outcome = Value::Boolean(!decisive);
        for test in tests {
            match truth(&self.eval(test, row)?, name)? {
                Some(truth) if truth == decisive => return Ok(Value::Boolean(decisive)),
                Some(_) => {}
                None => outcome = Value::Null,
            }
        }
        Ok(outcome)
    }

    fn matches(&self, text: &str, pattern: Text) -> Result<Value> {
        let mut patterns = self.patterns.borrow_mut();
        if !patterns.contains_key(&pattern) {
            let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(4 * MIB).build();
            // Alone first, or a stray bracket could pair with those of the anchors.
            let whole = build(&pattern).and_then(|_| build(&format!(r"\A(?:{pattern})\z")));
            let whole = whole.map_err(|cause| {
                let cause = excerpt(cause.to_string().lines().last().unwrap_or_default());
                let message =
                    format!("The pattern `{}` is not usable ({cause}).", excerpt(&pattern));
                error::query_failed(message, "Look-around and backreferences are not supported.")
            })?;
            if patterns.len() == REMEMBERED_PATTERNS {
                patterns.clear();
            }
            patterns.insert(pattern.clone(), whole);
        }
        self.budget.check_time()?;
        Ok(Value::Boolean(patterns[&pattern].is_match(text)))
    }

    fn each(&self, each: &Each, row: &mut Row) -> Result<Value> {
        let list = self.eval(&each.list, row)?;
        let Some(items) = operators::items(&list, "IN")? else { return Ok(Value::Null) };
        if let Fold::Reduce(total, initial) = &each.fold {
            row[*total] = self.eval(initial, row)?;
        }
        let mut collected = Vec::new();
        let (mut passed, mut failed) = (0, 0);
        for item in items {
            row[each.item] = item.clone();
            match &each.fold {
                Fold::Collect(Some(filter)) if !self.holds(filter, row)? => {}
                Fold::Collect(_) => collected.push(self.eval(&each.body, row)?),
                Fold::Reduce(total, _) => row[*total] = self.eval(&each.body, row)?,
                _ => match truth(&self.eval(&each.body, row)?, "A condition")? {
                    Some(true) => passed += 1,
                    Some(false) => failed += 1,
                    None => {}
                },
            }
        }
        // An item whose test is null leaves the answer open, unless the others settle it.
        let answer = |truth, is_settled| {
            Value::truth((is_settled || passed + failed == items.len()).then_some(truth))
        };
        Ok(match &each.fold {
            Fold::Collect(_) => Value::list(collected)?,
            Fold::Reduce(total, _) => row[*total].clone(),
            Fold::All => answer(failed == 0, failed > 0),
            Fold::Any => answer(passed > 0, passed > 0),
            Fold::None => answer(passed == 0, passed > 0),
            Fold::Single => answer(passed == 1, passed > 1),
        })
    }

    fn subquery(&self, steps: &[Step], wanted: &Yield, row: &mut Row) -> Result<Value> {
        match wanted {
            Yield::Exists => {
                Ok(Value::Boolean(self.run(steps, row, &mut |_| Ok(Break(())))?.is_break()))
            }
            Yield::Count => {
                let mut count = 0;
                self.drain(steps, row, |_| {
                    count += 1;
                    Ok(())
                })?;
                Ok(Value::count(count))
            }
            Yield::Collect(value) => {
                let mut values = Vec::new();
                self.drain(steps, row, |row| self.eval(value, row).map(|it| values.push(it)))?;
                Value::list(values)
            }
        }
    }
}

fn test_labels(subject: &Value, labels: &Labels) -> Result<Value> {
    fn passes(labels: &Labels, is: &dyn Fn(&str, &str) -> bool) -> bool {
        match labels {
            Labels::Name { written, folded } => is(written, folded),
            Labels::Not(inner) => !passes(inner, is),
            Labels::All(parts) => parts.iter().all(|part| passes(part, is)),
            Labels::Any(parts) => parts.iter().any(|part| passes(part, is)),
        }
    }
    Ok(Value::truth(match subject {
        Value::Null => None,
        Value::Node(node) => Some(passes(labels, &|_, folded| has_label(&node.key, folded))),
        Value::Edge(edge) => Some(passes(labels, &|written, _| edge.kind == written)),
        other => return Err(other.mismatch("A label", "a node or a relationship")),
    }))
}
