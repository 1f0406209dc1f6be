//! How RocksDB is opened. Its defaults would drop the data of a damaged database without a word.

use std::fmt::Display;
use std::path::Path;

use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBRecoveryMode, ErrorKind, Options,
};

use crate::error::{self, Error, Result};
use crate::limits::MIB;

const RESTORE: &str = "Import an earlier export into a new folder.";
const RECOVER: &str = "Copy the folder, then run `mcpvisor-store recover`, which keeps the writes \
    that came before the damage and gives up the rest.";

/// Only a last write that was cut short, and so never acknowledged, may be missing from the log.
pub fn open(path: &Path) -> Result<DB> {
    open_with(path, DBRecoveryMode::TolerateCorruptedTailRecords, RECOVER)
}

pub fn cut_log_at_damage(path: &Path) -> Result<()> {
    open_with(path, DBRecoveryMode::PointInTime, RESTORE).map(drop)
}

fn open_with(path: &Path, recovery: DBRecoveryMode, if_damaged: &str) -> Result<DB> {
    let damaged = |cause: &dyn Display, hint: &str| {
        let message = format!("The database in {} is damaged: {cause}.", path.display());
        Error::new("storage_error", message, hint)
    };
    // RocksDB would start a new database here, and then delete the tables as unused.
    if matches!(path.join("CURRENT").try_exists(), Ok(false)) && holds_data(path) {
        return Err(damaged(&"its file CURRENT is missing", RESTORE));
    }
    let mut options = options();
    options.create_if_missing(true);
    options.set_wal_recovery_mode(recovery);
    DB::open(&options, path).map_err(|cause| match cause.kind() {
        ErrorKind::Corruption => damaged(&cause, if_damaged),
        _ => error::storage(cause),
    })
}

fn holds_data(path: &Path) -> bool {
    let mut files = path.read_dir().into_iter().flatten().flatten();
    files.any(|file| file.path().extension().is_some_and(|it| it == "sst" || it == "log"))
}

fn options() -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(&Cache::new_lru_cache(48 * MIB));
    tables.set_bloom_filter(10.0, false);

    let mut options = Options::default();
    options.set_block_based_table_factory(&tables);
    // Named outright: a prebuilt library would default to one that the bundled build lacks.
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_write_buffer_size(16 * MIB);
    options.set_max_write_buffer_number(3);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_max_open_files(512);
    options.set_keep_log_file_num(3);
    options.set_max_log_file_size(MIB);
    options.set_stats_dump_period_sec(0);
    options
}
