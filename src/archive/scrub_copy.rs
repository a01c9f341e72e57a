//! Removes scrubbed strings from one archived copy of a session.

use anyhow::Result;

use super::draft::SessionDraft;
use super::git::{Tree, TreeEntry};
use super::headline::recompute_headline;
use super::layout::{ContentRef, NativeChunk, RebuildInfo, Turn};
use super::stored_session::StoredSession;
use crate::model::Session;
use crate::redact::Redactor;

/// Reads the objects of a copy, and stages new ones for those that hold a scrubbed string.
pub(super) struct CopyScrubber<'a, 'd, 's> {
    stored: &'a StoredSession,
    redactor: &'a Redactor,
    draft: &'a mut SessionDraft<'d, 's>,
}

impl<'a, 'd, 's> CopyScrubber<'a, 'd, 's> {
    pub fn new(
        stored: &'a StoredSession,
        redactor: &'a Redactor,
        draft: &'a mut SessionDraft<'d, 's>,
    ) -> Self {
        Self {
            stored,
            redactor,
            draft,
        }
    }

    /// Scrubs the copy. The caller must put `session` and `turns` into the draft afterwards.
    pub fn scrub(
        &mut self,
        session: &mut Session,
        turns: &mut [Turn],
        rebuild_info: Option<RebuildInfo>,
    ) -> Result<()> {
        let native_files = self.draft.native_files.clone();
        self.draft.native_files = self.scrub_native_folder(&native_files)?;

        let original_turns = turns.to_vec();
        for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
            part.content = self.scrub_object(part.content)?;
        }
        // A shortened headline may end within a scrubbed string, where no rule would find it.
        let is_shortened = |text: &String| text.ends_with('…');
        if *turns != original_turns && session.headline.as_ref().is_some_and(is_shortened) {
            session.headline = recompute_headline(self.stored, &original_turns, self.redactor)?;
        }
        let json = serde_json::to_vec(session)?;
        *session = serde_json::from_slice(self.redactor.redact_json(&json).bytes())?;

        if let Some(mut rebuild_info) = rebuild_info {
            let directory = self
                .redactor
                .redact_str(&rebuild_info.directory)
                .into_owned();
            if directory != rebuild_info.directory {
                rebuild_info.directory = directory;
                self.draft.set_rebuild_info(&rebuild_info)?;
            }
        }
        Ok(())
    }

    /// Returns the object without its scrubbed strings. It is the same object if it has none.
    fn scrub_object(&mut self, content: ContentRef) -> Result<ContentRef> {
        let plain = self.stored.read_content(content)?;
        self.draft.reuse_content([content]);
        self.draft
            .add_content(&self.redactor.redact_json_or_plain(&plain))
    }

    /// Scrubs every chunk below a folder of native files, and returns the new folder.
    fn scrub_native_folder(&mut self, folder: &Tree) -> Result<Tree> {
        let mut scrubbed = Tree::default();
        for (name, &entry) in &folder.0 {
            match (entry, NativeChunk::from_file_name(name, entry.oid())) {
                (TreeEntry::Folder(oid), _) => {
                    let subfolder = self.scrub_native_folder(&self.stored.repo.read_tree(oid)?)?;
                    let subfolder = subfolder.write(&mut self.draft.objects)?;
                    scrubbed.set(name, TreeEntry::Folder(subfolder));
                }
                (TreeEntry::File(_), Some(mut chunk)) => {
                    chunk.content = self.scrub_object(chunk.content)?;
                    scrubbed.set(chunk.file_name(), TreeEntry::File(chunk.content.oid));
                }
                (TreeEntry::File(_), None) => scrubbed.set(name, entry),
            }
        }
        Ok(scrubbed)
    }
}
