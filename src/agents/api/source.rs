//! The methods of [`Source`], which open a session in an agent's store and name its native files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::extract::Extract;
use super::lines::LineReader;
use super::types::{Extent, ListedSession, Source};
use crate::model::SessionKey;

const READ_BUFFER_BYTES: usize = 128 << 10;
/// A compressed log is refused as a decompression bomb if it expands more than this many times.
const MAX_COMPRESSION_RATIO: u64 = 200;
/// A compressed log may expand to this size whatever its ratio.
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;

impl ListedSession {
    /// Creates the entry for a session that takes up all of `file`.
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
        match &self.owner {
            Some(owner) => SessionKey::new(self.agent.id(), format!("{owner}:{}", self.id)),
            None => SessionKey::new(self.agent.id(), &self.id),
        }
    }

    /// Returns the source for one of the sessions that were listed in this file.
    pub fn for_listed_session(&self, session: &ListedSession) -> Self {
        // The format's version is part of the stamp, so that raising it has the session read again.
        let version = u64::from(self.agent.format.version());
        Self {
            id: session.id.clone(),
            extent: session.extent,
            size: session.size,
            stamp: session.stamp ^ (version << 32),
            ..self.clone()
        }
    }

    /// Returns a source for each session that is embedded in this source's archived records.
    pub fn embedded_in_archived_records(&self) -> Result<Vec<Self>> {
        let format = self.agent.format;
        if !format.may_embed_sessions(self) {
            return Ok(Vec::new());
        }
        let with_own_records = |session: &ListedSession| {
            let embedded = self.for_listed_session(session);
            Self {
                archived_records: Some(Arc::new(move || format.extract(&embedded))),
                ..self.for_listed_session(session)
            }
        };
        Ok(format
            .list_sessions(self)?
            .iter()
            .map(with_own_records)
            .collect())
    }

    /// Returns whether this source is the session `id`, or an unlisted file that holds it.
    pub fn contains_session(&self, id: &str) -> bool {
        if self.extent != Extent::Unlisted {
            return self.id == id;
        }
        let sessions = self.agent.format.list_sessions(self).unwrap_or_default();
        sessions.iter().any(|session| session.id == id)
    }

    /// Returns the log's modification time, which stands in when the records have no times.
    pub fn modified(&self) -> Option<Timestamp> {
        self.log.metadata().ok()?.modified().ok()?.try_into().ok()
    }

    pub fn is_compressed(&self) -> bool {
        let extension = self.log.extension().unwrap_or_default();
        extension == "zst" || extension == "zstd"
    }

    /// Opens the session's bytes as they are archived: decompressed, and without the other
    /// sessions in the file.
    pub fn open(&self) -> Result<Box<dyn BufRead>> {
        let input: Box<dyn Read> = match (&self.archived_records, self.extent) {
            (Some(load_records), _) => Box::new(rewind(load_records()?)?),
            (None, Extent::Extracted) => Box::new(rewind(self.agent.format.extract(self)?)?),
            (None, Extent::StartingAt(offset)) => {
                let mut file = File::open(&self.log)?;
                file.seek(SeekFrom::Start(offset))?;
                Box::new(file.take(self.size))
            }
            _ if self.is_compressed() => Box::new(open_compressed(&self.log)?),
            _ => Box::new(File::open(&self.log)?),
        };
        Ok(Box::new(BufReader::with_capacity(READ_BUFFER_BYTES, input)))
    }

    /// Visits each line of the whole file, whatever the extent. A line includes its newline.
    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut lines = LineReader::new(BufReader::new(File::open(&self.log)?));
        while let Some((line, _)) = lines.next_line()? {
            visit(line)?;
        }
        Ok(())
    }

    /// Returns the name under which the log's records are archived.
    pub fn native_name(&self) -> String {
        match self.extent {
            Extent::Extracted => format!("{}.records", self.id),
            _ if self.is_compressed() => self.native_name_of(&self.log.with_extension("")),
            _ => self.native_name_of(&self.log),
        }
    }

    /// Returns the name under which one of the session's files is archived: its path within the
    /// format's base folder, with `/` as the separator on every platform.
    pub fn native_name_of(&self, file: &Path) -> String {
        let base = self.agent.format.base_folder(self);
        let components = file.strip_prefix(base).unwrap_or(file).iter();
        Vec::from_iter(components.map(|name| name.to_string_lossy())).join("/")
    }
}

fn rewind(mut extract: Extract) -> Result<Extract> {
    extract.rewind()?;
    Ok(extract)
}

/// Opens a zstd file, unless it expands past the limits. A trial run measures it first, because
/// decompressing is far quicker than archiving.
fn open_compressed(path: &Path) -> Result<impl Read + use<>> {
    let compressed_bytes = path.metadata()?.len();
    let max_bytes = compressed_bytes
        .saturating_mul(MAX_COMPRESSION_RATIO)
        .max(ALWAYS_ALLOWED_BYTES);
    let mut trial = zstd::Decoder::new(File::open(path)?)?.take(max_bytes + 1);
    // A truncated frame is an error here too, but the real read reports it.
    let _ = std::io::copy(&mut trial, &mut std::io::sink());
    ensure!(
        trial.limit() > 0,
        "it unpacks to over {} MiB and over {MAX_COMPRESSION_RATIO} times its size",
        ALWAYS_ALLOWED_BYTES >> 20
    );
    Ok(zstd::Decoder::new(File::open(path)?)?)
}
