//! Writing the next version of one session. Whatever is not set stays as it was.

use std::collections::HashMap;

use anyhow::Result;

use super::compress::compress;
use super::git::{Oid, StagedObjects, Tree, TreeEntry};
use super::layout::{
    self, ContentRef, ENTRIES_PER_FOLDER, ListedPart, NativeChunk, RebuildInfo, Turn, TurnPart,
};
use super::stored::StoredSession;
use crate::model::Session;
use crate::redact::Redacted;

pub struct SessionDraft<'a, 's> {
    previous: Option<&'a StoredSession>,
    pub(super) objects: StagedObjects<'s>,
    root: Tree,
    pub(super) native_files: Tree,
    oid_by_hash: HashMap<blake3::Hash, Oid>,
}

impl<'a, 's> SessionDraft<'a, 's> {
    pub fn new(stored: Option<&'a StoredSession>, objects: StagedObjects<'s>) -> Result<Self> {
        let mut draft = Self {
            previous: stored,
            objects,
            root: stored.map(|stored| stored.root.clone()).unwrap_or_default(),
            native_files: Tree::default(),
            oid_by_hash: HashMap::new(),
        };
        draft.native_files = draft.read_previous_tree(draft.root.get("native"))?;
        Ok(draft)
    }

    /// Spares compressing this content again, perhaps to other bytes with another zstd.
    pub fn reuse_content(&mut self, contents: impl IntoIterator<Item = ContentRef>) {
        let pairs = contents.into_iter().map(|c| (c.hash, c.oid));
        self.oid_by_hash.extend(pairs);
    }

    pub fn add_content(&mut self, plain: &Redacted) -> Result<ContentRef> {
        let hash = blake3::hash(plain.bytes());
        let oid = match self.oid_by_hash.get(&hash) {
            Some(oid) => *oid,
            None => self.objects.add_file(&compress(plain.bytes())?)?,
        };
        self.oid_by_hash.insert(hash, oid);
        Ok(ContentRef { hash, oid })
    }

    pub fn set_session(&mut self, session: &Session) -> Result<()> {
        self.set_json_file("session.json", session)
    }

    pub fn set_rebuild_info(&mut self, rebuilt: &RebuildInfo) -> Result<()> {
        self.set_json_file("rebuilt.json", rebuilt)
    }

    fn set_json_file(&mut self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        let oid = self
            .objects
            .add_file(super::to_pretty_json(value)?.as_bytes())?;
        self.root.set(name, TreeEntry::File(oid));
        Ok(())
    }

    /// Replaces the turns from position `first` on; there are never fewer than before.
    pub fn set_turns_from(&mut self, first: usize, turns: Vec<Turn>) -> Result<()> {
        let (folders, mut all) = match self.previous {
            Some(old) => (
                old.turn_folders.clone(),
                old.turns_in_folder(first / ENTRIES_PER_FOLDER)?,
            ),
            None => Default::default(),
        };
        all.truncate(first % ENTRIES_PER_FOLDER);
        all.extend(turns);
        self.write_turn_folders(folders, first / ENTRIES_PER_FOLDER, &all)
    }

    pub(super) fn replace_all_turns(&mut self, turns: Vec<Turn>) -> Result<()> {
        self.write_turn_folders(Tree::default(), 0, &turns)
    }

    fn write_turn_folders(
        &mut self,
        mut folders: Tree,
        first: usize,
        turns: &[Turn],
    ) -> Result<()> {
        for (number, turns) in (first..).zip(turns.chunks(ENTRIES_PER_FOLDER)) {
            let folder = self.write_turn_folder(turns)?;
            folders.set(
                layout::numbered_folder_name(number),
                TreeEntry::Folder(folder),
            );
        }
        let oid = folders.write(&mut self.objects)?;
        self.root.set("turns", TreeEntry::Folder(oid));
        Ok(())
    }

    fn write_turn_folder(&mut self, turns: &[Turn]) -> Result<Oid> {
        let mut folder = Tree::default();
        let mut lines = Vec::new();
        for turn in turns {
            let mut listed = Vec::new();
            for TurnPart {
                content,
                message_count: messages,
            } in &turn.parts
            {
                folder.set(
                    TurnPart::file_name(&content.hash),
                    TreeEntry::File(content.oid),
                );
                listed.push(ListedPart {
                    hash: content.hash.to_string(),
                    message_count: *messages,
                });
            }
            lines.push(serde_json::to_string(&turn.with_parts(listed))?);
        }
        let list = format!("[\n{}\n]\n", lines.join(",\n"));
        let list = self.objects.add_file(list.as_bytes())?;
        folder.set("list.json", TreeEntry::File(list));
        folder.write(&mut self.objects)
    }

    pub fn set_native_file(&mut self, name: &str, pieces: &[NativeChunk]) -> Result<()> {
        self.write_native_file(name, Tree::default(), 0, pieces)
    }

    pub fn append_to_native_file(&mut self, name: &str, pieces: &[NativeChunk]) -> Result<()> {
        let folders = self.read_previous_tree(self.native_files.get(&layout::escape_name(name)))?;
        let last = folders.0.len().saturating_sub(1);
        let mut all = match self.previous {
            Some(old) => old.chunks_in_folder(folders.get(&layout::numbered_folder_name(last)))?,
            None => Vec::new(),
        };
        all.extend(pieces);
        self.write_native_file(name, folders, last, &all)
    }

    /// Keeps the present version of a file that the agent has rewritten, under another name.
    pub fn keep_as_earlier_version(&mut self, name: &str) {
        let name = layout::escape_name(name);
        if let Some(entry) = self.native_files.0.remove(&name) {
            let version = entry.oid().to_hex_with_len(12).to_string();
            self.native_files.set(format!("{name}~{version}"), entry);
        }
    }

    pub(super) fn remove_native_files(&mut self) {
        self.native_files.0.clear();
        self.root.0.remove("native");
    }

    fn write_native_file(
        &mut self,
        name: &str,
        mut folders: Tree,
        first: usize,
        pieces: &[NativeChunk],
    ) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        }
        for (number, pieces) in (first..).zip(pieces.chunks(ENTRIES_PER_FOLDER)) {
            let entry =
                |piece: &NativeChunk| (piece.file_name(), TreeEntry::File(piece.content.oid));
            let folder = Tree(pieces.iter().map(entry).collect()).write(&mut self.objects)?;
            folders.set(
                layout::numbered_folder_name(number),
                TreeEntry::Folder(folder),
            );
        }
        let file = folders.write(&mut self.objects)?;
        self.native_files
            .set(layout::escape_name(name), TreeEntry::Folder(file));
        Ok(())
    }

    fn read_previous_tree(&self, oid: Option<Oid>) -> Result<Tree> {
        self.previous
            .map_or_else(|| Ok(Tree::default()), |stored| stored.repo.read_tree(oid))
    }

    /// The session's tree, and the objects that it needs.
    pub fn finish(mut self) -> Result<(Oid, StagedObjects<'s>)> {
        if !self.native_files.0.is_empty() {
            let native = self.native_files.write(&mut self.objects)?;
            self.root.set("native", TreeEntry::Folder(native));
        }
        Ok((self.root.write(&mut self.objects)?, self.objects))
    }
}
