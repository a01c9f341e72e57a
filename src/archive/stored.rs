//! Reading one archived session.

use anyhow::{Context, Result, ensure};

use super::DivergedCopy;
use super::git::{Oid, Repo, Tree};
use super::layout::{
    self, ContentRef, ENTRIES_PER_FOLDER, ListedPart, NativeChunk, RebuildInfo, Turn, TurnPart,
};
use crate::model::{Message, Session, SessionKind};

pub struct StoredSession {
    pub(super) repo: Repo,
    pub(super) root: Tree,
    pub(super) turn_folders: Tree,
    diverged: Option<DivergedCopy>,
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

    /// Reads a copy that went its own way as a fork of its session.
    pub fn with_divergence(self, parting: Option<DivergedCopy>) -> Self {
        Self {
            diverged: parting,
            ..self
        }
    }

    pub fn is_rebuilt(&self) -> bool {
        self.root.get("rebuilt.json").is_some()
    }

    pub fn rebuild_info(&self) -> Result<Option<RebuildInfo>> {
        let read = |oid| {
            serde_json::from_slice(&self.repo.read(oid)?).context("rebuilt.json is not valid")
        };
        self.root.get("rebuilt.json").map(read).transpose()
    }

    pub fn session(&self) -> Result<Session> {
        let oid = self.root.get("session.json").context("no session.json")?;
        let mut session: Session =
            serde_json::from_slice(&self.repo.read(oid)?).context("session.json is not valid")?;
        if let Some(DivergedCopy { fork_id: id, .. }) = &self.diverged {
            session.parent = Some(std::mem::replace(&mut session.id, id.clone()));
            (session.kind, session.parent_agent) = (SessionKind::Fork, None);
        }
        Ok(session)
    }

    pub fn turns(&self) -> Result<Vec<Turn>> {
        self.turns_from(0)
    }

    /// Reads only the folders from that turn on.
    pub fn turns_from(&self, first: usize) -> Result<Vec<Turn>> {
        let mut turns = Vec::new();
        for number in first / ENTRIES_PER_FOLDER..self.turn_folders.0.len() {
            turns.extend(self.turns_in_folder(number)?);
        }
        turns.drain(..(first % ENTRIES_PER_FOLDER).min(turns.len()));
        Ok(turns)
    }

    pub fn turn(&self, position: usize) -> Result<Turn> {
        let mut turns = self
            .turns_in_folder(position / ENTRIES_PER_FOLDER)?
            .into_iter();
        let turn = turns.nth(position % ENTRIES_PER_FOLDER);
        turn.with_context(|| format!("no turn {}", position + 1))
    }

    /// Changes whenever a turn before `position` does, and costs one folder to compute.
    pub fn digest_before(&self, position: usize) -> Result<[u8; 32]> {
        let mut hasher = blake3::Hasher::new();
        for number in 0..position / ENTRIES_PER_FOLDER {
            let oid = self.turn_folders.get(&layout::numbered_folder_name(number));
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

    pub(super) fn turns_in_folder(&self, number: usize) -> Result<Vec<Turn>> {
        let name = layout::numbered_folder_name(number);
        let files = self.repo.read_tree(self.turn_folders.get(&name))?;
        let Some(list) = files.get("list.json") else {
            return Ok(Vec::new());
        };
        let listed: Vec<Turn<ListedPart>> = serde_json::from_slice(&self.repo.read(list)?)
            .with_context(|| format!("turns/{name}/list.json is not valid"))?;
        let locate = |part: &ListedPart| {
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
        let resolve = |turn: &Turn<ListedPart>| {
            Ok(turn.with_parts(turn.parts.iter().map(locate).collect::<Result<_>>()?))
        };
        let mut turns = listed.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        if let Some(DivergedCopy {
            shared_turns: shared,
            ..
        }) = self.diverged
        {
            let shared = turns
                .iter_mut()
                .take(shared.saturating_sub(number * ENTRIES_PER_FOLDER));
            shared.for_each(|turn| turn.flags.is_inherited = true);
        }
        Ok(turns)
    }

    /// An object's plain text, checked against its name.
    pub fn read_content(&self, content: ContentRef) -> Result<Vec<u8>> {
        let damaged = || format!("object {} is damaged", content.hash);
        let packed = self.repo.read(content.oid)?;
        let plain = super::compress::decompress(&packed).with_context(damaged)?;
        ensure!(blake3::hash(&plain) == content.hash, damaged());
        Ok(plain)
    }

    pub fn part_messages(&self, part: &TurnPart) -> Result<Vec<Message>> {
        let plain = self.read_content(part.content)?;
        let lines = std::str::from_utf8(&plain)?.lines();
        lines
            .map(|line| parse_message(line.as_bytes(), part))
            .collect()
    }

    /// One message, without unpacking those after it. Only git's checksum guards this read.
    pub fn message_in_part(&self, part: &TurnPart, position: usize) -> Result<Message> {
        let line = super::compress::decompress_line(&self.repo.read(part.content.oid)?, position);
        parse_message(
            &line.with_context(|| format!("object {} is damaged", part.content.hash))?,
            part,
        )
    }

    /// The messages at these positions in a turn, which must ascend. No other is parsed.
    pub fn messages_at(&self, turn: &Turn, positions: &[usize]) -> Result<Vec<Message>> {
        let (mut messages, mut first) = (Vec::new(), 0);
        for part in &turn.parts {
            let within = first..first + part.message_count as usize;
            match positions
                .iter()
                .filter(|at| within.contains(at))
                .collect::<Vec<_>>()[..]
            {
                [] => {}
                [only] => messages.push(self.message_in_part(part, only - first)?),
                ref many => {
                    let plain = self.read_content(part.content)?;
                    let lines: Vec<_> = split_lines(&plain).collect();
                    for at in many {
                        messages.push(parse_message(
                            lines.get(*at - first).unwrap_or(&&[][..]),
                            part,
                        )?);
                    }
                }
            }
            first = within.end;
        }
        ensure!(
            messages.len() == positions.len(),
            "the index names a message that the archive lacks"
        );
        Ok(messages)
    }

    /// A turn's prompts and replies, each with its position.
    pub fn conversation_messages(&self, turn: &Turn) -> Result<Vec<(usize, Message)>> {
        let (mut speech, mut first) = (Vec::new(), 0);
        for part in &turn.parts {
            let plain = self.read_content(part.content)?;
            for (at, line) in (first..)
                .zip(split_lines(&plain))
                .filter(|(_, line)| !line.starts_with(br#"{"role":"tool-"#))
            {
                speech.push((at, parse_message(line, part)?));
            }
            first += part.message_count as usize;
        }
        Ok(speech)
    }

    pub fn turn_messages(&self, turn: &Turn) -> Result<Vec<Message>> {
        let mut messages = Vec::with_capacity(turn.message_count());
        for part in &turn.parts {
            messages.extend(self.part_messages(part)?);
        }
        Ok(messages)
    }

    /// The names of the agent's own files, as the agent last had them.
    pub fn native_file_names(&self) -> Result<Vec<String>> {
        let files = self.repo.read_tree(self.root.get("native"))?;
        let current = files.folders().filter(|(entry, _)| !entry.contains('~'));
        Ok(current
            .map(|(entry, _)| layout::unescape_name(entry))
            .collect())
    }

    pub fn native_chunks(&self, name: &str) -> Result<Vec<NativeChunk>> {
        let files = self.repo.read_tree(self.root.get("native"))?;
        self.chunks_of_file(files.get(&layout::escape_name(name)))
    }

    /// The pieces of every file, earlier versions included.
    pub fn all_native_chunks(&self) -> Result<Vec<NativeChunk>> {
        let mut pieces = Vec::new();
        for (_, file) in self.repo.read_tree(self.root.get("native"))?.folders() {
            pieces.extend(self.chunks_of_file(Some(file))?);
        }
        Ok(pieces)
    }

    fn chunks_of_file(&self, file: Option<Oid>) -> Result<Vec<NativeChunk>> {
        let mut pieces = Vec::new();
        for (_, folder) in self.repo.read_tree(file)?.folders() {
            pieces.extend(self.chunks_in_folder(Some(folder))?);
        }
        pieces.sort_by_key(|piece| piece.end_offset);
        Ok(pieces)
    }

    pub(super) fn chunks_in_folder(&self, folder: Option<Oid>) -> Result<Vec<NativeChunk>> {
        let entries = self.repo.read_tree(folder)?.0.into_iter();
        let pieces =
            entries.filter_map(|(name, entry)| NativeChunk::from_file_name(&name, entry.oid()));
        Ok(pieces.collect())
    }
}

fn split_lines(plain: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', plain)
        .map(move |end| &plain[std::mem::replace(&mut start, end + 1)..end])
}

fn parse_message(line: &[u8], part: &TurnPart) -> Result<Message> {
    serde_json::from_slice(line)
        .with_context(|| format!("object {} holds an invalid message", part.content.hash))
}
