//! Copying a folder's objects from one repository to another, trusting none of them.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Oid, Repo, StagedObjects, TreeEntry};

const MAX_FOLDER_DEPTH: usize = 8;
const MAX_NAME_BYTES: usize = 4096;

/// Looks at a file's name and content, and may refuse it.
pub type FileValidator<'a> = &'a dyn Fn(&str, &[u8]) -> Result<()>;

/// Whether git and every file system take this as an ordinary name.
pub fn is_safe_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"%-_.~@".contains(&byte);
    let is_short_for_dot_git = name.to_ascii_lowercase().starts_with("git~");
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(allowed)
        && !name.starts_with('.')
        && !is_short_for_dot_git
}

impl StagedObjects<'_> {
    /// Adds all below `tree` that an earlier version of it, `known`, does not have.
    pub fn copy_tree(
        &mut self,
        from: &Repo,
        tree: Oid,
        known: Option<Oid>,
        check: FileValidator,
    ) -> Result<()> {
        let seen = HashSet::new();
        TreeCopier {
            from,
            validate: check,
            seen,
        }
        .copy_folder(self, tree, known, 0)
    }
}

struct TreeCopier<'a> {
    from: &'a Repo,
    validate: FileValidator<'a>,
    seen: HashSet<(String, Oid)>,
}

impl TreeCopier<'_> {
    fn copy_folder(
        &mut self,
        to: &mut StagedObjects,
        oid: Oid,
        known: Option<Oid>,
        depth: usize,
    ) -> Result<()> {
        ensure!(
            depth < MAX_FOLDER_DEPTH,
            "its folders are over {MAX_FOLDER_DEPTH} deep"
        );
        let tree = self.from.read_tree(oid)?;
        // A purge may have taken the earlier version away. Then everything is new.
        let known = self.from.read_tree(known).unwrap_or_default();
        for (name, &entry) in &tree.0 {
            ensure!(is_safe_name(name), "it holds a file named {name:?}");
            if known.0.get(name) == Some(&entry) || !self.seen.insert((name.clone(), entry.oid())) {
                continue;
            }
            match entry {
                TreeEntry::Folder(below) => {
                    self.copy_folder(to, below, known.get(name), depth + 1)?
                }
                TreeEntry::File(file) => {
                    let bytes = self.from.read(file)?;
                    (self.validate)(name, &bytes)?;
                    ensure!(to.add_file(&bytes)? == file, "object {file} is damaged");
                }
            }
        }
        // Writing it anew also rules out links, executables and misordered entries.
        ensure!(
            tree.write(to)? == oid,
            "folder {oid} is not as deja writes one"
        );
        Ok(())
    }
}
