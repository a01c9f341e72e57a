//! Writes notes into the archive.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use super::NOTE_AGENT;
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, ObjectSpool, Oid, SessionCopy, SessionDraft, StagedObjects,
    TombstoneState, Turn, TurnPart,
};
use crate::model::{Message, Note, NoteState, Project, ProjectId, Role, Session, SessionKey};
use crate::redact::Redactor;
use crate::util::text::{pluralize, to_single_line};

/// A new note, or the next word on one.
pub struct Entry {
    pub id: String,
    pub project: ProjectId,
    pub time: Timestamp,
    pub text: String,
    pub tags: Vec<String>,
    pub state: NoteState,
    /// The session that it was promoted from.
    pub source: Option<SessionKey>,
    pub title: Option<String>,
}

pub struct Book<'a> {
    deja: &'a App,
    pub projects: BTreeMap<ProjectId, Project>,
    /// The copies of each note, this machine's first.
    notes: BTreeMap<String, Vec<(CopyLocation, ProjectId, Oid)>>,
}

impl<'a> Book<'a> {
    /// The caller holds the lock.
    pub fn read(deja: &'a App) -> Result<Self> {
        let mut book = Self {
            deja,
            projects: BTreeMap::new(),
            notes: BTreeMap::new(),
        };
        for (id, tip) in deja.archive.tips()? {
            let Some(contents) = tip
                .ok()
                .and_then(|tip| deja.archive.project_contents(&id, tip).ok())
            else {
                continue;
            };
            for (slot, tree) in contents
                .sessions
                .into_iter()
                .filter(|(slot, _)| slot.key.agent == NOTE_AGENT)
            {
                book.notes
                    .entry(slot.key.id.clone())
                    .or_default()
                    .push((slot, id.clone(), tree));
            }
            book.projects.insert(id, contents.project);
        }
        book.notes.values_mut().for_each(|copies| copies.sort());
        Ok(book)
    }

    /// Returns how many notes changed. An entry that is there already changes nothing.
    pub fn write(&self, lock: &ArchiveLock, mut entries: Vec<Entry>) -> Result<usize> {
        let App {
            archive,
            exclusions: privacy,
            config,
            ..
        } = self.deja;
        let (rules, spool) = (archive.removal_rules()?, archive.new_spool(lock)?);
        let redactor = config.redactor(&rules.scrubs);
        entries.sort_by(|a, b| (&a.id, a.time).cmp(&(&b.id, b.time)));
        let mut by_project: BTreeMap<_, (Vec<_>, StagedObjects)> = BTreeMap::new();
        for entries in entries.chunk_by(|a, b| a.id == b.id) {
            let (project, base) = self.base(&entries[0])?;
            let session = match &base {
                Some(base) => base.stored.session()?,
                None => self.blank(&entries[0], &redactor),
            };
            let (key, is_forgotten) = (
                session.key(),
                matches!(
                    rules.tombstone_for(&session),
                    Some((TombstoneState::Forgotten, _))
                ),
            );
            let is_buried = [Some(&key), entries[0].source.as_ref()]
                .into_iter()
                .flatten()
                .any(|key| privacy.is_forgotten_by_deja_vu(key, None));
            if is_forgotten || is_buried || self.deja.is_project_excluded(&self.projects[project]) {
                continue;
            }
            if let Some((tree, objects)) =
                extend(session, base.as_ref(), entries, &redactor, &spool)?
            {
                let (trees, all) = by_project
                    .entry(project)
                    .or_insert_with(|| (Vec::new(), spool.new_staging()));
                trees.push((CopyLocation::local(key), tree));
                all.append(objects);
            }
        }
        let mut changed = 0;
        for (project, (trees, objects)) in by_project {
            archive.commit_sessions(
                lock,
                &self.projects[project],
                &trees,
                objects,
                &format!("Save {}", pluralize(trees.len(), "note")),
            )?;
            changed += trees.len();
        }
        Ok(changed)
    }

    /// The fullest copy that has all of this machine's own, and the project that ours belongs in.
    fn base<'e>(&'e self, entry: &'e Entry) -> Result<(&'e ProjectId, Option<SessionCopy>)> {
        let copies = self.notes.get(&entry.id).map_or(&[][..], Vec::as_slice);
        let project = copies
            .first()
            .map_or(&entry.project, |(_, project, _)| project);
        let mut best: Option<SessionCopy> = None;
        for (_, _, tree) in copies.iter().filter(|(_, other, _)| other == project) {
            let copy = SessionCopy::open(self.deja.archive.open_session(project, *tree)?, *tree)?;
            if best
                .as_ref()
                .map_or(Ok(true), |best| copy.contains_all_turns_of(best))?
            {
                best = Some(copy);
            }
        }
        Ok((project, best))
    }

    fn blank(&self, entry: &Entry, redactor: &Redactor) -> Session {
        let title = redactor.redact_str(entry.title.as_ref().unwrap_or(&entry.text));
        Session {
            parent: entry.source.as_ref().map(|source| source.id.clone()),
            parent_agent: entry.source.as_ref().map(|source| source.agent.clone()),
            headline: Some(to_single_line(&title, Session::MAX_TITLE_LENGTH)),
            note: Some(Note::default()),
            ..Session::new(
                SessionKey::new(NOTE_AGENT, &entry.id),
                self.deja.machine_name(),
                entry.time,
            )
        }
    }
}

fn extend<'s>(
    mut session: Session,
    base: Option<&SessionCopy>,
    entries: &[Entry],
    redactor: &Redactor,
    spool: &'s ObjectSpool,
) -> Result<Option<(Oid, StagedObjects<'s>)>> {
    let mut draft = SessionDraft::new(base.map(|base| &base.stored), spool.new_staging())?;
    let (known, mut turns) = (base.map_or(&[][..], |base| &base.turns), Vec::new());
    let mut note: Note = session.note.take().unwrap_or_default();
    for entry in entries {
        let key = format!("t{}", entry.time.as_nanosecond());
        if known.iter().any(|turn| turn.key == key) {
            continue;
        }
        let tags: String = entry.tags.iter().map(|tag| format!(" #{tag}")).collect();
        let line = serde_json::to_string(&Message::new(
            Role::User,
            format!("{}{tags}", entry.text),
            Some(entry.time),
        ))? + "\n";
        let parts = vec![TurnPart {
            content: draft.add_content(&redactor.redact_json(line.as_bytes()))?,
            message_count: 1,
        }];
        turns.push(Turn {
            key,
            reader_version: 1,
            parts,
            flags: Default::default(),
            unknown: Default::default(),
        });
        note.tags = super::tidy(
            &note
                .tags
                .into_iter()
                .chain(
                    entry
                        .tags
                        .iter()
                        .map(|tag| redactor.redact_str(tag).into_owned()),
                )
                .collect::<Vec<_>>(),
        );
        if entry.time >= session.updated || base.is_some_and(|_| entries.len() == 1) {
            (note.state, session.updated) = (entry.state, entry.time);
        }
    }
    if turns.is_empty() {
        return Ok(None);
    }
    session.note = Some(note);
    draft.set_turns_from(known.len(), turns)?;
    draft.set_session(&session)?;
    draft.finish().map(Some)
}
