//! Calls of functions.

use std::ops::RangeInclusive;

use open_cypher::ast::visit::{self, Visitor};
use open_cypher::ast::{self, ExprKind, FunctionInvocation, SetQuantifier};

use super::expr::unwrap_brackets;
use super::{Compiler, Holds, RANDOM, Within};
use crate::cypher::aggregate::Aggregate;
use crate::cypher::functions;
use crate::cypher::operators::Operator;
use crate::cypher::plan::{AggregateCall, Expr, Yield};
use crate::cypher::value::Value;
use crate::error::{self, Error, Result, excerpt};

const TEMPORAL: [&str; 7] =
    ["date", "time", "datetime", "localtime", "localdatetime", "duration", "timestamp"];

fn name_of(call: &FunctionInvocation) -> String {
    call.name.parts.iter().map(|part| &*part.kind.text).collect::<Vec<_>>().join(".")
}

pub fn is_distinct(quantifier: Option<&ast::Node<SetQuantifier>>) -> bool {
    quantifier.is_some_and(|quantifier| quantifier.kind == SetQuantifier::Distinct)
}

/// Whether an expression aggregates, outside any subquery.
pub fn aggregates(expr: &ast::Expr) -> bool {
    struct Search(bool);

    impl<'a> Visitor<'a> for Search {
        fn visit_query(&mut self, _: &'a ast::Query) {}

        fn visit_expr(&mut self, expr: &'a ast::Expr) {
            if let ExprKind::Function(call) = &expr.kind {
                self.0 |= Aggregate::named(&name_of(call)).is_some();
            }
            visit::walk_expr(self, expr);
        }
    }

    let mut search = Search(false);
    search.visit_expr(expr);
    search.0
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, call: &FunctionInvocation) -> Result<Expr> {
        let name = name_of(call);
        if let Some(function) = Aggregate::named(&name) {
            return self.aggregate(&name, function, call);
        }
        if call.quantifier.is_some() {
            let message = format!("{}() does not aggregate, so takes no DISTINCT.", excerpt(&name));
            return Err(error::invalid_query(message, "Write RETURN DISTINCT, or WITH DISTINCT."));
        }
        let only =
            call.arguments.first().filter(|_| call.arguments.len() == 1).map(unwrap_brackets);
        match (name.to_lowercase().as_str(), only.map(|argument| &argument.kind)) {
            ("exists", Some(ExprKind::Pattern(pattern))) => {
                self.pattern_test(pattern, Yield::Exists)
            }
            ("size", Some(ExprKind::Pattern(pattern))) => self.pattern_test(pattern, Yield::Count),
            ("exists", _) => {
                let value = self.arguments(&name, call, 1..=1)?.remove(0);
                Ok(Expr::Not(Box::new(Expr::IsNull(Box::new(value)))))
            }
            ("coalesce", _) => self.arguments(&name, call, 1..=usize::MAX).map(Expr::Coalesce),
            ("nullif", _) => {
                let mut values = self.arguments(&name, call, 2..=2)?;
                let (slot, unwanted) = (self.slot(Holds::Unknown), values.remove(1));
                let is_unwanted = Expr::binary(Operator::Equal, Expr::Slot(slot), unwanted);
                let branches = vec![(is_unwanted, Expr::Constant(Value::Null))];
                let case = Expr::Case { branches, otherwise: Box::new(Expr::Slot(slot)) };
                Ok(Expr::Let(slot, Box::new([values.remove(0), case])))
            }
            _ => {
                let function = functions::named(&name).ok_or_else(|| unknown_function(&name))?;
                if function.name == "rand" {
                    self.mention(RANDOM);
                }
                Ok(Expr::Call(function, self.arguments(&name, call, function.arguments.clone())?))
            }
        }
    }

    fn arguments(
        &mut self,
        name: &str,
        call: &FunctionInvocation,
        allowed: RangeInclusive<usize>,
    ) -> Result<Vec<Expr>> {
        let given = call.arguments.len();
        if !allowed.contains(&given) {
            let hint = match allowed.into_inner() {
                (fewest, most) if fewest == most => format!("Give it {fewest}."),
                (fewest, usize::MAX) => format!("Give it at least {fewest}."),
                (fewest, most) => format!("Give it {fewest} or {most}."),
            };
            let message = format!("{name}() has the wrong number of arguments: {given}.");
            return Err(error::invalid_query(message, hint));
        }
        self.exprs(&call.arguments)
    }

    fn aggregate(
        &mut self,
        name: &str,
        function: Aggregate,
        call: &FunctionInvocation,
    ) -> Result<Expr> {
        let mark = self.uses.len();
        let arguments = match &call.arguments[..] {
            [ast::Node { kind: ExprKind::Wildcard, .. }] => {
                vec![Expr::Constant(Value::Boolean(true))]
            }
            _ => self.without_aggregates(|this| {
                this.arguments(name, call, function.argument_count()..=function.argument_count())
            })?,
        };
        if self.slots_used_since(mark).contains(&RANDOM) {
            let message = format!("rand() cannot be an argument of {name}().");
            return Err(error::invalid_query(message, "Name the random value with WITH first."));
        }
        self.mark_uses(mark, Within::Aggregate);
        let distinct = is_distinct(call.quantifier.as_ref());
        self.aggregate_slot(name, AggregateCall { function, distinct, arguments }).map(Expr::Slot)
    }
}

fn unknown_function(name: &str) -> Error {
    let lower = name.to_lowercase();
    let hint = if TEMPORAL.contains(&lower.split('.').next().unwrap_or_default()) {
        "Store times as ISO 8601 text, which sorts and compares in order; SQL has date functions."
            .to_owned()
    } else if lower.ends_with("shortestpath") || lower.ends_with("shortestpaths") {
        "Use it in a clause: MATCH p = shortestPath((a)-[*]-(b)).".to_owned()
    } else {
        let known = functions::all().map(|function| function.name);
        let known = Aggregate::ALL.iter().map(|(name, _)| *name).chain(known);
        format!(
            "The functions are coalesce, nullIf, exists, {}.",
            known.collect::<Vec<_>>().join(", ")
        )
    };
    error::unsupported(format!("The function {}()", excerpt(name)), hint)
}
