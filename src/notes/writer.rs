//! Writes notes into the archive.

use std::collections::BTreeMap;

use anyhow::Result;

use super::entry::{NOTE_AGENT, NoteEntry, normalize_tags};
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, ObjectSpool, Oid, RemovalRules, SessionCopy, SessionDraft,
    StagedObjects, TombstoneState, Turn, TurnPart,
};
use crate::model::{Message, Note, Project, ProjectId, Role, Session, SessionKey};
use crate::redact::Redactor;
use crate::util::text::{pluralize, to_single_line};

/// Adds entries to notes, given the archive as it was when the writer was opened.
pub struct NoteWriter<'a> {
    app: &'a App,
    /// The archive's projects. Add a new project here before writing an entry for it.
    pub projects: BTreeMap<ProjectId, Project>,
    /// The copies of each note by its id, with this machine's copy first.
    pub(super) copies: BTreeMap<String, Vec<NoteCopy>>,
}

/// One machine's copy of a note in the archive.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct NoteCopy {
    pub location: CopyLocation,
    pub project: ProjectId,
    pub tree: Oid,
}

/// The changed notes of one project, ready to commit.
struct PendingCommit<'s> {
    trees: Vec<(CopyLocation, Oid)>,
    objects: StagedObjects<'s>,
}

impl<'a> NoteWriter<'a> {
    /// Lists the archive's projects and notes, skipping any repository that cannot be read. The
    /// caller must hold the archive's lock.
    pub fn open(app: &'a App) -> Result<Self> {
        let mut projects = BTreeMap::new();
        let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, tip) in app.archive.tips()? {
            let Ok(tip) = tip else { continue };
            let Ok(contents) = app.archive.project_contents(&id, tip) else {
                continue;
            };
            for (location, tree) in contents.sessions {
                if location.key.agent == NOTE_AGENT && !location.key.is_label_change() {
                    let note_copies = copies.entry(location.key.id.clone()).or_default();
                    note_copies.push(NoteCopy {
                        location,
                        project: id.clone(),
                        tree,
                    });
                }
            }
            projects.insert(id, contents.project);
        }
        copies.values_mut().for_each(|copies| copies.sort());
        Ok(Self {
            app,
            projects,
            copies,
        })
    }

    /// Commits the entries, and returns how many notes changed. An entry is skipped if it is
    /// already in its note, if the note was forgotten, or if its project is excluded.
    pub fn write(&self, lock: &ArchiveLock, mut entries: Vec<NoteEntry>) -> Result<usize> {
        let archive = &self.app.archive;
        let rules = archive.removal_rules()?;
        let spool = archive.new_spool(lock)?;
        let redactor = self.app.config.redactor(&rules.scrubs)?;
        entries.sort_by(|a, b| (&a.note_id, a.time).cmp(&(&b.note_id, b.time)));

        let mut commits = BTreeMap::new();
        for entries in entries.chunk_by(|a, b| a.note_id == b.note_id) {
            let first_entry = &entries[0];
            let (project, base) = self.find_base_copy(first_entry)?;
            let session = match &base {
                Some(base) => base.stored.session()?,
                None => self.new_session(first_entry, &redactor),
            };
            if self.is_forgotten(&session, first_entry, &rules)
                || self.app.is_project_excluded(&self.projects[project])
            {
                continue;
            }
            let location = CopyLocation::local(session.key());
            if let Some((tree, objects)) =
                append_entries(session, base.as_ref(), entries, &redactor, &spool)?
            {
                let commit = commits.entry(project).or_insert_with(|| PendingCommit {
                    trees: Vec::new(),
                    objects: spool.new_staging(),
                });
                commit.trees.push((location, tree));
                commit.objects.append(objects);
            }
        }

        let mut changed = 0;
        for (project, PendingCommit { trees, objects }) in commits {
            let message = format!("Save {}", pluralize(trees.len(), "note"));
            archive.commit_sessions(lock, &self.projects[project], &trees, objects, &message)?;
            changed += trees.len();
        }
        Ok(changed)
    }

    /// Returns the project in which to write an entry's note, and the copy to add to, if the note
    /// exists. That is the fullest copy which has every turn of this machine's own.
    fn find_base_copy<'e>(
        &'e self,
        entry: &'e NoteEntry,
    ) -> Result<(&'e ProjectId, Option<SessionCopy>)> {
        let copies = self
            .copies
            .get(&entry.note_id)
            .map_or(&[][..], Vec::as_slice);
        let project = copies.first().map_or(&entry.project, |copy| &copy.project);
        let mut best: Option<SessionCopy> = None;
        for copy in copies.iter().filter(|copy| copy.project == *project) {
            let stored = self.app.archive.open_session(project, copy.tree)?;
            let candidate = SessionCopy::open(stored, copy.tree)?;
            let is_at_least_as_full = match &best {
                Some(best) => candidate.contains_all_turns_of(best)?,
                None => true,
            };
            if is_at_least_as_full {
                best = Some(candidate);
            }
        }
        Ok((project, best))
    }

    /// Returns the metadata of a note that has no turns yet.
    fn new_session(&self, entry: &NoteEntry, redactor: &Redactor) -> Session {
        let title = redactor.redact_str(entry.title.as_ref().unwrap_or(&entry.text));
        let key = SessionKey::new(NOTE_AGENT, &entry.note_id);
        let source = entry.promoted_from.as_ref();
        Session {
            parent: source.map(|source| source.id.clone()),
            parent_agent: source.map(|source| source.agent.clone()),
            headline: Some(to_single_line(&title, Session::MAX_TITLE_LENGTH)),
            note: Some(Note::default()),
            ..Session::new(key, self.app.machine_name(), entry.time)
        }
    }

    /// Returns whether a tombstone covers the note. One from deja-vu also does so if it is for the
    /// session that the note was made from.
    fn is_forgotten(&self, note: &Session, entry: &NoteEntry, rules: &RemovalRules) -> bool {
        let has_deja_vu_tombstone =
            |key: &SessionKey| self.app.exclusions.is_forgotten_by_deja_vu(key, None);
        matches!(
            rules.tombstone_for(note),
            Some((TombstoneState::Forgotten, _))
        ) || has_deja_vu_tombstone(&note.key())
            || entry
                .promoted_from
                .as_ref()
                .is_some_and(has_deja_vu_tombstone)
    }
}

/// Adds a turn to a note for each entry that `base` lacks. Returns the note's new tree and its
/// objects, or `None` if nothing was added.
fn append_entries<'s>(
    mut session: Session,
    base: Option<&SessionCopy>,
    entries: &[NoteEntry],
    redactor: &Redactor,
    spool: &'s ObjectSpool,
) -> Result<Option<(Oid, StagedObjects<'s>)>> {
    let mut draft = SessionDraft::new(base.map(|base| &base.stored), spool.new_staging())?;
    let existing_turns = base.map_or(&[][..], |base| &base.turns);
    // A single update to an existing note sets its state even if its time is not the latest.
    let is_single_update = base.is_some() && entries.len() == 1;
    let mut note = session.note.take().unwrap_or_default();
    let mut new_turns = Vec::new();
    for entry in entries {
        let key = format!("t{}", entry.time.as_nanosecond());
        if existing_turns.iter().any(|turn| turn.key == key) {
            continue;
        }
        // A secret is recognised only in its own letter case, which a tag is about to lose.
        let redacted_tags = entry
            .tags
            .iter()
            .map(|tag| redactor.redact_str(tag).into_owned());
        let tags = normalize_tags(&Vec::from_iter(redacted_tags));
        let content =
            draft.add_content(&redactor.redact_json(message_line(entry, &tags)?.as_bytes()))?;
        new_turns.push(Turn {
            key,
            reader_version: 1,
            parts: vec![TurnPart {
                content,
                message_count: 1,
            }],
            flags: Default::default(),
            copied_messages: 0,
            unknown: Default::default(),
        });
        note.tags.extend(tags);
        note.tags = normalize_tags(&note.tags);
        if entry.time >= session.updated || is_single_update {
            note.state = entry.state;
            session.updated = entry.time;
            if let Some(title) = &entry.title {
                let title = redactor.redact_str(title);
                session.headline = Some(to_single_line(&title, Session::MAX_TITLE_LENGTH));
            }
        }
    }
    if new_turns.is_empty() {
        return Ok(None);
    }
    session.note = Some(note);
    draft.set_turns_from(existing_turns.len(), new_turns)?;
    draft.set_session(&session)?;
    draft.finish().map(Some)
}

/// Serialises an entry as a user message. Its tags are appended so that a search finds them.
fn message_line(entry: &NoteEntry, tags: &[String]) -> Result<String> {
    let tags: String = tags.iter().map(|tag| format!(" #{tag}")).collect();
    let message = Message::new(
        Role::User,
        format!("{}{tags}", entry.text),
        Some(entry.time),
    );
    Ok(serde_json::to_string(&message)? + "\n")
}
