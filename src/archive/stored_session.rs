//! Reads one archived copy of a session: its metadata, turns, messages and native files.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::compress::{decompress, decompress_lines};
use super::git::{Oid, Repo, Tree};
use super::layout::{
    self, ContentRef, ENTRIES_PER_FOLDER, ListedPart, NativeChunk, RebuildInfo, Turn, TurnPart,
};
use crate::model::{Message, Session, SessionKind};

/// The JSON line of every tool call and tool output starts with this.
const TOOL_MESSAGE_PREFIX: &[u8] = br#"{"role":"tool-"#;
/// If more messages than this are wanted from a part, it is decompressed whole and its hash is checked.
const MAX_MESSAGES_PER_PARTIAL_READ: usize = 2;

/// One version of one copy of a session, opened for reading. Its contents are read on demand.
pub struct StoredSession {
    pub(super) repo: Repo,
    /// The session's own folder.
    pub(super) root: Tree,
    /// The `turns` folder, whose entries are the numbered folders.
    pub(super) turn_folders: Tree,
    diverged: Option<DivergedCopy>,
}

/// How to show a copy whose turns differ from those of its session: as a fork of that session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DivergedCopy {
    #[serde(rename = "id")]
    pub fork_id: String,
    /// The number of leading turns that the copy has in common with the session.
    #[serde(rename = "shared")]
    pub shared_turns: usize,
}

impl Repo {
    /// Decompresses an object and checks it against its hash.
    pub(super) fn read_content(&self, content: ContentRef) -> Result<Vec<u8>> {
        let damaged = || format!("object {} is damaged", content.hash);
        let plain = decompress(&self.read(content.oid)?).with_context(damaged)?;
        ensure!(blake3::hash(&plain) == content.hash, damaged());
        Ok(plain)
    }
}

impl StoredSession {
    pub fn open(repo: Repo, tree: Oid) -> Result<Self> {
        let root = repo.read_tree(tree)?;
        let turn_folders = repo.read_tree(root.get("turns"))?;
        Ok(Self {
            repo,
            root,
            turn_folders,
            diverged: None,
        })
    }

    /// Makes a diverged copy read as a fork, with the fork's id and its shared turns marked as
    /// inherited.
    pub fn with_divergence(self, diverged: Option<DivergedCopy>) -> Self {
        Self { diverged, ..self }
    }

    /// Returns whether this copy began as turns that deja wrote into the agent's store.
    pub fn is_rebuilt(&self) -> bool {
        self.root.get("rebuilt.json").is_some()
    }

    pub fn rebuild_info(&self) -> Result<Option<RebuildInfo>> {
        let read = |oid| {
            serde_json::from_slice(&self.repo.read(oid)?).context("rebuilt.json is not valid")
        };
        self.root.get("rebuilt.json").map(read).transpose()
    }

    /// Reads the session's metadata.
    pub fn session(&self) -> Result<Session> {
        let oid = self.root.get("session.json").context("no session.json")?;
        let mut session: Session =
            serde_json::from_slice(&self.repo.read(oid)?).context("session.json is not valid")?;
        if let Some(DivergedCopy { fork_id, .. }) = &self.diverged {
            session.parent = Some(std::mem::replace(&mut session.id, fork_id.clone()));
            (session.kind, session.parent_agent) = (SessionKind::Fork, None);
        }
        Ok(session)
    }

    pub fn turns(&self) -> Result<Vec<Turn>> {
        self.turns_from(0)
    }

    /// Returns the turns from position `first` on, without reading the folders before it.
    pub fn turns_from(&self, first: usize) -> Result<Vec<Turn>> {
        let mut turns = Vec::new();
        for number in first / ENTRIES_PER_FOLDER..self.turn_folders.0.len() {
            turns.extend(self.turns_in_folder(number)?);
        }
        turns.drain(..(first % ENTRIES_PER_FOLDER).min(turns.len()));
        Ok(turns)
    }

    pub fn turn(&self, position: usize) -> Result<Turn> {
        let (number, index) = (position / ENTRIES_PER_FOLDER, position % ENTRIES_PER_FOLDER);
        let turn = self.listed_turns(number, index..index + 1)?.pop();
        turn.with_context(|| format!("no turn {}", position + 1))
    }

    /// Returns whether the version of this copy whose tree is `other` has the same metadata and
    /// turns. That is so after `deja gc`, which changes only how they are compressed.
    pub fn has_same_turns_as(&self, other: Oid) -> Result<bool> {
        let other = Self::open(self.repo.clone(), other)?;
        let folder_count = self.turn_folders.0.len();
        if self.root.get("session.json") != other.root.get("session.json")
            || folder_count != other.turn_folders.0.len()
        {
            return Ok(false);
        }
        for number in (0..folder_count).rev() {
            if self.list_id(number)? != other.list_id(number)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns the id of the `list.json` in a numbered folder. Unlike the folder's own id, it does
    /// not depend on how the turns are compressed.
    fn list_id(&self, number: usize) -> Result<Option<Oid>> {
        let folder = self.turn_folders.get(&layout::numbered_folder_name(number));
        Ok(self.repo.read_tree(folder)?.get("list.json"))
    }

    /// Returns a hash that changes whenever a turn before `position` does. Computing it reads only
    /// one list of turns.
    pub fn digest_before(&self, position: usize) -> Result<[u8; 32]> {
        let mut hasher = blake3::Hasher::new();
        for number in 0..position / ENTRIES_PER_FOLDER {
            let oid = self.list_id(number)?;
            hasher.update(oid.as_ref().map_or(&[], |oid| oid.as_bytes()));
        }
        let folder = self.turns_in_folder(position / ENTRIES_PER_FOLDER)?;
        for turn in folder.iter().take(position % ENTRIES_PER_FOLDER) {
            let flags = turn.flags;
            hasher
                .update(&[flags.is_undone, flags.is_inherited, flags.is_superseded].map(u8::from));
            for part in &turn.parts {
                hasher.update(part.content.hash.as_bytes());
            }
        }
        Ok(hasher.finalize().into())
    }

    /// Reads the turns in one numbered folder. A missing folder has none.
    pub fn turns_in_folder(&self, number: usize) -> Result<Vec<Turn>> {
        self.listed_turns(number, 0..usize::MAX)
    }

    /// Reads the turns at these indexes in a numbered folder's list, without parsing the others.
    fn listed_turns(&self, number: usize, indexes: Range<usize>) -> Result<Vec<Turn>> {
        let name = layout::numbered_folder_name(number);
        let files = self.repo.read_tree(self.turn_folders.get(&name))?;
        let Some(list) = files.get("list.json") else {
            return Ok(Vec::new());
        };
        let invalid = || format!("turns/{name}/list.json is not valid");
        let list = self.repo.read(list)?;
        let entries: Vec<&RawValue> = serde_json::from_slice(&list).with_context(invalid)?;
        let resolve_part = |part: &ListedPart| {
            let file = TurnPart::file_name(&part.hash);
            let missing = || format!("turns/{name}/{file} is missing");
            let content = ContentRef {
                hash: part.hash.parse()?,
                oid: files.get(&file).with_context(missing)?,
            };
            Ok(TurnPart {
                content,
                message_count: part.message_count,
            })
        };
        let shared_turns = self.diverged.as_ref().map_or(0, |copy| copy.shared_turns);
        let resolve_turn = |(index, entry): (usize, &RawValue)| {
            let listed: Turn<ListedPart> =
                serde_json::from_str(entry.get()).with_context(invalid)?;
            let parts = listed.parts.iter().map(resolve_part);
            let mut turn = listed.with_parts(parts.collect::<Result<_>>()?);
            turn.flags.is_inherited |= number * ENTRIES_PER_FOLDER + index < shared_turns;
            Ok(turn)
        };
        let entries = entries.into_iter().enumerate();
        let wanted = entries.take(indexes.end).skip(indexes.start);
        wanted.map(resolve_turn).collect()
    }

    /// Decompresses an object and checks it against its hash.
    pub fn read_content(&self, content: ContentRef) -> Result<Vec<u8>> {
        self.repo.read_content(content)
    }

    pub fn part_messages(&self, part: &TurnPart) -> Result<Vec<Message>> {
        let plain = self.read_content(part.content)?;
        // Checking the UTF-8 once for the whole part saves checking it for each string.
        let lines = simdutf8::basic::from_utf8(&plain)?.lines();
        let messages: serde_json::Result<Vec<Message>> = lines.map(serde_json::from_str).collect();
        messages.with_context(|| format!("object {} holds an invalid message", part.content.hash))
    }

    /// Reads a part's first message without decompressing those after it.
    pub fn first_message_in_part(&self, part: &TurnPart) -> Result<Message> {
        Ok(self.messages_in_part(part, &[0])?.remove(0))
    }

    /// Reads the messages at these ascending positions, without decompressing those after them. The
    /// part's hash is not checked, so only git's checksum guards this read.
    fn messages_in_part(&self, part: &TurnPart, positions: &[usize]) -> Result<Vec<Message>> {
        let lines = decompress_lines(&self.repo.read(part.content.oid)?, positions)
            .with_context(|| format!("object {} is damaged", part.content.hash))?;
        lines.iter().map(|line| parse_message(line, part)).collect()
    }

    /// Reads the messages at these positions in a turn, without parsing the others. The positions
    /// must be in ascending order.
    pub fn messages_at(&self, turn: &Turn, positions: &[usize]) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        let mut part_start = 0;
        for part in &turn.parts {
            let part_range = part_start..part_start + part.message_count as usize;
            let line_numbers: Vec<usize> = positions
                .iter()
                .filter(|position| part_range.contains(position))
                .map(|position| position - part_start)
                .collect();
            let are_distinct = line_numbers.is_sorted_by(|a, b| a < b);
            match line_numbers.len() {
                0 => {}
                1..=MAX_MESSAGES_PER_PARTIAL_READ if are_distinct => {
                    messages.extend(self.messages_in_part(part, &line_numbers)?);
                }
                _ => {
                    let plain = self.read_content(part.content)?;
                    let lines: Vec<_> = split_lines(&plain).collect();
                    for number in line_numbers {
                        let line = lines.get(number).copied().unwrap_or_default();
                        messages.push(parse_message(line, part)?);
                    }
                }
            }
            part_start = part_range.end;
        }
        ensure!(
            messages.len() == positions.len(),
            "the index names a message that the archive lacks"
        );
        Ok(messages)
    }

    /// Reads a turn's messages other than tool activity, each with its position in the turn.
    pub fn conversation_messages(&self, turn: &Turn) -> Result<Vec<(usize, Message)>> {
        let mut messages = Vec::new();
        let mut part_start = 0;
        for part in &turn.parts {
            let plain = self.read_content(part.content)?;
            for (position, line) in (part_start..).zip(split_lines(&plain)) {
                if !line.starts_with(TOOL_MESSAGE_PREFIX) {
                    messages.push((position, parse_message(line, part)?));
                }
            }
            part_start += part.message_count as usize;
        }
        Ok(messages)
    }

    pub fn turn_messages(&self, turn: &Turn) -> Result<Vec<Message>> {
        let mut messages = Vec::with_capacity(turn.message_count());
        for part in &turn.parts {
            messages.extend(self.part_messages(part)?);
        }
        Ok(messages)
    }

    /// Lists the agent's own files that are archived, without their earlier versions.
    pub fn native_file_names(&self) -> Result<Vec<String>> {
        let files = self.repo.read_tree(self.root.get("native"))?;
        let current = files.folders().filter(|(entry, _)| !entry.contains('~'));
        Ok(current
            .map(|(entry, _)| layout::unescape_name(entry))
            .collect())
    }

    /// Returns whether a native file is archived and has no earlier version, which means that its
    /// agent has never removed anything from it.
    pub fn has_single_native_version(&self, name: &str) -> Result<bool> {
        let files = self.repo.read_tree(self.root.get("native"))?;
        let name = layout::escape_name(name);
        let earlier_prefix = format!("{name}~");
        let mut entries = files.folders();
        let has_earlier = entries.any(|(entry, _)| entry.starts_with(&earlier_prefix));
        Ok(files.get(&name).is_some() && !has_earlier)
    }

    /// Returns the chunks of one native file, in order. A missing file has none.
    pub fn native_chunks(&self, name: &str) -> Result<Vec<NativeChunk>> {
        let files = self.repo.read_tree(self.root.get("native"))?;
        self.chunks_of_file(files.get(&layout::escape_name(name)))
    }

    /// Returns the chunks of each version of one native file, starting with the current one.
    pub fn native_versions(&self, name: &str) -> Result<Vec<Vec<NativeChunk>>> {
        let files = self.repo.read_tree(self.root.get("native"))?;
        let earlier_prefix = format!("{}~", layout::escape_name(name));
        let mut versions = vec![self.native_chunks(name)?];
        for (entry, file) in files.folders() {
            if entry.starts_with(&earlier_prefix) {
                versions.push(self.chunks_of_file(Some(file))?);
            }
        }
        Ok(versions)
    }

    /// Returns the chunks of every native file, including earlier versions.
    pub fn all_native_chunks(&self) -> Result<Vec<NativeChunk>> {
        let mut chunks = Vec::new();
        for (_, file) in self.repo.read_tree(self.root.get("native"))?.folders() {
            chunks.extend(self.chunks_of_file(Some(file))?);
        }
        Ok(chunks)
    }

    fn chunks_of_file(&self, file: Option<Oid>) -> Result<Vec<NativeChunk>> {
        let mut chunks = Vec::new();
        for (_, folder) in self.repo.read_tree(file)?.folders() {
            chunks.extend(self.chunks_in_folder(Some(folder))?);
        }
        chunks.sort_by_key(|chunk| chunk.end_offset);
        Ok(chunks)
    }

    pub(super) fn chunks_in_folder(&self, folder: Option<Oid>) -> Result<Vec<NativeChunk>> {
        let entries = self.repo.read_tree(folder)?.0.into_iter();
        let chunks =
            entries.filter_map(|(name, entry)| NativeChunk::from_file_name(&name, entry.oid()));
        Ok(chunks.collect())
    }
}

/// Splits bytes into the lines that end in a newline, without the newline.
pub(super) fn split_lines(plain: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', plain)
        .map(move |end| &plain[std::mem::replace(&mut start, end + 1)..end])
}

fn parse_message(line: &[u8], part: &TurnPart) -> Result<Message> {
    serde_json::from_slice(line)
        .with_context(|| format!("object {} holds an invalid message", part.content.hash))
}
