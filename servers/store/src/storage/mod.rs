//! Entities, edges, indexes and counts on RocksDB.
//!
//! All that one call changes goes into one atomic, synced write, and every read sees one snapshot.

mod catalog;
mod check;
mod folder;
mod index;
mod layout;
mod stats;
mod term;
mod transaction;
mod view;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rocksdb::{BlockBasedOptions, Cache, DB, DBCompressionType, Options, WriteBatch, WriteOptions};

pub use catalog::{EdgeType, Index, Label, Property};
pub use folder::Folder;
pub use layout::{DEFAULT_LABEL, FORMAT, fold, has_label, label};
pub use stats::Stats;
pub use term::{Span, Term};
pub use transaction::{Put, Transaction, Written};
pub use view::{Direction, Edge, Entity, Found, View};

use crate::error::{self, Error, Result};
use crate::limits::MIB;

pub struct Store {
    db: Arc<DB>,
    /// The indexes that writes keep up. Whoever holds this lock is the only writer.
    indexes: Mutex<Vec<Index>>,
    /// Declared last, so that the lock outlives the database.
    folder: Arc<Folder>,
}

impl Store {
    /// Opens the store in `folder`, creating it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = Arc::new(Folder::lock(folder)?);
        Self::open_database(&folder.database(), folder)
    }

    fn open_database(path: &Path, folder: Arc<Folder>) -> Result<Self> {
        let db = Arc::new(DB::open(&options(), path).map_err(error::storage)?);
        let store = Self { db, indexes: Mutex::default(), folder };
        store.check_format()?;
        store.discard_unfinished_indexes()?;
        *store.writer() = store.view().indexes()?;
        Ok(store)
    }

    fn check_format(&self) -> Result<()> {
        let ours = FORMAT.to_string();
        let found = match self.db.get(layout::FORMAT_RECORD).map_err(error::storage)? {
            Some(found) if found == ours.as_bytes() => return Ok(()),
            Some(found) => format!("is in format {}", String::from_utf8_lossy(&found)),
            None if self.db.iterator(rocksdb::IteratorMode::Start).next().is_some() => {
                "belongs to another program".to_owned()
            }
            None => {
                let mut batch = WriteBatch::default();
                batch.put(layout::FORMAT_RECORD, ours);
                return self.commit(batch);
            }
        };
        let folder = self.folder.path().display();
        Err(Error::new(
            "unknown_format",
            format!("The database in {folder} {found}, and this version reads format {FORMAT}."),
            "Install a newer mcpvisor-store, or set MCPSTORE_PATH to another folder.",
        ))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The data as it is now.
    pub fn view(&self) -> View {
        View::new(Arc::clone(&self.db))
    }

    /// Applies all of `work`'s changes durably, or none if it fails.
    pub fn write<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let indexes = self.writer();
        let mut transaction = Transaction::new(&self.db, &indexes);
        let outcome = work(&mut transaction)?;
        self.commit(transaction.into_batch()?)?;
        Ok(outcome)
    }

    fn commit(&self, batch: WriteBatch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.db.write_opt(batch, &options).map_err(error::storage)
    }

    fn writer(&self) -> MutexGuard<'_, Vec<Index>> {
        // A writer that panicked has committed nothing.
        self.indexes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn options() -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(&Cache::new_lru_cache(48 * MIB));
    tables.set_bloom_filter(10.0, false);

    let mut options = Options::default();
    options.create_if_missing(true);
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
