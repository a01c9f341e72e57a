//! Archives imported sessions, whose messages come from a file rather than from an agent's store.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;

use super::facts::SessionFacts;
use super::left_out::are_excluded;
use super::merge::{FreshTurn, merge_turns};
use super::read_state::ReadState;
use super::report::SnapshotReport;
use super::turn_builder::TurnBuilder;
use crate::agents::Event;
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, ObjectSpool, Oid, RemovalRules, SessionDraft, StagedObjects,
    StoredSession, TombstoneState, Turn, scrub_metadata,
};
use crate::model::{ProjectId, Session, SessionKey};
use crate::project::{self, ProjectIdentity};
use crate::redact::Redactor;
use crate::util::text::pluralize;

/// Imported turns are stored with this as their reader's version.
const IMPORT_READER_VERSION: u32 = 1;

/// The metadata of a session to import.
pub struct ImportedSession {
    pub session: Session,
    /// The name of the session's project. It is used only if the session has no directory.
    pub project_name: Option<String>,
    /// The file gave the session's times. Otherwise they are taken from its messages.
    pub has_times: bool,
}

/// Collects imported sessions. Nothing is committed before [`Self::commit`], so an invalid line
/// leaves the archive unchanged.
pub struct SessionImporter<'a> {
    app: &'a App,
    spool: &'a ObjectSpool,
    rules: RemovalRules,
    redactor: Redactor,
    state: ReadState,
    pending: BTreeMap<ProjectId, PendingCommit<'a>>,
    report: SnapshotReport,
}

/// The imported sessions that will be committed to one project.
struct PendingCommit<'a> {
    sessions: Vec<(CopyLocation, Oid)>,
    objects: StagedObjects<'a>,
}

/// Returns the location of a session's imported copy. It is a separate copy, so that it never
/// replaces what was read from the agent.
fn import_location(key: &SessionKey) -> CopyLocation {
    CopyLocation {
        native_id: Some(format!("import-{}", key.id)),
        ..CopyLocation::local(key.clone())
    }
}

impl<'a> SessionImporter<'a> {
    pub fn new(app: &'a App, _: &ArchiveLock, spool: &'a ObjectSpool) -> Result<Self> {
        let rules = app.archive.removal_rules()?;
        let mut state = ReadState::load(&app.env);
        state.catch_up_with_archive(&app.archive, &app.archive.tips()?);
        Ok(Self {
            redactor: app.config.redactor(&rules.scrubs)?,
            pending: BTreeMap::new(),
            report: SnapshotReport::default(),
            app,
            spool,
            rules,
            state,
        })
    }

    /// Returns whether an earlier import has archived this session.
    pub fn was_imported(&self, key: &SessionKey) -> bool {
        self.state
            .sessions
            .contains_key(&import_location(key).native_key())
    }

    /// Stages one session, merged with any earlier import of it. A session that has no turns, is
    /// excluded or is unchanged is left out.
    pub fn add_session(
        &mut self,
        imported: ImportedSession,
        events: impl Iterator<Item = Result<Event>>,
    ) -> Result<()> {
        let location = import_location(&imported.session.key());
        let previous = self.state.sessions.get(&location.native_key()).cloned();
        let stored = match &previous {
            Some(copy) => Some(self.app.archive.open_session(&copy.project, copy.tree)?),
            None => None,
        };
        let stored = stored.as_ref();
        let archived_turns = match stored {
            Some(stored) => stored.turns()?,
            None => Vec::new(),
        };
        let archived_count = archived_turns.len();
        let mut draft = SessionDraft::new(stored, self.spool.new_staging())?;
        draft.reuse_turns(&archived_turns);

        let Some((fresh_turns, facts)) = self.build_turns(events, &mut draft)? else {
            self.report.excluded += 1;
            return Ok(());
        };
        let turns = self.merge_with_archived(archived_turns, fresh_turns, stored)?;
        if turns.is_empty() {
            return Ok(());
        }
        let session = self.updated_session(&imported, facts, stored)?;
        let project = match &previous {
            Some(copy) => copy.project.clone(),
            None => self.assign_project(&session, imported.project_name.as_deref()),
        };
        // The file's own version is asked too, since redaction may have changed a directory's name.
        if self.is_excluded(&session, &project) || self.is_excluded(&imported.session, &project) {
            // Its subagents and forks may follow in the file.
            if imported
                .session
                .directories
                .iter()
                .any(|path| self.app.exclusions.projects.matches(path))
            {
                self.state.left_out.insert(session.key(), Vec::new());
            }
            self.report.excluded += 1;
            return Ok(());
        }

        let new_turn_count = turns.len() - archived_count;
        draft.set_turns_from(0, turns)?;
        draft.set_session(&session)?;
        let (tree, objects) = draft.finish()?;
        if previous.as_ref().is_some_and(|copy| copy.tree == tree) {
            return Ok(());
        }
        let pending = self
            .pending
            .entry(project)
            .or_insert_with(|| PendingCommit {
                sessions: Vec::new(),
                objects: self.spool.new_staging(),
            });
        pending.sessions.push((location, tree));
        pending.objects.append(objects);
        self.report.new_turns += new_turn_count;
        self.report.new_sessions += usize::from(previous.is_none());
        self.report.updated_sessions += usize::from(previous.is_some());
        Ok(())
    }

    /// Returns `None` if the session has a copy of a forgotten turn.
    fn build_turns(
        &self,
        events: impl Iterator<Item = Result<Event>>,
        draft: &mut SessionDraft,
    ) -> Result<Option<(Vec<FreshTurn>, SessionFacts)>> {
        let mut builder = TurnBuilder::new(&self.redactor, IMPORT_READER_VERSION);
        let forgotten_turns = &self.rules.forgotten_turns;
        builder.fingerprints = forgotten_turns.has_messages().then(Default::default);
        for event in events {
            let event = event?;
            if builder.starts_new_part(std::slice::from_ref(&event)) {
                builder.close_part(draft)?;
            }
            builder.apply(event, draft)?;
        }
        if forgotten_turns
            .find_in(&builder.take_fingerprints(draft)?)
            .is_some()
        {
            return Ok(None);
        }
        builder.finish(draft).map(Some)
    }

    /// Merges imported turns with archived ones. A file may hold only a session's later turns, so
    /// the turns that it lacks are not marked as superseded.
    fn merge_with_archived(
        &self,
        archived: Vec<Turn>,
        fresh: Vec<FreshTurn>,
        stored: Option<&StoredSession>,
    ) -> Result<Vec<Turn>> {
        let imported_keys: HashSet<_> = fresh.iter().map(|fresh| fresh.turn.key.clone()).collect();
        let mut turns = merge_turns(archived, fresh, stored, &self.redactor)?.turns;
        for turn in &mut turns {
            if !imported_keys.contains(&turn.key) {
                turn.flags.is_superseded = false;
            }
        }
        Ok(turns)
    }

    /// Returns the redacted metadata, combined with that of an earlier import and with the facts
    /// from the messages.
    fn updated_session(
        &self,
        imported: &ImportedSession,
        facts: SessionFacts,
        stored: Option<&StoredSession>,
    ) -> Result<Session> {
        let json = serde_json::to_vec(&imported.session)?;
        let mut session: Session =
            serde_json::from_slice(self.redactor.redact_json(&json).bytes())?;
        // The id must match the copy's location, even if it looks like a secret.
        session.id.clone_from(&imported.session.id);
        if let Some(stored) = stored {
            let earlier = stored.session()?;
            session.headline = earlier.headline.or(session.headline);
            session.started = earlier.started;
            session.updated = earlier.updated;
        }
        let needs_times = !imported.has_times && stored.is_none();
        if needs_times {
            session.started = Timestamp::now();
            session.updated = session.started;
        }
        // The file may lack earlier turns, so the metadata that came from them is kept.
        let has_lost_turns = true;
        facts.apply_to(&mut session, needs_times, has_lost_turns);
        scrub_metadata(&mut session, &self.redactor)?;
        Ok(session)
    }

    /// Finds or creates a project from the session's directory, or else from `name`.
    fn assign_project(&mut self, session: &Session, name: Option<&str>) -> ProjectId {
        let (env, projects) = (&self.app.env, &mut self.state.projects);
        match (session.directories.first(), name) {
            (None, name) => project::find_or_create_by_name(projects, name.unwrap_or("imported")),
            (Some(path), _) => {
                ProjectIdentity::of_directory(env, path, !session.branches.is_empty())
                    .find_or_create_project(projects)
            }
        }
    }

    /// Returns whether a session must not be imported. A fork of a forgotten session is left out
    /// entirely, because the file need not mark its inherited turns.
    fn is_excluded(&self, session: &Session, project: &ProjectId) -> bool {
        let is_forgotten = matches!(
            self.rules.tombstone_for(session),
            Some((TombstoneState::Forgotten | TombstoneState::Detached, _))
        );
        is_forgotten
            || are_excluded(self.app, &self.state, &[session]) == [true]
            || self.app.is_project_excluded(&self.state.projects[project])
    }

    /// Makes one commit in each project that has imported sessions.
    pub fn commit(mut self, lock: &ArchiveLock) -> Result<SnapshotReport> {
        for (id, PendingCommit { sessions, objects }) in self.pending {
            let message = format!("Import {}", pluralize(sessions.len(), "session"));
            let project = &self.state.projects[&id];
            self.app
                .archive
                .commit_sessions(lock, project, &sessions, objects, &message)?;
            self.report.projects.insert(id);
        }
        Ok(self.report)
    }
}
