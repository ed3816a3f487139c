//! The files that a configuration has read: its own, its mappings and its secrets.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::toml_file::read_bounded;

/// A hash of each as it was first read, or `None` if it could not be.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files(Arc<Mutex<Contents>>);

pub(crate) type Contents = BTreeMap<PathBuf, Option<u64>>;

impl Files {
    pub(crate) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let bytes = read_bounded(path);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(path.to_owned()).or_insert_with(|| hash(&bytes));
        bytes
    }

    /// Those that differ now. A pipe cannot be read twice, and so never does.
    pub(crate) fn changed(&self) -> Contents {
        let first = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let now = first.iter().filter(|(path, _)| can_be_read_again(path));
        now.map(|(path, _)| (path.clone(), hash(&read_bounded(path))))
            .filter(|(path, now)| first[path] != *now)
            .collect()
    }
}

pub(crate) fn can_be_read_again(path: &Path) -> bool {
    path.metadata().ok().is_none_or(|metadata| metadata.is_file())
}

fn hash(bytes: &io::Result<Vec<u8>>) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    bytes.as_ref().ok()?.hash(&mut hasher);
    Some(hasher.finish())
}
