//! Sessions as they lie in an agent's store.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agents::kit::lines::LineReader;
use crate::agents::{Agent, Extract};
use crate::model::SessionKey;

const MAX_COMPRESSION_RATIO: u64 = 200;
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Source {
    pub harness: &'static Agent,
    pub id: String,
    pub log: PathBuf,
    pub extent: Extent,
    pub size: u64,
    /// Changes when the log does, or a file that describes the session.
    pub stamp: u64,
    /// Gives the records that the archive has kept, for a source whose file is gone.
    pub archived_records: Option<Arc<dyn Fn() -> Result<Extract> + Send + Sync>>,
}

/// Which part of its file a source is.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    Whole,
    /// The source's size in bytes, from this offset.
    From(u64),
    /// What [`Format::extract`](crate::agents::Format::extract) takes out of it.
    Extracted,
    /// Not a session yet: [`Format::list`](crate::agents::Format::list) tells which the file holds.
    Unlisted,
}

/// A session in a file that had to be opened to find it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedSession {
    pub id: String,
    pub extent: Extent,
    pub size: u64,
    /// Changes when the session does, and should not when only the others in the file do.
    pub stamp: u64,
}

impl ListedSession {
    pub fn whole_file(id: &str, file: &Source) -> Self {
        Self {
            id: id.to_owned(),
            extent: Extent::Whole,
            size: file.size,
            stamp: file.stamp,
        }
    }
}

impl Source {
    pub fn key(&self) -> SessionKey {
        SessionKey::new(self.harness.id(), &self.id)
    }

    pub fn for_listed_session(&self, member: &ListedSession) -> Self {
        Self {
            id: member.id.clone(),
            extent: member.extent,
            size: member.size,
            stamp: member.stamp ^ u64::from(self.harness.format.version()) << 32,
            ..self.clone()
        }
    }

    /// Whether this is that session, or a file that holds it.
    pub fn contains_session(&self, id: &str) -> bool {
        let members = || self.harness.format.list_sessions(self).unwrap_or_default();
        match self.extent {
            Extent::Unlisted => members().iter().any(|member| member.id == id),
            _ => self.id == id,
        }
    }

    /// For a session whose records tell no time.
    pub fn modified(&self) -> Option<Timestamp> {
        self.log.metadata().ok()?.modified().ok()?.try_into().ok()
    }

    pub fn is_compressed(&self) -> bool {
        let extension = self.log.extension().unwrap_or_default();
        extension == "zst" || extension == "zstd"
    }

    /// The session's bytes, as they are archived: unpacked, and without the file's other sessions.
    pub fn open(&self) -> Result<Box<dyn BufRead>> {
        let input: Box<dyn Read> = match self.extent {
            _ if self.archived_records.is_some() || self.extent == Extent::Extracted => {
                let mut extract = match &self.archived_records {
                    Some(kept) => kept()?,
                    None => self.harness.format.extract(self)?,
                };
                extract.rewind()?;
                Box::new(extract)
            }
            Extent::From(offset) => {
                let mut file = File::open(&self.log)?;
                file.seek(SeekFrom::Start(offset))?;
                Box::new(file.take(self.size))
            }
            _ if self.is_compressed() => Box::new(open_compressed(&self.log)?),
            _ => Box::new(File::open(&self.log)?),
        };
        Ok(Box::new(BufReader::with_capacity(128 << 10, input)))
    }

    /// Visits the lines of the whole file, each with its ending.
    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut lines = LineReader::new(BufReader::new(File::open(&self.log)?));
        while let Some((line, _)) = lines.next_line()? {
            visit(line)?;
        }
        Ok(())
    }

    /// The name under which the log's records are archived.
    pub fn native_name(&self) -> String {
        match self.extent {
            Extent::Extracted => format!("{}.records", self.id),
            _ if self.is_compressed() => self.native_name_of(&self.log.with_extension("")),
            _ => self.native_name_of(&self.log),
        }
    }

    pub fn native_name_of(&self, file: &Path) -> String {
        let base = self.harness.format.base_folder(self);
        let names = file.strip_prefix(base).unwrap_or(file).iter();
        Vec::from_iter(names.map(|name| name.to_string_lossy())).join("/")
    }
}

/// The size is found out first, since unpacking is far quicker than archiving.
fn open_compressed(path: &Path) -> Result<impl Read + use<>> {
    let limit = path
        .metadata()?
        .len()
        .saturating_mul(MAX_COMPRESSION_RATIO)
        .max(ALWAYS_ALLOWED_BYTES);
    let mut trial = zstd::Decoder::new(File::open(path)?)?.take(limit + 1);
    // A torn frame is reported by the reading that follows.
    let _ = std::io::copy(&mut trial, &mut std::io::sink());
    ensure!(
        trial.limit() > 0,
        "it unpacks to over {} MiB and over {MAX_COMPRESSION_RATIO} times its size",
        ALWAYS_ALLOWED_BYTES >> 20
    );
    Ok(zstd::Decoder::new(File::open(path)?)?)
}

#[derive(Clone, Copy, PartialEq)]
pub enum SideFileKind {
    /// JSON that the agent replaces as it goes. Only the latest version matters.
    State,
    /// A tool's output that was too long for the log.
    Output,
}

pub struct SideFile {
    pub path: PathBuf,
    pub kind: SideFileKind,
}

impl SideFile {
    pub fn state(path: PathBuf) -> Self {
        let kind = SideFileKind::State;
        Self { path, kind }
    }

    pub fn outputs_under(folder: PathBuf) -> impl Iterator<Item = Self> {
        let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|entry| Self {
            kind: match entry.path().extension() {
                Some(extension) if extension == "json" => SideFileKind::State,
                _ => SideFileKind::Output,
            },
            path: entry.into_path(),
        })
    }
}
