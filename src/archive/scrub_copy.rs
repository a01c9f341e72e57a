//! Removes scrubbed strings from one archived copy of a session.

use anyhow::Result;

use super::draft::{SessionDraft, earlier_version_name};
use super::git::{Tree, TreeEntry};
use super::headline::recompute_headline;
use super::layout::{
    ContentRef, NativeChunk, RebuildInfo, Turn, escape_name, to_pretty_json, unescape_name,
};
use super::scrub_metadata::scrub_metadata;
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
        let native_files = self.scrub_native_folder(&native_files)?;
        self.draft.native_files = self.scrub_file_names(native_files, &session.path);

        let original_turns = turns.to_vec();
        for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
            part.content = self.scrub_object(part.content)?;
        }
        if *turns != original_turns && self.may_hide_secret(session, &original_turns)? {
            session.headline = recompute_headline(self.stored, &original_turns, self.redactor)?;
        }
        scrub_metadata(session, self.redactor)?;

        if let Some(mut rebuild_info) = rebuild_info {
            let before = to_pretty_json(&rebuild_info)?;
            scrub_metadata(&mut rebuild_info, self.redactor)?;
            if to_pretty_json(&rebuild_info)? != before {
                self.draft.set_rebuild_info(&rebuild_info)?;
            }
        }
        Ok(())
    }

    /// Returns whether the headline may hold a scrubbed string in a form that no rule finds: cut
    /// short, or with the line breaks of the prompt replaced.
    fn may_hide_secret(&self, session: &Session, turns: &[Turn]) -> Result<bool> {
        let is_shortened = session
            .headline
            .as_ref()
            .is_some_and(|text| text.ends_with('…'));
        Ok(is_shortened
            || session.headline == recompute_headline(self.stored, turns, &Redactor::new(false))?)
    }

    /// Renames the native files whose name holds a scrubbed string. The log at `log_path` keeps its
    /// name, by which it is read again and given back to its agent.
    fn scrub_file_names(&self, mut files: Tree, log_path: &str) -> Tree {
        let log_path = self.redactor.scrub_str(log_path).replace('\\', "/");
        let log_path = log_path.trim_end_matches(".zst");
        for (entry_name, entry) in files.0.clone() {
            let (escaped, version) =
                entry_name.split_at(entry_name.find('~').unwrap_or(entry_name.len()));
            let name = unescape_name(escaped);
            let scrubbed = self.redactor.scrub_str(&name);
            if scrubbed == name || log_path.ends_with(&*scrubbed) {
                continue;
            }
            files.0.remove(&entry_name);
            let mut new_name = escape_name(&scrubbed) + version;
            if files.get(&new_name).is_some() {
                new_name = earlier_version_name(&escape_name(&scrubbed), entry.oid());
            }
            files.set(new_name, entry);
        }
        files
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
