//! Reading one archived session.

use anyhow::{Context, Result, ensure};

use super::Parting;
use super::git::{Oid, Repo, Tree};
use super::layout::{self, Content, ListedPart, PER_FOLDER, Part, Piece, Rebuilt, Turn};
use crate::model::{Kind, Message, Session};

pub struct Stored {
    pub(super) repo: Repo,
    pub(super) root: Tree,
    pub(super) turn_folders: Tree,
    parting: Option<Parting>,
}

impl Stored {
    pub fn open(repo: Repo, tree: Oid) -> Result<Self> {
        let root = repo.tree(tree)?;
        let turn_folders = repo.tree(root.get("turns"))?;
        Ok(Self {
            repo,
            root,
            turn_folders,
            parting: None,
        })
    }

    /// Reads a copy that went its own way as a fork of its session.
    pub fn parted(self, parting: Option<Parting>) -> Self {
        Self { parting, ..self }
    }

    pub fn is_rebuilt(&self) -> bool {
        self.root.get("rebuilt.json").is_some()
    }

    pub fn rebuilt(&self) -> Result<Option<Rebuilt>> {
        let read = |oid| {
            serde_json::from_slice(&self.repo.read(oid)?).context("rebuilt.json is not valid")
        };
        self.root.get("rebuilt.json").map(read).transpose()
    }

    pub fn session(&self) -> Result<Session> {
        let oid = self.root.get("session.json").context("no session.json")?;
        let mut session: Session =
            serde_json::from_slice(&self.repo.read(oid)?).context("session.json is not valid")?;
        if let Some(Parting { id, .. }) = &self.parting {
            session.parent = Some(std::mem::replace(&mut session.id, id.clone()));
            (session.kind, session.parent_harness) = (Kind::Fork, None);
        }
        Ok(session)
    }

    pub fn turns(&self) -> Result<Vec<Turn>> {
        self.turns_from(0)
    }

    /// Reads only the folders from that turn on.
    pub fn turns_from(&self, first: usize) -> Result<Vec<Turn>> {
        let mut turns = Vec::new();
        for number in first / PER_FOLDER..self.turn_folders.0.len() {
            turns.extend(self.folder(number)?);
        }
        turns.drain(..(first % PER_FOLDER).min(turns.len()));
        Ok(turns)
    }

    pub fn turn(&self, position: usize) -> Result<Turn> {
        let mut turns = self.folder(position / PER_FOLDER)?.into_iter();
        let turn = turns.nth(position % PER_FOLDER);
        turn.with_context(|| format!("no turn {}", position + 1))
    }

    /// Changes whenever a turn before `position` does, and costs one folder to compute.
    pub fn digest_before(&self, position: usize) -> Result<[u8; 32]> {
        let mut hasher = blake3::Hasher::new();
        for number in 0..position / PER_FOLDER {
            let oid = self.turn_folders.get(&layout::folder_name(number));
            hasher.update(oid.as_ref().map_or(&[], |oid| oid.as_bytes()));
        }
        let folder = self.folder(position / PER_FOLDER)?;
        for turn in folder.iter().take(position % PER_FOLDER) {
            let flags = turn.flags;
            hasher.update(&[flags.undone, flags.inherited, flags.superseded].map(u8::from));
            for part in &turn.parts {
                hasher.update(part.content.hash.as_bytes());
            }
        }
        Ok(hasher.finalize().into())
    }

    pub(super) fn folder(&self, number: usize) -> Result<Vec<Turn>> {
        let name = layout::folder_name(number);
        let files = self.repo.tree(self.turn_folders.get(&name))?;
        let Some(list) = files.get("list.json") else {
            return Ok(Vec::new());
        };
        let listed: Vec<Turn<ListedPart>> = serde_json::from_slice(&self.repo.read(list)?)
            .with_context(|| format!("turns/{name}/list.json is not valid"))?;
        let locate = |part: &ListedPart| {
            let file = Part::file_name(&part.hash);
            let missing = || format!("turns/{name}/{file} is missing");
            let content = Content {
                hash: part.hash.parse()?,
                oid: files.get(&file).with_context(missing)?,
            };
            Ok(Part {
                content,
                messages: part.messages,
            })
        };
        let resolve = |turn: &Turn<ListedPart>| {
            Ok(turn.with_parts(turn.parts.iter().map(locate).collect::<Result<_>>()?))
        };
        let mut turns = listed.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        if let Some(Parting { shared, .. }) = self.parting {
            let shared = turns
                .iter_mut()
                .take(shared.saturating_sub(number * PER_FOLDER));
            shared.for_each(|turn| turn.flags.inherited = true);
        }
        Ok(turns)
    }

    /// An object's plain text, checked against its name.
    pub fn plain(&self, content: Content) -> Result<Vec<u8>> {
        let damaged = || format!("object {} is damaged", content.hash);
        let packed = self.repo.read(content.oid)?;
        let plain = super::compress::decompress(&packed).with_context(damaged)?;
        ensure!(blake3::hash(&plain) == content.hash, damaged());
        Ok(plain)
    }

    pub fn messages(&self, part: &Part) -> Result<Vec<Message>> {
        let plain = self.plain(part.content)?;
        let lines = std::str::from_utf8(&plain)?.lines();
        lines.map(|line| parse(line.as_bytes(), part)).collect()
    }

    /// One message, without unpacking those after it. Only git's checksum guards this read.
    pub fn message(&self, part: &Part, position: usize) -> Result<Message> {
        let line = super::compress::line(&self.repo.read(part.content.oid)?, position);
        parse(
            &line.with_context(|| format!("object {} is damaged", part.content.hash))?,
            part,
        )
    }

    /// The messages at these positions in a turn, which must ascend. No other is parsed.
    pub fn messages_at(&self, turn: &Turn, positions: &[usize]) -> Result<Vec<Message>> {
        let (mut messages, mut first) = (Vec::new(), 0);
        for part in &turn.parts {
            let within = first..first + part.messages as usize;
            match positions
                .iter()
                .filter(|at| within.contains(at))
                .collect::<Vec<_>>()[..]
            {
                [] => {}
                [only] => messages.push(self.message(part, only - first)?),
                ref many => {
                    let plain = self.plain(part.content)?;
                    let lines: Vec<_> = lines(&plain).collect();
                    for at in many {
                        messages.push(parse(lines.get(*at - first).unwrap_or(&&[][..]), part)?);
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
    pub fn speech(&self, turn: &Turn) -> Result<Vec<(usize, Message)>> {
        let (mut speech, mut first) = (Vec::new(), 0);
        for part in &turn.parts {
            let plain = self.plain(part.content)?;
            for (at, line) in (first..)
                .zip(lines(&plain))
                .filter(|(_, line)| !line.starts_with(br#"{"role":"tool-"#))
            {
                speech.push((at, parse(line, part)?));
            }
            first += part.messages as usize;
        }
        Ok(speech)
    }

    pub fn turn_messages(&self, turn: &Turn) -> Result<Vec<Message>> {
        let mut messages = Vec::with_capacity(turn.messages());
        for part in &turn.parts {
            messages.extend(self.messages(part)?);
        }
        Ok(messages)
    }

    /// The names of the agent's own files, as the agent last had them.
    pub fn native_names(&self) -> Result<Vec<String>> {
        let files = self.repo.tree(self.root.get("native"))?;
        let current = files.folders().filter(|(entry, _)| !entry.contains('~'));
        Ok(current.map(|(entry, _)| layout::unescape(entry)).collect())
    }

    pub fn native(&self, name: &str) -> Result<Vec<Piece>> {
        let files = self.repo.tree(self.root.get("native"))?;
        self.pieces(files.get(&layout::escape(name)))
    }

    /// The pieces of every file, earlier versions included.
    pub fn all_native(&self) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for (_, file) in self.repo.tree(self.root.get("native"))?.folders() {
            pieces.extend(self.pieces(Some(file))?);
        }
        Ok(pieces)
    }

    fn pieces(&self, file: Option<Oid>) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for (_, folder) in self.repo.tree(file)?.folders() {
            pieces.extend(self.pieces_in(Some(folder))?);
        }
        pieces.sort_by_key(|piece| piece.end);
        Ok(pieces)
    }

    pub(super) fn pieces_in(&self, folder: Option<Oid>) -> Result<Vec<Piece>> {
        let entries = self.repo.tree(folder)?.0.into_iter();
        let pieces = entries.filter_map(|(name, entry)| Piece::parse(&name, entry.oid()));
        Ok(pieces.collect())
    }
}

fn lines(plain: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', plain)
        .map(move |end| &plain[std::mem::replace(&mut start, end + 1)..end])
}

fn parse(line: &[u8], part: &Part) -> Result<Message> {
    serde_json::from_slice(line)
        .with_context(|| format!("object {} holds an invalid message", part.content.hash))
}
