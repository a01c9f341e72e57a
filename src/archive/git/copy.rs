//! Copying a folder's objects from one repository to another, trusting none of them.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Entry, Objects, Oid, Repo};

const MAX_DEPTH: usize = 8;
const MAX_NAME: usize = 4096;

/// Looks at a file's name and content, and may refuse it.
pub type Check<'a> = &'a dyn Fn(&str, &[u8]) -> Result<()>;

/// Whether git and every file system take this as an ordinary name.
pub fn is_plain_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"%-_.~@".contains(&byte);
    let is_short_for_dot_git = name.to_ascii_lowercase().starts_with("git~");
    (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(allowed)
        && !name.starts_with('.')
        && !is_short_for_dot_git
}

impl Objects<'_> {
    /// Adds all below `tree` that an earlier version of it, `known`, does not have.
    pub fn copy(&mut self, from: &Repo, tree: Oid, known: Option<Oid>, check: Check) -> Result<()> {
        let seen = HashSet::new();
        Copier { from, check, seen }.folder(self, tree, known, 0)
    }
}

struct Copier<'a> {
    from: &'a Repo,
    check: Check<'a>,
    seen: HashSet<(String, Oid)>,
}

impl Copier<'_> {
    fn folder(
        &mut self,
        to: &mut Objects,
        oid: Oid,
        known: Option<Oid>,
        depth: usize,
    ) -> Result<()> {
        ensure!(depth < MAX_DEPTH, "its folders are over {MAX_DEPTH} deep");
        let tree = self.from.tree(oid)?;
        // A purge may have taken the earlier version away. Then everything is new.
        let known = self.from.tree(known).unwrap_or_default();
        for (name, &entry) in &tree.0 {
            ensure!(is_plain_name(name), "it holds a file named {name:?}");
            if known.0.get(name) == Some(&entry) || !self.seen.insert((name.clone(), entry.oid())) {
                continue;
            }
            match entry {
                Entry::Folder(below) => self.folder(to, below, known.get(name), depth + 1)?,
                Entry::File(file) => {
                    let bytes = self.from.read(file)?;
                    (self.check)(name, &bytes)?;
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
