//! Figures that need no scan.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Store;
use crate::error::{self, Result};

const ROCKSDB_FIGURES: [&str; 11] = [
    "background-errors",
    "block-cache-capacity",
    "block-cache-usage",
    "cur-size-all-mem-tables",
    "estimate-live-data-size",
    "estimate-num-keys",
    "estimate-pending-compaction-bytes",
    "estimate-table-readers-mem",
    "num-running-compactions",
    "num-running-flushes",
    "total-sst-files-size",
];

#[derive(Debug, Serialize, JsonSchema)]
pub struct Stats {
    pub database_connected: bool,
    pub node_count: u64,
    pub edge_count: u64,
    pub index_count: usize,
    /// The size of the database's files.
    pub storage_size_bytes: u64,
    /// RocksDB's own properties.
    pub rocksdb: BTreeMap<String, u64>,
}

impl Store {
    pub(crate) fn stats(&self) -> Result<Stats> {
        let mut rocksdb = BTreeMap::new();
        for name in ROCKSDB_FIGURES {
            let figure = self.db.property_int_value(&format!("rocksdb.{name}"));
            rocksdb.extend(figure.map_err(error::storage)?.map(|it| (name.replace('-', "_"), it)));
        }
        // A compaction may remove a file between the listing and its measurement.
        let files = std::fs::read_dir(self.db.path()).map_err(error::storage)?;
        let sizes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
        let view = self.view();
        Ok(Stats {
            database_connected: true,
            node_count: view.entity_count()?,
            edge_count: view.edge_count()?,
            index_count: view.indexes()?.len(),
            storage_size_bytes: sizes.sum(),
            rocksdb,
        })
    }
}
