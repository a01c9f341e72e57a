//! Writing the next version of one session. Whatever is not set stays as it was.

use std::collections::HashMap;

use anyhow::Result;

use super::compress::compress;
use super::git::{Entry, Objects, Oid, Tree};
use super::layout::{self, Content, ListedPart, PER_FOLDER, Part, Piece, Rebuilt, Turn};
use super::stored::Stored;
use crate::model::Session;
use crate::redact::Redacted;

pub struct Draft<'a, 's> {
    stored: Option<&'a Stored>,
    pub(super) objects: Objects<'s>,
    root: Tree,
    pub(super) native: Tree,
    known: HashMap<blake3::Hash, Oid>,
}

impl<'a, 's> Draft<'a, 's> {
    pub fn new(stored: Option<&'a Stored>, objects: Objects<'s>) -> Result<Self> {
        let mut draft = Self {
            stored,
            objects,
            root: stored.map(|stored| stored.root.clone()).unwrap_or_default(),
            native: Tree::default(),
            known: HashMap::new(),
        };
        draft.native = draft.tree(draft.root.get("native"))?;
        Ok(draft)
    }

    /// Spares compressing this content again, perhaps to other bytes with another zstd.
    pub fn reuse(&mut self, contents: impl IntoIterator<Item = Content>) {
        let pairs = contents.into_iter().map(|c| (c.hash, c.oid));
        self.known.extend(pairs);
    }

    pub fn add(&mut self, plain: &Redacted) -> Result<Content> {
        let hash = blake3::hash(plain.bytes());
        let oid = match self.known.get(&hash) {
            Some(oid) => *oid,
            None => self.objects.add_file(&compress(plain.bytes())?)?,
        };
        self.known.insert(hash, oid);
        Ok(Content { hash, oid })
    }

    pub fn set_session(&mut self, session: &Session) -> Result<()> {
        self.set_file("session.json", session)
    }

    pub fn set_rebuilt(&mut self, rebuilt: &Rebuilt) -> Result<()> {
        self.set_file("rebuilt.json", rebuilt)
    }

    fn set_file(&mut self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        let oid = self.objects.add_file(super::to_json(value)?.as_bytes())?;
        self.root.set(name, Entry::File(oid));
        Ok(())
    }

    /// Replaces the turns from position `first` on; there are never fewer than before.
    pub fn set_turns(&mut self, first: usize, turns: Vec<Turn>) -> Result<()> {
        let (folders, mut all) = match self.stored {
            Some(old) => (old.turn_folders.clone(), old.folder(first / PER_FOLDER)?),
            None => Default::default(),
        };
        all.truncate(first % PER_FOLDER);
        all.extend(turns);
        self.write_folders(folders, first / PER_FOLDER, &all)
    }

    pub(super) fn replace_turns(&mut self, turns: Vec<Turn>) -> Result<()> {
        self.write_folders(Tree::default(), 0, &turns)
    }

    fn write_folders(&mut self, mut folders: Tree, first: usize, turns: &[Turn]) -> Result<()> {
        for (number, turns) in (first..).zip(turns.chunks(PER_FOLDER)) {
            let folder = self.write_turns(turns)?;
            folders.set(layout::folder_name(number), Entry::Folder(folder));
        }
        let oid = folders.write(&mut self.objects)?;
        self.root.set("turns", Entry::Folder(oid));
        Ok(())
    }

    fn write_turns(&mut self, turns: &[Turn]) -> Result<Oid> {
        let mut folder = Tree::default();
        let mut lines = Vec::new();
        for turn in turns {
            let mut listed = Vec::new();
            for Part { content, messages } in &turn.parts {
                folder.set(Part::file_name(&content.hash), Entry::File(content.oid));
                listed.push(ListedPart {
                    hash: content.hash.to_string(),
                    messages: *messages,
                });
            }
            lines.push(serde_json::to_string(&turn.with_parts(listed))?);
        }
        let list = format!("[\n{}\n]\n", lines.join(",\n"));
        let list = self.objects.add_file(list.as_bytes())?;
        folder.set("list.json", Entry::File(list));
        folder.write(&mut self.objects)
    }

    pub fn set_native(&mut self, name: &str, pieces: &[Piece]) -> Result<()> {
        self.write_native(name, Tree::default(), 0, pieces)
    }

    pub fn append_native(&mut self, name: &str, pieces: &[Piece]) -> Result<()> {
        let folders = self.tree(self.native.get(&layout::escape(name)))?;
        let last = folders.0.len().saturating_sub(1);
        let mut all = match self.stored {
            Some(old) => old.pieces_in(folders.get(&layout::folder_name(last)))?,
            None => Vec::new(),
        };
        all.extend(pieces);
        self.write_native(name, folders, last, &all)
    }

    /// Keeps the present version of a file that the agent has rewritten, under another name.
    pub fn retire_native(&mut self, name: &str) {
        let name = layout::escape(name);
        if let Some(entry) = self.native.0.remove(&name) {
            let version = entry.oid().to_hex_with_len(12).to_string();
            self.native.set(format!("{name}~{version}"), entry);
        }
    }

    pub(super) fn drop_native(&mut self) {
        self.native.0.clear();
        self.root.0.remove("native");
    }

    fn write_native(
        &mut self,
        name: &str,
        mut folders: Tree,
        first: usize,
        pieces: &[Piece],
    ) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        }
        for (number, pieces) in (first..).zip(pieces.chunks(PER_FOLDER)) {
            let entry = |piece: &Piece| (piece.file_name(), Entry::File(piece.content.oid));
            let folder = Tree(pieces.iter().map(entry).collect()).write(&mut self.objects)?;
            folders.set(layout::folder_name(number), Entry::Folder(folder));
        }
        let file = folders.write(&mut self.objects)?;
        self.native.set(layout::escape(name), Entry::Folder(file));
        Ok(())
    }

    fn tree(&self, oid: Option<Oid>) -> Result<Tree> {
        self.stored
            .map_or_else(|| Ok(Tree::default()), |stored| stored.repo.tree(oid))
    }

    /// The session's tree, and the objects that it needs.
    pub fn finish(mut self) -> Result<(Oid, Objects<'s>)> {
        if !self.native.0.is_empty() {
            let native = self.native.write(&mut self.objects)?;
            self.root.set("native", Entry::Folder(native));
        }
        Ok((self.root.write(&mut self.objects)?, self.objects))
    }
}
