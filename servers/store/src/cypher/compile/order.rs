//! Orders a pattern's work: start at the cheapest node, spread along links, and check each
//! condition as soon as its variables are bound.

use std::collections::BTreeSet;

use super::pattern::{Link, Pattern};
use super::{Compiler, RANDOM};
use crate::cypher::operators::Operator;
use crate::cypher::plan::{Access, Expand, Expr, Labels, Probe, Search, Slot, Step};
use crate::error::Result;
use crate::storage::Direction;

/// A way to find a node, and a guess at how many candidates it gives.
struct Start {
    node: Slot,
    label: Option<String>,
    access: Access,
    rows: u64,
}

impl Compiler<'_> {
    pub(super) fn order(&mut self, mut pattern: Pattern) -> Result<Vec<Step>> {
        let has_one_link = pattern.links.len() == 1;
        for link in pattern.links.iter_mut().filter(|_| has_one_link && pattern.paths.is_empty()) {
            if let Some(walk) = &mut link.walk {
                walk.is_kept = link.same_as.is_some() || !self.variables[link.edge].name.is_empty();
            }
        }
        let mut steps = null_checks(&pattern);
        let mut edges = Vec::new();
        loop {
            self.take_ready(&mut pattern, &mut steps);
            if let Some(position) = next_link(&pattern) {
                let link = pattern.links.remove(position);
                let expand = self.expand(link, &mut pattern.unbound, edges.clone());
                edges.push(expand.edge);
                steps.push(Step::Expand(expand));
            } else if let Some(start) = self.cheapest_start(&pattern)? {
                self.describe_start(&start);
                pattern.unbound.remove(&start.node);
                steps.push(Step::Find {
                    node: start.node,
                    label: start.label,
                    access: start.access,
                });
            } else {
                return Ok(steps);
            }
        }
    }

    fn take_ready(&mut self, pattern: &mut Pattern, steps: &mut Vec<Step>) {
        let Pattern { paths, conditions, unbound, .. } = pattern;
        let is_complete = |(_, start, edges): &mut (Slot, Slot, Vec<Slot>)| {
            !unbound.contains(start) && edges.iter().all(|edge| !unbound.contains(edge))
        };
        for (path, start, edges) in paths.extract_if(.., is_complete).collect::<Vec<_>>() {
            unbound.remove(&path);
            steps.push(Step::BuildPath { path, start, edges });
        }
        let is_bound = |slot: &Slot| {
            if *slot == RANDOM { unbound.is_empty() } else { !unbound.contains(slot) }
        };
        for condition in conditions.extract_if(.., |condition| condition.reads.iter().all(is_bound))
        {
            self.describe(format!("Filter {}", condition.text));
            steps.push(Step::Filter(condition.test));
        }
    }

    fn expand(
        &mut self,
        link: Link,
        unbound: &mut BTreeSet<Slot>,
        other_edges: Vec<Slot>,
    ) -> Expand {
        let Link { left, edge, right, mut directions, types, mut walk, span, .. } = link;
        let is_reversed = unbound.contains(&left);
        let (from, to) = if is_reversed { (right, left) } else { (left, right) };
        if is_reversed && let [direction] = &mut directions[..] {
            *direction = match direction {
                Direction::Outgoing => Direction::Incoming,
                Direction::Incoming => Direction::Outgoing,
            };
        }
        if let Some(walk) = &mut walk {
            walk.is_reversed = is_reversed;
        }
        let [left, right, start] = [left, right, from].map(|slot| self.name(slot));
        self.describe(format!("Expand ({left}){}({right}) from {start}", self.quote(span)));
        unbound.remove(&edge);
        let to_is_bound = !unbound.remove(&to);
        Expand { from, edge, to, to_is_bound, directions, types, other_edges, walk }
    }

    fn cheapest_start(&self, pattern: &Pattern) -> Result<Option<Start>> {
        let unbound = pattern.nodes.iter().filter(|node| pattern.unbound.contains(node));
        let starts =
            unbound.map(|node| self.start_at(*node, pattern)).collect::<Result<Vec<_>>>()?;
        Ok(starts.into_iter().min_by_key(|start| start.rows))
    }

    fn start_at(&self, node: Slot, pattern: &Pattern) -> Result<Start> {
        let view = self.machine.view;
        let mut tests: Vec<_> =
            pattern.conditions.iter().map(|condition| &condition.test).collect();
        let mut seen = 0;
        while let Some(test) = tests.get(seen) {
            if let Expr::And(parts) = test {
                tests.extend(parts.iter());
            }
            seen += 1;
        }
        let label = tests.iter().find_map(|test| match test {
            Expr::HasLabel(subject, Labels::Name { folded, .. })
                if **subject == Expr::Slot(node) =>
            {
                Some(folded.clone())
            }
            _ => None,
        });
        let all = label.as_ref().map_or_else(|| view.entity_count(), |it| view.label_count(it))?;
        let mut choices = Vec::new();
        for link in pattern.links.iter().filter(|link| [link.left, link.right].contains(&node)) {
            choices.extend(
                link.same_as.filter(|_| link.walk.is_none()).map(|it| (1, Access::EndsOf(it))),
            );
        }
        for (subject, probe) in probes(&tests, node, &pattern.unbound) {
            let rows = match probe {
                Probe::Equal(_) => 2,
                Probe::In(_) => 10,
                Probe::Prefix(_) | Probe::Range(Some(_), Some(_)) => 10 + all / 64,
                Probe::Range(..) => 11 + all / 4,
            };
            if self.is_key(subject, label.as_deref())? {
                if !matches!(probe, Probe::Range(..)) {
                    choices.push((rows - 1, Access::Key(probe)));
                }
            } else if let (Some(label), Expr::Property(_, name)) = (&label, subject)
                // An index holds what is stored, and `key` may also be what is not.
                && &**name != "key"
                && view.has_index(label, name)?
            {
                choices.push((rows, Access::Index(name.to_string(), probe)));
            }
        }
        let best = choices.into_iter().min_by_key(|(rows, _)| *rows);
        let (rows, access) = best.unwrap_or((all, Access::Scan));
        Ok(Start { node, label, access, rows: rows.min(all) })
    }

    /// Whether a node's `subject` is always its key.
    fn is_key(&self, subject: &Expr, label: Option<&str>) -> Result<bool> {
        let view = self.machine.view;
        match (subject, label) {
            (Expr::Property(_, name), _) if &**name != "key" => Ok(false),
            (Expr::Property(..), Some(label)) => Ok(!view.has_property(label, "key")?),
            (Expr::Property(..), None) => view
                .labels(usize::MAX)?
                .iter()
                .try_fold(true, |so_far, it| Ok(so_far && !view.has_property(&it.name, "key")?)),
            _ => Ok(true),
        }
    }

    fn describe_start(&mut self, start: &Start) {
        let (node, label) = (self.name(start.node), start.label.as_deref().unwrap_or_default());
        let how = match &start.access {
            Access::Scan if label.is_empty() => "full scan".to_owned(),
            Access::Scan => format!("full scan of {label}"),
            Access::EndsOf(edge) => format!("the ends of {}", self.name(*edge)),
            Access::Key(_) => "key lookup".to_owned(),
            Access::Index(property, Probe::Equal(_) | Probe::In(_)) => {
                format!("index lookup on {label}({property})")
            }
            Access::Index(property, _) => format!("index range on {label}({property})"),
        };
        self.describe(format!("Find {node} by {how}"));
    }
}

/// A node from an earlier clause may be null, and then nothing matches.
fn null_checks(pattern: &Pattern) -> Vec<Step> {
    let earlier = pattern.nodes.iter().filter(|node| !pattern.unbound.contains(node));
    let is_node = |node| Expr::HasLabel(Box::new(Expr::Slot(node)), Labels::All(Vec::new()));
    earlier.collect::<BTreeSet<_>>().into_iter().map(|node| Step::Filter(is_node(*node))).collect()
}

/// The link to follow next: one that only checks before one that binds, and a hop before a walk.
fn next_link(pattern: &Pattern) -> Option<usize> {
    let costs = pattern.links.iter().enumerate().filter_map(|(position, link)| {
        let open_ends =
            [link.left, link.right].iter().filter(|it| pattern.unbound.contains(it)).count();
        let needs_both = link.walk.as_ref().is_some_and(|walk| walk.search != Search::All);
        (open_ends < if needs_both { 1 } else { 2 }).then_some((
            link.walk.is_some(),
            open_ends,
            position,
        ))
    });
    costs.min().map(|(.., position)| position)
}

/// What `tests` demand of the node's key and properties, in terms of values that are known by now.
fn probes<'a>(tests: &[&'a Expr], node: Slot, unbound: &BTreeSet<Slot>) -> Vec<(&'a Expr, Probe)> {
    let is_subject = |expr: &Expr| match expr {
        Expr::Property(owner, _) => **owner == Expr::Slot(node),
        Expr::Call(function, arguments) => {
            ["id", "elementId"].contains(&function.name) && arguments[..] == [Expr::Slot(node)]
        }
        _ => false,
    };
    let mut probes: Vec<(&Expr, Probe)> = Vec::new();
    for test in tests {
        let Expr::Binary(operator, sides) = test else { continue };
        for (subject, other, is_flipped) in
            [(&sides[0], &sides[1], false), (&sides[1], &sides[0], true)]
        {
            if !is_subject(subject) || !is_known(other, unbound) {
                continue;
            }
            let other = other.clone();
            let is_lower_bound = match operator {
                Operator::Greater | Operator::GreaterOrEqual => !is_flipped,
                Operator::Less | Operator::LessOrEqual => is_flipped,
                _ => {
                    probes
                        .extend(exact_probe(*operator, other, is_flipped).map(|it| (subject, it)));
                    continue;
                }
            };
            let is_its_range =
                |it: &(&Expr, Probe)| it.0 == subject && matches!(it.1, Probe::Range(..));
            let position = probes.iter().position(is_its_range).unwrap_or_else(|| {
                probes.push((subject, Probe::Range(None, None)));
                probes.len() - 1
            });
            if let Probe::Range(lower, upper) = &mut probes[position].1 {
                (if is_lower_bound { lower } else { upper }).get_or_insert(other);
            }
        }
    }
    probes
}

fn exact_probe(operator: Operator, other: Expr, is_flipped: bool) -> Option<Probe> {
    match operator {
        Operator::Equal => Some(Probe::Equal(other)),
        Operator::In if !is_flipped => Some(Probe::In(other)),
        Operator::StartsWith if !is_flipped => Some(Probe::Prefix(other)),
        _ => None,
    }
}

/// Whether an expression can be evaluated now, and to the same value as later. When in doubt, no.
fn is_known(expr: &Expr, unbound: &BTreeSet<Slot>) -> bool {
    let all = |parts: &[Expr]| parts.iter().all(|part| is_known(part, unbound));
    match expr {
        Expr::Constant(_) => true,
        Expr::Slot(slot) => !unbound.contains(slot),
        Expr::Property(inner, _) | Expr::Negate(inner) => is_known(inner, unbound),
        Expr::List(parts) | Expr::Coalesce(parts) => all(parts),
        Expr::Binary(_, sides) => all(&sides[..]),
        Expr::Call(function, arguments) => function.name != "rand" && all(arguments),
        _ => false,
    }
}
