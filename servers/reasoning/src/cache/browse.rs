//! Lists that need no problem statement.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{Filter, Record, Results, Summary};
use crate::db::{Transaction, params};
use crate::error::Result;
use crate::input::{Label, Limit, limit_or};

#[derive(Deserialize, JsonSchema)]
pub struct RecommendArguments {
    /// Only solutions of this domain.
    #[serde(default)]
    domain: Label,
    /// Only solutions of this difficulty.
    #[serde(default)]
    difficulty: Label,
    /// How many to return; 5 by default.
    limit: Option<Limit>,
}

pub fn recommend(tx: &mut Transaction, arguments: RecommendArguments) -> Result<Results<Summary>> {
    let (domain, difficulty) = (arguments.domain.category(), arguments.difficulty.category());
    let filter = Filter { domain, difficulty, ..Filter::default() };
    let condition = format!(
        "solved = 1 AND {} \
         ORDER BY successes * 1000 / NULLIF(attempts, 0) DESC, successes DESC, seq DESC LIMIT $1",
        Filter::SQL
    );
    Record::select(tx, &condition, &filter.params(limit_or(arguments.limit, 5))).map(summarise)
}

#[derive(Deserialize, JsonSchema)]
pub struct RecentArguments {
    /// How many to return; 10 by default.
    limit: Option<Limit>,
}

pub fn recent(tx: &mut Transaction, arguments: RecentArguments) -> Result<Results<Summary>> {
    let condition = "retracted_at IS NULL ORDER BY seq DESC LIMIT $1";
    Record::select(tx, condition, params![limit_or(arguments.limit, 10)]).map(summarise)
}

fn summarise(records: Vec<Record>) -> Results<Summary> {
    Results { results: records.into_iter().map(Summary::from).collect() }
}

#[derive(Deserialize, JsonSchema)]
pub struct TagsArguments {
    /// How many to return; 20 by default.
    limit: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
pub struct PopularTags {
    tags: Vec<TagCount>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct TagCount {
    tag: String,
    count: i64,
}

pub fn popular_tags(tx: &mut Transaction, arguments: TagsArguments) -> Result<PopularTags> {
    let sql = format!(
        "SELECT value AS tag, count(*) AS count FROM reasoning_records r, {} \
         WHERE r.retracted_at IS NULL GROUP BY value ORDER BY 2 DESC, 1 LIMIT $1",
        tx.each("r.tags")
    );
    Ok(PopularTags { tags: tx.all(&sql, params![limit_or(arguments.limit, 20)])? })
}
