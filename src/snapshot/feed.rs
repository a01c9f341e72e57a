//! Archives sessions that come from no store, but as messages from a file.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::SnapshotReport;
use super::merge::merge_turns;
use super::state::ReadState;
use super::turns::TurnBuilder;
use crate::agents::Event;
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, ObjectSpool, Oid, RemovalRules, SessionDraft, StagedObjects,
    TombstoneState,
};
use crate::model::{ProjectId, Session, SessionKey};
use crate::project::{self, ProjectIdentity};
use crate::redact::Redactor;
use crate::util::text::pluralize;

pub struct ImportedSession {
    pub session: Session,
    /// The project's name, for a session without a directory.
    pub project_name: Option<String>,
    /// Whether the session's times were given, or are to be those of its messages.
    pub has_times: bool,
}

/// Nothing is committed before [`Feeder::finish`], so a bad line leaves the archive as it was.
pub struct SessionImporter<'a> {
    deja: &'a App,
    spool: &'a ObjectSpool,
    rules: RemovalRules,
    redactor: Redactor,
    state: ReadState,
    pending: BTreeMap<ProjectId, (Vec<(CopyLocation, Oid)>, StagedObjects<'a>)>,
    report: SnapshotReport,
}

/// An import is a copy of its own, so that it never replaces what was read from the agent.
fn import_location(key: &SessionKey) -> CopyLocation {
    CopyLocation {
        native_id: Some(format!("import-{}", key.id)),
        ..CopyLocation::local(key.clone())
    }
}

impl<'a> SessionImporter<'a> {
    pub fn new(deja: &'a App, _: &ArchiveLock, spool: &'a ObjectSpool) -> Result<Self> {
        let (rules, mut state) = (deja.archive.removal_rules()?, ReadState::load(&deja.env));
        state.catch_up_with_archive(&deja.archive, &deja.archive.tips()?);
        Ok(Self {
            redactor: deja.config.redactor(&rules.scrubs),
            pending: BTreeMap::new(),
            report: SnapshotReport::default(),
            deja,
            spool,
            rules,
            state,
        })
    }

    pub fn was_imported(&self, key: &SessionKey) -> bool {
        self.state
            .sessions
            .contains_key(&import_location(key).native_key())
    }

    pub fn add_session(
        &mut self,
        fed: ImportedSession,
        events: impl Iterator<Item = Result<Event>>,
    ) -> Result<()> {
        let (slot, archive) = (import_location(&fed.session.key()), &self.deja.archive);
        let place = self.state.sessions.get(&slot.native_key()).cloned();
        let stored = place
            .as_ref()
            .map(|(id, tree)| archive.open_session(id, *tree))
            .transpose()?;
        let archived = stored
            .as_ref()
            .map(|s| s.turns())
            .transpose()?
            .unwrap_or_default();
        let mut draft = SessionDraft::new(stored.as_ref(), self.spool.new_staging())?;
        draft.reuse_content(
            archived
                .iter()
                .flat_map(|turn| &turn.parts)
                .map(|part| part.content),
        );
        let mut builder = TurnBuilder::new(&self.redactor, 1);
        for event in events {
            let event = event?;
            if builder.starts_new_part(std::slice::from_ref(&event)) {
                builder.close_part(&mut draft)?;
            }
            builder.apply(event, &mut draft)?;
        }
        let (fresh, facts) = builder.finish(&mut draft)?;
        let given: HashSet<_> = fresh.iter().map(|fresh| fresh.turn.key.clone()).collect();
        let before = archived.len();
        let mut turns = merge_turns(archived, fresh, stored.as_ref(), &self.redactor)?.turns;
        // A file may hold only a session's later turns.
        for turn in turns.iter_mut().filter(|turn| !given.contains(&turn.key)) {
            turn.flags.is_superseded = false;
        }
        if turns.is_empty() {
            return Ok(());
        }

        let json = serde_json::to_vec(&fed.session)?;
        let mut session: Session =
            serde_json::from_slice(self.redactor.redact_json(&json).bytes())?;
        session.id.clone_from(&fed.session.id);
        if let Some(earlier) = stored.as_ref().map(|stored| stored.session()).transpose()? {
            session.headline = earlier.headline.or(session.headline);
            (session.started, session.updated) = (earlier.started, earlier.updated);
        }
        if !fed.has_times && stored.is_none() {
            session.started = jiff::Timestamp::now();
            session.updated = session.started;
        }
        facts.apply_to(&mut session, !fed.has_times && stored.is_none(), true);
        let project = match &place {
            Some((id, _)) => id.clone(),
            None => self.assign_project(&session, fed.project_name.as_deref()),
        };
        if self.is_excluded(&session, &project) {
            self.report.excluded += 1;
            return Ok(());
        }
        let new_turns = turns.len() - before;
        draft.set_turns_from(0, turns)?;
        draft.set_session(&session)?;
        let (tree, objects) = draft.finish()?;
        if place.as_ref().is_none_or(|(_, archived)| *archived != tree) {
            let empty = || (Vec::new(), self.spool.new_staging());
            let (trees, all) = self.pending.entry(project).or_insert_with(empty);
            trees.push((slot, tree));
            all.append(objects);
            self.report.new_turns += new_turns;
            self.report.new_sessions += usize::from(place.is_none());
            self.report.updated_sessions += usize::from(place.is_some());
        }
        Ok(())
    }

    fn assign_project(&mut self, session: &Session, name: Option<&str>) -> ProjectId {
        let (env, projects) = (&self.deja.env, &mut self.state.projects);
        match (session.directories.first(), name) {
            (None, name) => project::find_or_create_by_name(projects, name.unwrap_or("imported")),
            (Some(path), _) => {
                ProjectIdentity::of_directory(env, path, !session.branches.is_empty())
                    .find_or_create_project(projects)
            }
        }
    }

    /// A fork of a forgotten session stays out whole, since a file need not mark what it inherited.
    fn is_excluded(&self, session: &Session, project: &ProjectId) -> bool {
        let privacy = &self.deja.exclusions;
        matches!(
            self.rules.tombstone_for(session),
            Some((TombstoneState::Forgotten | TombstoneState::Detached, _))
        ) || privacy.is_forgotten_by_deja_vu(&session.key(), session.subagent_parent_id())
            || privacy.is_agent_excluded(&session.agent)
            || session
                .directories
                .iter()
                .any(|path| privacy.is_name_or_path_excluded(path))
            || self.deja.is_project_excluded(&self.state.projects[project])
    }

    pub fn commit(mut self, lock: &ArchiveLock) -> Result<SnapshotReport> {
        for (id, (trees, objects)) in self.pending {
            let message = format!("Import {}", pluralize(trees.len(), "session"));
            let project = &self.state.projects[&id];
            self.deja
                .archive
                .commit_sessions(lock, project, &trees, objects, &message)?;
            self.report.projects.insert(id);
        }
        Ok(self.report)
    }
}
