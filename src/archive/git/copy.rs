//! Copies a tree from another repository, validating every name and object in it.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::Oid;
use super::repo::Repo;
use super::staging::StagedObjects;
use super::tree::TreeEntry;

const MAX_FOLDER_DEPTH: usize = 8;
const MAX_NAME_BYTES: usize = 4096;

/// A check of a file's name and content. An error rejects the whole copy.
pub type FileValidator<'a> = &'a dyn Fn(&str, &[u8]) -> Result<()>;

/// Returns whether git and every file system treat `name` as an ordinary file name.
pub fn is_safe_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"%-_.~@".contains(&byte);
    // On Windows, `git~1` is another name for `.git`.
    let is_short_for_dot_git = name.to_ascii_lowercase().starts_with("git~");
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(allowed)
        && !name.starts_with('.')
        && !is_short_for_dot_git
}

impl StagedObjects<'_> {
    /// Stages everything in `tree` that differs from `previous`, an earlier version of that tree.
    pub fn copy_tree(
        &mut self,
        source: &Repo,
        tree: Oid,
        previous: Option<Oid>,
        validate: FileValidator,
    ) -> Result<()> {
        let seen = HashSet::new();
        TreeCopier {
            source,
            validate,
            seen,
        }
        .copy_folder(self, tree, previous, 0)
    }
}

/// The state of one call of [`StagedObjects::copy_tree`].
struct TreeCopier<'a> {
    source: &'a Repo,
    validate: FileValidator<'a>,
    /// The entries that are already copied. The name counts because validation depends on it.
    seen: HashSet<(String, Oid)>,
}

impl TreeCopier<'_> {
    fn copy_folder(
        &mut self,
        objects: &mut StagedObjects,
        oid: Oid,
        previous: Option<Oid>,
        depth: usize,
    ) -> Result<()> {
        ensure!(
            depth < MAX_FOLDER_DEPTH,
            "its folders are over {MAX_FOLDER_DEPTH} deep"
        );
        let tree = self.source.read_tree(oid)?;
        // If a purge has removed the earlier version, everything is copied.
        let previous = self.source.read_tree(previous).unwrap_or_default();
        for (name, &entry) in &tree.0 {
            ensure!(is_safe_name(name), "it holds a file named {name:?}");
            if previous.0.get(name) == Some(&entry)
                || !self.seen.insert((name.clone(), entry.oid()))
            {
                continue;
            }
            match entry {
                TreeEntry::Folder(subfolder) => {
                    self.copy_folder(objects, subfolder, previous.get(name), depth + 1)?
                }
                TreeEntry::File(file) => {
                    let bytes = self.source.read(file)?;
                    (self.validate)(name, &bytes)?;
                    ensure!(
                        objects.add_file(&bytes)? == file,
                        "object {file} is damaged"
                    );
                }
            }
        }
        // Getting the same id from rewriting the tree rules out links, executables and misordered
        // entries.
        ensure!(
            tree.write(objects)? == oid,
            "folder {oid} is not as deja writes one"
        );
        Ok(())
    }
}
