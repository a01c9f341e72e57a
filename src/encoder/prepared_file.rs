//! The file of a prepared model, which is mapped into memory and used in place.
//!
//! It holds [`MAGIC`], the token table, the other sections, an [`Index`] as JSON, and then the
//! length and the checksum of that JSON.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::linear::Linear;
use super::settings::Settings;
use super::tokenizer::TokenizerRules;
use crate::util::platform;

pub const FILE_NAME: &str = "encoder.bin";
const UNFINISHED_PREFIX: &str = "encoder.unfinished-";

/// The digit is the version of the format. Raise it when the layout or the quantisation changes.
const MAGIC: &[u8; 8] = b"dejaenc1";

/// Sections start on a cache line.
const ALIGNMENT: usize = 64;

/// A range of the file's bytes.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Section {
    start: usize,
    end: usize,
}

#[derive(Deserialize, Serialize)]
pub struct Contents {
    pub settings: Settings,
    pub tokenizer: TokenizerRules,
    pub vocabulary: Section,
    pub token_scores: Section,
    /// A row of `i8` for each token, to be multiplied by the token's entry in `token_scales`.
    pub token_table: Section,
    pub token_scales: Section,
    /// A row of `f32` for each position, which includes the vector of the first token type.
    pub position_table: Section,
    pub embedding_norm: LayerNorm,
    pub layers: Vec<Layer>,
}

#[derive(Deserialize, Serialize)]
pub struct Layer {
    /// Gives the query, key and value of a token side by side. The query is already scaled.
    pub attention_input: Linear,
    pub attention_output: Linear,
    pub attention_norm: LayerNorm,
    pub intermediate: Linear,
    pub output: Linear,
    pub output_norm: LayerNorm,
}

#[derive(Deserialize, Serialize)]
pub struct LayerNorm {
    pub scale: Section,
    pub bias: Section,
}

#[derive(Deserialize, Serialize)]
struct Index {
    contents: Contents,
    /// Covers the file up to the end of the token table.
    token_table_checksum: u64,
    /// Covers everything from there to the index.
    remainder_checksum: u64,
    /// The modification time that the file was given.
    modified: SystemTime,
}

#[derive(PartialEq)]
pub enum Check {
    Full,
    /// Skips the token table if the file has not been written to since it was prepared. The table
    /// can have 100 MB, of which a query reads a few rows.
    Quick,
}

pub struct PreparedFile {
    map: Mmap,
    pub contents: Contents,
}

impl PreparedFile {
    pub fn open(folder: &Path, check: Check) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let cannot_open = || format!("cannot open the model {}", path.display());
        let file = File::open(&path).with_context(cannot_open)?;
        // SAFETY: deja never changes this file in place. It renames a new file over it, which
        // leaves the mapped one as it is.
        let map = unsafe { Mmap::map(&file) }.with_context(cannot_open)?;
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        let contents = checked_contents(&map, modified.ok(), check)
            .with_context(|| format!("the model {} is damaged", path.display()))?;
        Ok(Self { map, contents })
    }

    pub fn section<T: Pod>(&self, section: Section) -> &[T] {
        bytemuck::cast_slice(&self.map[section.start..section.end])
    }
}

fn checked_contents(bytes: &[u8], modified: Option<SystemTime>, check: Check) -> Result<Contents> {
    ensure!(
        bytes.starts_with(MAGIC),
        "it is not in the format of this version of deja"
    );
    let (sections, index_json) =
        split_off_index(bytes).context("its end is missing or has changed")?;
    let index: Index = serde_json::from_slice(index_json)?;
    let (token_table, remainder) = sections
        .split_at_checked(index.contents.token_table.end)
        .context("part of it is missing")?;
    let trusts_token_table = check == Check::Quick && modified == Some(index.modified);
    ensure!(
        xxh3_64(remainder) == index.remainder_checksum
            && (trusts_token_table || xxh3_64(token_table) == index.token_table_checksum),
        "it does not match its checksum"
    );
    Ok(index.contents)
}

fn split_off_index(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (bytes, checksum) = bytes.split_last_chunk()?;
    let (bytes, length) = bytes.split_last_chunk()?;
    let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
    let (sections, index_json) = bytes.split_at(bytes.len().checked_sub(length)?);
    (xxh3_64(index_json) == u64::from_le_bytes(*checksum)).then_some((sections, index_json))
}

/// Writes a prepared model, which appears under its name only when it is complete.
pub struct Writer {
    output: BufWriter<NamedTempFile>,
    length: usize,
    hasher: Xxh3,
    token_table_checksum: u64,
}

impl Writer {
    pub fn create(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        // An interrupted conversion leaves a large file behind.
        for entry in std::fs::read_dir(folder)?.flatten() {
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(UNFINISHED_PREFIX)
            {
                std::fs::remove_file(entry.path())?;
            }
        }
        let mut writer = Self {
            output: BufWriter::new(NamedTempFile::with_prefix_in(UNFINISHED_PREFIX, folder)?),
            length: 0,
            hasher: Xxh3::new(),
            token_table_checksum: 0,
        };
        writer.append(MAGIC)?;
        Ok(writer)
    }

    /// Writes the token table, which must be the first section.
    pub fn token_table(&mut self, parts: impl Iterator<Item = Result<Vec<i8>>>) -> Result<Section> {
        let start = self.align()?;
        for part in parts {
            self.append(bytemuck::cast_slice(&part?))?;
        }
        self.token_table_checksum = self.hasher.digest();
        self.hasher.reset();
        Ok(Section {
            start,
            end: self.length,
        })
    }

    pub fn section<T: Pod>(&mut self, values: &[T]) -> Result<Section> {
        let start = self.align()?;
        self.append(bytemuck::cast_slice(values))?;
        Ok(Section {
            start,
            end: self.length,
        })
    }

    pub fn finish(mut self, contents: Contents, folder: &Path) -> Result<()> {
        // Every file system can store an even second, and a later write cannot get a past one.
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let modified = UNIX_EPOCH + Duration::from_secs((now / 2).saturating_sub(1) * 2);
        let index_json = serde_json::to_vec(&Index {
            contents,
            token_table_checksum: self.token_table_checksum,
            remainder_checksum: self.hasher.digest(),
            modified,
        })?;
        self.append(&index_json)?;
        self.append(&(index_json.len() as u64).to_le_bytes())?;
        self.append(&xxh3_64(&index_json).to_le_bytes())?;
        let file = self
            .output
            .into_inner()
            .map_err(|error| error.into_error())?;
        // If this fails, every open checks the whole file, which is only slower.
        let _ = file.as_file().set_modified(modified);
        file.as_file().sync_all()?;
        Ok(platform::persist(file, &folder.join(FILE_NAME))?)
    }

    fn align(&mut self) -> Result<usize> {
        let padding = self.length.next_multiple_of(ALIGNMENT) - self.length;
        self.append(&[0; ALIGNMENT][..padding])?;
        Ok(self.length)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.length += bytes.len();
        Ok(self.output.write_all(bytes)?)
    }
}
