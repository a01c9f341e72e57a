//! Writes archived memory and plan files back, without losing any text that is only on the disk.

use std::collections::HashSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use super::destination::Destination;
use super::files::{ArchivedFile, FileVersion, list_files};
use crate::history::{History, SessionFilter};
use crate::redact::Redactor;
use crate::snapshot::{
    MemoryFileContent, is_same_memory_text, read_memory_file, redact_memory_text,
};
use crate::util::files;
use crate::util::platform;

/// The user's choices for `deja memory restore`.
pub struct RestoreOptions<'a> {
    /// The version to write, if not the latest.
    pub version: Option<usize>,
    /// The project's checkout, if deja is not to find one.
    pub directory: Option<&'a Path>,
    /// Replace a newer or diverged file too, provided that the archive has its text.
    pub force: bool,
    pub dry_run: bool,
}

/// What happened to one file, or would happen without `dry_run`.
#[derive(PartialEq)]
pub enum RestoreOutcome {
    Created,
    Replaced,
    /// The file on the disk already has the version's text.
    Unchanged,
    /// Nothing was written, for this reason.
    Skipped(String),
}

/// The outcome for one archived file.
pub struct RestoreResult<'h> {
    pub archived: ArchivedFile<'h>,
    pub version: FileVersion,
    /// This is `None` if the file has no place on this machine.
    pub path: Option<PathBuf>,
    pub outcome: RestoreOutcome,
}

/// Restores the files, which must come most recently changed first. Of several that belong at one
/// path, only the first is restored.
pub fn restore_files<'h>(
    history: &History,
    files: &[ArchivedFile<'h>],
    options: &RestoreOptions,
) -> Result<Vec<RestoreResult<'h>>> {
    if let Some(directory) = options.directory {
        ensure!(
            directory.is_dir(),
            "{} is not a directory",
            directory.display()
        );
    }
    let app = history.app;
    let restorer = Restorer {
        history,
        options,
        redactor: app.config.redactor(&app.archive.removal_rules()?.scrubs)?,
    };
    let mut paths = HashSet::new();
    let mut results = Vec::new();
    for &archived in files {
        let version = archived.version(history, options.version)?;
        let destination = Destination::of(history, archived, options.directory);
        let path = destination.as_ref().ok().map(|it| it.path.clone());
        if path.clone().is_some_and(|path| !paths.insert(path)) {
            continue;
        }
        let outcome = destination
            .and_then(|destination| restorer.restore(archived, &version, &destination))
            .unwrap_or_else(|error| RestoreOutcome::Skipped(format!("{error:#}")));
        results.push(RestoreResult {
            archived,
            version,
            path,
            outcome,
        });
    }
    Ok(results)
}

struct Restorer<'a> {
    history: &'a History<'a>,
    options: &'a RestoreOptions<'a>,
    redactor: Redactor,
}

impl Restorer<'_> {
    fn restore(
        &self,
        archived: ArchivedFile,
        version: &FileVersion,
        destination: &Destination,
    ) -> Result<RestoreOutcome> {
        let path = &destination.path;
        let outcome = match read_memory_file(path) {
            Ok(MemoryFileContent::Text(text)) => self.compare(archived, version, path, &text)?,
            Ok(MemoryFileContent::Unsupported(reason)) => {
                bail!("the file here is not archived, since {reason}; move it away first")
            }
            Err(error) if error.kind() == ErrorKind::NotFound => RestoreOutcome::Created,
            Err(error) => return Err(error).context("cannot read the file here"),
        };
        if outcome != RestoreOutcome::Unchanged {
            destination.check_links()?;
            if !self.options.dry_run {
                write_version(path, version, outcome == RestoreOutcome::Replaced)?;
            }
        }
        Ok(outcome)
    }

    /// Decides what to do about the file that is at `path`, and fails if it must stay.
    fn compare(
        &self,
        archived: ArchivedFile,
        version: &FileVersion,
        path: &Path,
        text: &str,
    ) -> Result<RestoreOutcome> {
        let redacted = redact_memory_text(text, &self.redactor)?;
        if is_same_memory_text(&redacted, &version.text) {
            return Ok(RestoreOutcome::Unchanged);
        }
        ensure!(
            redacted == text,
            "the file here has a secret, which the archive lacks; move it away first"
        );
        let first_seen = self.first_version_with(archived, text)?;
        ensure!(
            first_seen.is_some() || text.trim().is_empty() || self.is_archived(archived, text)?,
            "the file here differs and is not archived; move it away first"
        );
        if !self.options.force {
            let advice = "--force replaces it, and the archive keeps its text";
            ensure!(
                path.metadata()?.modified()? <= file_time(version),
                "the file here is newer; {advice}"
            );
            ensure!(
                first_seen.is_some_and(|number| number < version.number),
                "the file here has changes of its own; {advice}"
            );
        }
        Ok(RestoreOutcome::Replaced)
    }

    /// Returns whether any file of the same name has a version with this text.
    fn is_archived(&self, archived: ArchivedFile, text: &str) -> Result<bool> {
        for other in list_files(self.history, &SessionFilter::default())? {
            if other.file.name == archived.file.name
                && self.first_version_with(other, text)?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn first_version_with(&self, archived: ArchivedFile, text: &str) -> Result<Option<usize>> {
        for version in archived.versions(self.history) {
            let version = version?;
            if is_same_memory_text(&version.text, text) {
                return Ok(Some(version.number));
            }
        }
        Ok(None)
    }
}

fn file_time(version: &FileVersion) -> SystemTime {
    let milliseconds = u64::try_from(version.time.as_millisecond()).unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds)
}

/// Writes the file atomically. It gets the version's time, so that it does not pass for a newer
/// edit than one that another machine has made since.
fn write_version(path: &Path, version: &FileVersion, is_replacing: bool) -> Result<()> {
    files::create_private_dir(path.parent().unwrap_or(path))?;
    let path = &platform::long_path(path)?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(version.text.as_bytes())?;
    file.as_file().set_modified(file_time(version))?;
    if is_replacing {
        let permissions = path.metadata()?.permissions();
        file.as_file().set_permissions(permissions)?;
        files::persist_durably(file, path)?;
    } else {
        file.persist_noclobber(path)?;
    }
    Ok(())
}
