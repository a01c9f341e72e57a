//! Reads and replaces a user's config file, keeping its byte order mark (BOM), permissions, owner
//! and links.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use similar::TextDiff;

use super::text::{self, BOM};
use crate::util::platform;

/// A file's text before and after an edit. `None` means that there is no file.
#[derive(Debug)]
pub struct FileEdit {
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FileEdit {
    /// Works out what `edit` would do to the file, or returns `None` if it changes nothing. `edit`
    /// gets the text without its BOM, and an empty text for a missing file.
    pub(super) fn plan(
        path: &Path,
        before: Option<String>,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<Option<Self>> {
        let contents = before.as_deref().unwrap_or_default();
        let (bom, old) = split_bom(contents);
        let new = edit(old)?;
        if new == old {
            return Ok(None);
        }
        // A file that held only deja's entries is deleted, unless it is a link to a dotfile.
        let should_delete = matches!(new.trim(), "" | "{}") && !path.is_symlink();
        let after = (!should_delete).then(|| format!("{bom}{new}"));
        Ok(Some(Self { before, after }))
    }

    /// Formats the edit as a unified diff. It has no context lines, since those often hold API
    /// keys.
    pub fn diff(&self, name: &str) -> String {
        let (before, after) = (self.before.as_deref(), self.after.as_deref());
        let label = |side: Option<&str>| side.map_or("/dev/null", |_| name);
        TextDiff::from_lines(before.unwrap_or_default(), after.unwrap_or_default())
            .unified_diff()
            .context_radius(0)
            .header(label(before), label(after))
            .to_string()
    }

    /// Carries out the edit. It fails if the file is read-only or has changed since it was read.
    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let target = follow_links(path);
        let old = fs::metadata(&target).ok();
        ensure!(
            !old.as_ref().is_some_and(|old| old.permissions().readonly()),
            "it is read-only; make it writable, or make the change that --dry-run shows yourself"
        );
        // A running agent may have rewritten the file since the edit was planned.
        ensure!(
            read_if_exists(path)? == self.before,
            "another program has just changed it; run the command again"
        );
        match &self.after {
            Some(text) => replace_file(&target, old.as_ref(), text),
            None => fs::remove_file(&target),
        }
        .context("cannot write it; check its folder's permissions and free space")
    }
}

/// Reads a UTF-8 file, or returns `None` if there is no such file.
pub fn read_if_exists(path: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error).context("cannot read it"),
    };
    match String::from_utf8(bytes) {
        Ok(text) => Ok(Some(text)),
        Err(error) => {
            let lossy = String::from_utf8_lossy(error.as_bytes());
            let line = text::line_number(&lossy, error.utf8_error().valid_up_to());
            bail!("line {line} is not UTF-8; save the file as UTF-8")
        }
    }
}

/// Reads a file as an edit sees it: without its BOM, and as empty if it is missing.
pub fn read_without_bom(path: &Path) -> Result<String> {
    let contents = read_if_exists(path)?.unwrap_or_default();
    let (_, text) = split_bom(&contents);
    Ok(text.to_owned())
}

/// Returns whether both paths exist and lead to the same file or folder.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// Splits text into its BOM, which may be empty, and the rest.
pub fn split_bom(text: &str) -> (&str, &str) {
    text.strip_prefix(BOM)
        .map_or(("", text), |rest| (BOM, rest))
}

/// Resolves symbolic links. Unlike `canonicalize`, it also follows one whose target does not exist.
fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path.pop();
        path.push(target);
    }
    path
}

/// Writes a file, atomically where possible. `old` is the metadata of the file that it replaces.
fn replace_file(path: &Path, old: Option<&Metadata>, text: &str) -> io::Result<()> {
    // A rename would detach the file from its other hard links.
    if old.is_some_and(platform::has_hard_links) {
        return fs::write(path, text);
    }
    let folder = path.parent().unwrap_or(path);
    // A new folder is private, because the agent will later keep its keys there.
    platform::private_dir_builder().create(folder)?;

    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(text.as_bytes())?;
    if let Some(old) = old {
        platform::copy_owner(old, temporary.as_file());
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.as_file().sync_all()?;
    match platform::persist(temporary, path) {
        // A file that is mounted into a container cannot be renamed over.
        Err(error) if error.kind() == ErrorKind::ResourceBusy => fs::write(path, text),
        result => result,
    }
}
