//! Builds the git tree for the next version of one session.

use std::collections::HashMap;

use anyhow::Result;

use super::compress::{compress, compress_lines};
use super::git::{Oid, StagedObjects, Tree, TreeEntry};
use super::layout::{
    self, ContentRef, ENTRIES_PER_FOLDER, ListedPart, NativeChunk, RebuildInfo, Turn, TurnPart,
    to_pretty_json,
};
use super::stored_session::StoredSession;
use crate::model::Session;
use crate::redact::Redacted;

/// An earlier version of a native file is named with this many hex digits of its tree's id.
const VERSION_SUFFIX_DIGITS: usize = 12;

/// The next version of a session, under construction. Whatever is not set stays as it is in the
/// previous version.
pub struct SessionDraft<'a, 's> {
    previous: Option<&'a StoredSession>,
    pub(super) objects: StagedObjects<'s>,
    /// The session's own folder.
    root: Tree,
    /// The `native` folder, which holds the agent's own files.
    pub(super) native_files: Tree,
    /// The blobs that already exist, by the hash of their uncompressed bytes.
    oid_by_hash: HashMap<blake3::Hash, Oid>,
}

impl<'a, 's> SessionDraft<'a, 's> {
    pub fn new(previous: Option<&'a StoredSession>, objects: StagedObjects<'s>) -> Result<Self> {
        let mut draft = Self {
            previous,
            objects,
            root: previous
                .map(|previous| previous.root.clone())
                .unwrap_or_default(),
            native_files: Tree::default(),
            oid_by_hash: HashMap::new(),
        };
        draft.native_files = draft.read_previous_tree(draft.root.get("native"))?;
        Ok(draft)
    }

    /// Registers archived objects so that equal content is not compressed again. Another version of
    /// zstd could compress it to different bytes, which would store it twice.
    pub fn reuse_content(&mut self, contents: impl IntoIterator<Item = ContentRef>) {
        let pairs = contents.into_iter().map(|c| (c.hash, c.oid));
        self.oid_by_hash.extend(pairs);
    }

    /// Calls [`Self::reuse_content`] for every part of these turns.
    pub fn reuse_turns(&mut self, turns: &[Turn]) {
        let parts = turns.iter().flat_map(|turn| &turn.parts);
        self.reuse_content(parts.map(|part| part.content));
    }

    /// Compresses and stages an object, unless an equal one is known.
    pub fn add_content(&mut self, plain: &Redacted) -> Result<ContentRef> {
        self.add_compressed(plain, compress)
    }

    /// Does the same for a part of a turn, of which a search reads single messages.
    pub fn add_turn_part(&mut self, plain: &Redacted) -> Result<ContentRef> {
        self.add_compressed(plain, compress_lines)
    }

    fn add_compressed(
        &mut self,
        plain: &Redacted,
        compress: fn(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<ContentRef> {
        let hash = blake3::hash(plain.bytes());
        let oid = match self.oid_by_hash.get(&hash) {
            Some(oid) => *oid,
            None => self.objects.add_file(&compress(plain.bytes())?)?,
        };
        self.oid_by_hash.insert(hash, oid);
        Ok(ContentRef { hash, oid })
    }

    /// Returns content of the session's previous version, or `None` if it cannot be read.
    pub fn read_previous_content(&self, content: ContentRef) -> Option<Vec<u8>> {
        self.previous?.read_content(content).ok()
    }

    pub fn set_session(&mut self, session: &Session) -> Result<()> {
        self.set_json_file("session.json", session)
    }

    pub fn set_rebuild_info(&mut self, rebuild_info: &RebuildInfo) -> Result<()> {
        self.set_json_file("rebuilt.json", rebuild_info)
    }

    fn set_json_file(&mut self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        let oid = self.objects.add_file(to_pretty_json(value)?.as_bytes())?;
        self.root.set(name, TreeEntry::File(oid));
        Ok(())
    }

    /// Replaces the turns from position `first` on. The session must not end up with fewer turns
    /// than it had.
    pub fn set_turns_from(&mut self, first: usize, turns: Vec<Turn>) -> Result<()> {
        let (mut folders, mut entries): (Tree, _) = match self.previous {
            Some(previous) => (
                previous.turn_folders.clone(),
                previous.turns_in_folder(first / ENTRIES_PER_FOLDER)?,
            ),
            None => Default::default(),
        };
        let is_earlier = |name: &str| {
            let number = name.parse::<usize>().ok();
            number.is_none_or(|number| number < first / ENTRIES_PER_FOLDER)
        };
        folders.0.retain(|name, _| is_earlier(name));
        entries.truncate(first % ENTRIES_PER_FOLDER);
        entries.extend(turns);
        self.write_turn_folders(folders, first / ENTRIES_PER_FOLDER, &entries)
    }

    /// Replaces all turns, without reading the previous ones.
    pub(super) fn replace_all_turns(&mut self, turns: Vec<Turn>) -> Result<()> {
        self.write_turn_folders(Tree::default(), 0, &turns)
    }

    /// Writes `turns` to numbered folders, starting with the number `first`, and adds those to
    /// `folders`.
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

    /// Writes one numbered folder, which holds the turns' parts and their `list.json`.
    fn write_turn_folder(&mut self, turns: &[Turn]) -> Result<Oid> {
        let mut folder = Tree::default();
        let mut lines = Vec::new();
        for turn in turns {
            let mut listed = Vec::new();
            for TurnPart {
                content,
                message_count,
            } in &turn.parts
            {
                folder.set(
                    TurnPart::file_name(&content.hash),
                    TreeEntry::File(content.oid),
                );
                listed.push(ListedPart {
                    hash: content.hash.to_string(),
                    message_count: *message_count,
                });
            }
            lines.push(serde_json::to_string(&turn.with_parts(listed))?);
        }
        let list = format!("[\n{}\n]\n", lines.join(",\n"));
        let list = self.objects.add_file(list.as_bytes())?;
        folder.set("list.json", TreeEntry::File(list));
        folder.write(&mut self.objects)
    }

    /// Replaces one of the agent's own files. It does nothing if there are no chunks.
    pub fn set_native_file(&mut self, name: &str, chunks: &[NativeChunk]) -> Result<()> {
        self.write_native_file(name, Tree::default(), 0, chunks)
    }

    /// Adds chunks to the end of one of the agent's own files.
    pub fn append_to_native_file(&mut self, name: &str, chunks: &[NativeChunk]) -> Result<()> {
        let folders = self.read_previous_tree(self.native_files.get(&layout::escape_name(name)))?;
        let last = folders.0.len().saturating_sub(1);
        let mut entries = match self.previous {
            Some(previous) => {
                previous.chunks_in_folder(folders.get(&layout::numbered_folder_name(last)))?
            }
            None => Vec::new(),
        };
        entries.extend(chunks);
        self.write_native_file(name, folders, last, &entries)
    }

    /// Renames a native file to `<name>~<hash>`, so that it is kept after the agent has rewritten
    /// it.
    pub fn keep_as_earlier_version(&mut self, name: &str) {
        let name = layout::escape_name(name);
        if let Some(entry) = self.native_files.0.remove(&name) {
            self.native_files
                .set(earlier_version_name(&name, entry.oid()), entry);
        }
    }

    pub(super) fn remove_native_files(&mut self) {
        self.native_files.0.clear();
        self.root.0.remove("native");
    }

    /// Writes `chunks` to numbered folders, starting with the number `first`, and adds those to the
    /// file's `folders`.
    fn write_native_file(
        &mut self,
        name: &str,
        mut folders: Tree,
        first: usize,
        chunks: &[NativeChunk],
    ) -> Result<()> {
        if chunks.is_empty() {
            return Ok(());
        }
        for (number, chunks) in (first..).zip(chunks.chunks(ENTRIES_PER_FOLDER)) {
            let entry =
                |chunk: &NativeChunk| (chunk.file_name(), TreeEntry::File(chunk.content.oid));
            let folder = Tree(chunks.iter().map(entry).collect()).write(&mut self.objects)?;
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
        self.previous.map_or_else(
            || Ok(Tree::default()),
            |previous| previous.repo.read_tree(oid),
        )
    }

    /// Returns the id of the session's tree and the new objects that it needs.
    pub fn finish(mut self) -> Result<(Oid, StagedObjects<'s>)> {
        if !self.native_files.0.is_empty() {
            let native = self.native_files.write(&mut self.objects)?;
            self.root.set("native", TreeEntry::Folder(native));
        }
        Ok((self.root.write(&mut self.objects)?, self.objects))
    }
}

/// Returns the name for an earlier version of a native file, whose tree is `tree`.
pub(super) fn earlier_version_name(escaped_name: &str, tree: Oid) -> String {
    format!(
        "{escaped_name}~{}",
        tree.to_hex_with_len(VERSION_SUFFIX_DIGITS)
    )
}
