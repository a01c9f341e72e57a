//! Archives the files that an agent keeps beside a session's log, such as its state and long tool
//! output.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufReader, ErrorKind};

use anyhow::{Context, Result};

use super::native_file::CHUNK_BYTES;
use crate::agents::lines::LineReader;
use crate::agents::{self, SideFileKind, Source};
use crate::archive::{NativeChunk, SessionDraft, StoredSession};
use crate::redact::Redactor;
use crate::util::files;

/// A chunk does not end within this distance after the first line of a private key. A key is
/// recognised only from that line, so it must not be split.
const PRIVATE_KEY_BYTES: usize = 16 << 10;
/// A chunk of this size ends even if it may be within a private key.
const MAX_CHUNK_BYTES: usize = 8 * CHUNK_BYTES;

/// Archives each side file whose stamp differs from the one in `stamps`, and updates `stamps`. It
/// returns a warning for each file that exists but cannot be opened.
pub fn archive_side_files(
    source: &Source,
    stored: Option<&StoredSession>,
    redactor: &Redactor,
    stamps: &mut BTreeMap<String, u64>,
    draft: &mut SessionDraft,
) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let mut names = HashSet::new();
    for side_file in source.agent.format.side_files(source) {
        let path = &side_file.path;
        let opened = files::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = match opened {
            Ok(opened) => opened,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => {
                problems.push(format!("cannot read {}: {error}", path.display()));
                continue;
            }
        };
        let name = redactor
            .scrub_str(&source.native_name_of(path))
            .into_owned();
        // Two files can have the same name once it is scrubbed.
        if !names.insert(name.clone()) {
            draft.keep_as_earlier_version(&name);
            stamps.remove(&name);
        }
        let stamp = agents::file_stamp(&metadata);
        if stamps.get(&name) != Some(&stamp) {
            archive_side_file(file, side_file.kind, &name, stored, redactor, draft)
                .with_context(|| format!("cannot keep {}", path.display()))?;
            stamps.insert(name, stamp);
        }
    }
    Ok(problems)
}

/// Archives one side file as `name`. It is always read whole, because side files are small or
/// written once, and equal chunks are stored only once.
fn archive_side_file(
    file: File,
    kind: SideFileKind,
    name: &str,
    stored: Option<&StoredSession>,
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<()> {
    let archived = match stored {
        Some(stored) => stored.native_chunks(name)?,
        None => Vec::new(),
    };
    draft.reuse_content(archived.iter().map(|chunk| chunk.content));

    let mut lines = LineReader::new(BufReader::new(file));
    let mut chunks = Vec::new();
    let mut buffer = Vec::new();
    let mut end_offset = 0;
    let mut is_at_end = false;
    while !is_at_end {
        is_at_end = read_chunk(&mut lines, &mut buffer)?;
        if buffer.is_empty() {
            break;
        }
        end_offset += buffer.len() as u64;
        let content = draft.add_content(&match kind {
            SideFileKind::State => redactor.redact_json(&buffer),
            SideFileKind::Output => redactor.redact_plain(&buffer),
        })?;
        chunks.push(NativeChunk {
            end_offset,
            content,
        });
    }

    let has_shrunk = archived
        .last()
        .is_some_and(|chunk| chunk.end_offset > end_offset);
    if kind == SideFileKind::Output && has_shrunk {
        draft.keep_as_earlier_version(name);
    }
    draft.set_native_file(name, &chunks)
}

/// Replaces `buffer` with the lines of the next chunk, and returns whether it reached the end of
/// the file.
fn read_chunk(lines: &mut LineReader<BufReader<File>>, buffer: &mut Vec<u8>) -> Result<bool> {
    buffer.clear();
    while let Some((line, _)) = lines.next_line()? {
        buffer.extend_from_slice(line);
        if can_end_chunk(buffer) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn can_end_chunk(buffer: &[u8]) -> bool {
    if buffer.len() < CHUNK_BYTES {
        return false;
    }
    let tail = &buffer[buffer.len() - PRIVATE_KEY_BYTES..];
    buffer.len() >= MAX_CHUNK_BYTES || memchr::memmem::find(tail, b"-----BEGIN").is_none()
}
