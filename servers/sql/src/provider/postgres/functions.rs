//! Judges functions by the catalog: a read-only transaction still lets many have effects.

use serde_json::Value;

use super::Session;
use crate::dialect::Dialect;
use crate::error::{Result, rejected};
use crate::guard::{Analysis, Kind, in_context, listed};
use crate::policy::opaque_function;
use crate::rows::display;

/// Volatile only because their answer changes from call to call.
const HARMLESS_VOLATILE: &str = "random random_normal array_sample array_shuffle clock_timestamp \
    timeofday gen_random_uuid uuidv4 uuidv7 uuid_generate_v4 pg_relation_size pg_table_size \
    pg_total_relation_size pg_indexes_size pg_database_size pg_tablespace_size pg_partition_tree \
    pg_partition_ancestors pg_is_in_recovery pg_lock_status pg_blocking_pids pg_prepared_xact \
    pg_sequence_last_value pg_get_replication_slots pg_current_wal_lsn pg_last_wal_receive_lsn \
    pg_last_wal_replay_lsn pg_last_xact_replay_timestamp pg_stat_statements pg_jit_available";

/// Not marked volatile, yet they use up a transaction id, or run SQL that they are given as text.
const UNSAFE_STABLE: &str = "txid_current pg_current_xact_id crosstab crosstab2 crosstab3 \
    crosstab4 connectby xpath_table";

pub async fn vet(session: &mut Session, query: &Analysis, restricted: bool) -> Result<()> {
    let [mut calls, mut fields, mut everything] = [const { Vec::new() }; 3];
    let mut symbols = String::new();
    for [before, token, after] in in_context(&query.tokens) {
        symbols += if token.kind == Kind::Symbol { &token.text } else { " " };
        let Some(name) = token.name(Dialect::Postgres) else { continue };
        if after.is("(") {
            calls.push(name.clone());
        } else if before.is(".") {
            // `(x).f` is another way to write `f(x)`.
            fields.push(name.clone());
        }
        everything.push(name);
    }
    let relations = if query.outline.has_table_command {
        everything.clone()
    } else {
        query.outline.sources.iter().filter_map(|source| source.name.last().cloned()).collect()
    };
    let [calls, fields, everything, relations] =
        [calls, fields, everything, relations].map(|names| Value::from(names).to_string());
    let parameters = [calls, fields, everything, relations, symbols];
    for row in session.fetch(include_str!("functions.sql"), &parameters).await?.rows {
        if let [name, route, volatility, origin] = &row[..] {
            let (name, volatility, origin) = (display(name), display(volatility), display(origin));
            judge(&name, route.as_str(), &volatility, &origin, restricted)?;
        }
    }
    Ok(())
}

fn judge(
    name: &str,
    route: Option<&str>,
    volatility: &str,
    origin: &str,
    restricted: bool,
) -> Result<()> {
    let reads_statistics = name.starts_with("pg_stat_get_") || name == "pg_stat_statements";
    let harmless = origin != "user" && (listed(HARMLESS_VOLATILE, name) || reads_statistics);
    let dumps_tables = origin == "built-in" && name.contains("_to_xml");
    if volatility == "v" && !harmless || listed(UNSAFE_STABLE, name) || dumps_tables {
        let route = route.map(|route| format!(", which `{route}` calls,")).unwrap_or_default();
        let reason = format!("the function `{name}`{route} may have side effects or read files");
        let hint = match origin {
            "user" => "It is VOLATILE. If it only reads, its owner can declare it STABLE.",
            _ => "Use only functions that compute a value.",
        };
        return Err(rejected(reason, hint));
    }
    let only_computes =
        origin == "built-in" || harmless || origin == "extension" && volatility == "i";
    if restricted && (reads_statistics || !only_computes) {
        return Err(opaque_function(name));
    }
    Ok(())
}
