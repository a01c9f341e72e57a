//! Reads and replaces a user's file, keeping its BOM, permissions, owner and links.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::util::platform;
use similar::TextDiff;

use super::text::{self, BOM};

/// A file's text before and after an edit. `None` means that there is no file.
#[derive(Debug)]
pub struct FileEdit {
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FileEdit {
    /// `edit` sees no BOM, and a missing file as an empty one.
    pub(super) fn plan(
        path: &Path,
        before: Option<String>,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<Option<Self>> {
        let whole = before.as_deref().unwrap_or_default();
        let (bom, old) = split_bom(whole);
        let new = edit(old)?;
        if new == old {
            return Ok(None);
        }
        // A file that held only our entries goes with them, unless it is a linked dotfile.
        let vacant = matches!(new.trim(), "" | "{}") && !path.is_symlink();
        let after = (!vacant).then(|| format!("{bom}{new}"));
        Ok(Some(Self { before, after }))
    }

    /// Only the changed lines: their neighbours in a config are often API keys.
    pub fn diff(&self, name: &str) -> String {
        let (before, after) = (self.before.as_deref(), self.after.as_deref());
        let label = |side: Option<&str>| side.map_or("/dev/null", |_| name);
        TextDiff::from_lines(before.unwrap_or_default(), after.unwrap_or_default())
            .unified_diff()
            .context_radius(0)
            .header(label(before), label(after))
            .to_string()
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let target = follow_links(path);
        let old = fs::metadata(&target).ok();
        ensure!(
            !old.as_ref().is_some_and(|old| old.permissions().readonly()),
            "it is read-only; make it writable, or make the change that --dry-run shows yourself"
        );
        // A running agent rewrites some of these files.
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

/// The text as an edit would see it.
pub fn read_without_bom(path: &Path) -> Result<String> {
    Ok(split_bom(&read_if_exists(path)?.unwrap_or_default())
        .1
        .to_owned())
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

pub fn split_bom(text: &str) -> (&str, &str) {
    text.strip_prefix(BOM)
        .map_or(("", text), |rest| (BOM, rest))
}

/// Unlike `canonicalize`, this also follows a link whose target is yet to be written.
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

fn replace_file(path: &Path, old: Option<&Metadata>, text: &str) -> io::Result<()> {
    if old.is_some_and(platform::has_other_names) {
        return fs::write(path, text);
    }
    let folder = path.parent().unwrap_or(path);
    // What we create is private, because the agent will later keep its keys there.
    platform::private_folders().create(folder)?;

    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(text.as_bytes())?;
    if let Some(old) = old {
        platform::copy_owner(old, new.as_file());
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    match new.persist(path) {
        Ok(_) => Ok(()),
        // A file that is mounted into a container cannot be renamed over.
        Err(failed) if failed.error.kind() == ErrorKind::ResourceBusy => fs::write(path, text),
        Err(failed) => Err(failed.error),
    }
}
