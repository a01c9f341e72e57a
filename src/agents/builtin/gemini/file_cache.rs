//! Remembers what was parsed from a file or a folder that many sessions share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::agents::kit::metadata_file::stamp_or_zero;

/// A value for each path, with the stamp that the path had when the value was made.
pub struct FileCache<T>(Mutex<BTreeMap<PathBuf, (u64, Arc<T>)>>);

impl<T> FileCache<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Returns the value for a path. It calls `load` only if the path is new or has changed.
    pub fn get(&self, path: &Path, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let stamp = stamp_or_zero(path);
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = values.get(path).filter(|(cached, _)| *cached == stamp) {
            return Ok(Arc::clone(value));
        }
        let value = Arc::new(load()?);
        values.insert(path.to_owned(), (stamp, Arc::clone(&value)));
        Ok(value)
    }
}
