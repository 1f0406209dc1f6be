//! Builds and drops indexes.

use rocksdb::WriteBatch;

use super::layout::{self, Space};
use super::{Index, Store, Term, check};
use crate::error::{Error, Result};
use crate::json;
use crate::limits::MIB;

impl Index {
    fn checked(label: &str, property: &str) -> Result<Self> {
        check::name("label", label)?;
        check::name("property", property)?;
        if label.contains(':') {
            let hint = "Give the text before the colon: `user` for the key `user:1001`.";
            return Err(Error::invalid("label", "a label has no colon", hint));
        }
        Ok(Self { label: layout::fold(label), property: property.to_owned() })
    }

    fn record(&self, space: Space) -> Vec<u8> {
        space.record(&[&self.label, &self.property])
    }

    fn entries_prefix(&self) -> Vec<u8> {
        Space::IndexEntry.record(&[&self.label, &self.property, ""])
    }

    /// The entry for an entity of this index's label, unless it lacks the property.
    pub(super) fn entry(&self, key: &str, object: &str) -> Result<Option<Vec<u8>>> {
        let Some(value) = json::property(object, &self.property)? else { return Ok(None) };
        let term = Term::of_json(value)?;
        Ok(term.map(|term| [&self.entries_prefix(), term.bytes(), key.as_bytes()].concat()))
    }

    fn removal(&self) -> WriteBatch {
        let mut batch = WriteBatch::default();
        batch.delete(self.record(Space::Index));
        batch.delete(self.record(Space::PendingIndex));
        batch.delete_range(self.entries_prefix(), layout::past(&self.entries_prefix()));
        batch
    }
}

impl Store {
    /// Indexes the existing entities while other writes wait. False if the index was there.
    pub fn create_index(&self, label: &str, property: &str) -> Result<bool> {
        let index = Index::checked(label, property)?;
        let mut indexes = self.writer();
        if indexes.contains(&index) {
            return Ok(false);
        }
        if let Err(failure) = self.build(&index) {
            // Whatever this leaves is discarded at the next start.
            let _ = self.commit(index.removal());
            return Err(failure);
        }
        indexes.push(index);
        Ok(true)
    }

    /// The entries go in many writes, and only the last makes the index visible.
    fn build(&self, index: &Index) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.put(index.record(Space::PendingIndex), []);
        let view = self.view();
        for entity in view.labelled(&index.label, None, None)? {
            let entity = entity?;
            if let Some(entry) = index.entry(&entity.key, &entity.json)? {
                batch.put(entry, []);
            }
            if batch.size_in_bytes() > MIB {
                self.commit(std::mem::take(&mut batch))?;
            }
        }
        batch.delete(index.record(Space::PendingIndex));
        batch.put(index.record(Space::Index), []);
        self.commit(batch)
    }

    /// False if there was no such index.
    pub fn drop_index(&self, label: &str, property: &str) -> Result<bool> {
        let index = Index::checked(label, property)?;
        let mut indexes = self.writer();
        if !indexes.contains(&index) {
            return Ok(false);
        }
        self.commit(index.removal())?;
        indexes.retain(|kept| *kept != index);
        Ok(true)
    }

    pub(super) fn discard_unfinished_indexes(&self) -> Result<()> {
        let unfinished = self.view().indexes_in(Space::PendingIndex)?;
        unfinished.iter().try_for_each(|index| self.commit(index.removal()))
    }
}
