//! Archives sessions that come from no store, but as messages from a file.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::Report;
use super::merge::merge;
use super::state::State;
use super::turns::Builder;
use crate::agents::Event;
use crate::app::Deja;
use crate::archive::{Draft, Fate, Lock, Objects, Oid, Rules, Slot, Spool};
use crate::model::{ProjectId, Session, SessionKey};
use crate::project::{self, Clues};
use crate::redact::Redactor;
use crate::util::text::count;

pub struct Fed {
    pub session: Session,
    /// The project's name, for a session without a directory.
    pub project: Option<String>,
    /// Whether the session's times were given, or are to be those of its messages.
    pub has_times: bool,
}

/// Nothing is committed before [`Feeder::finish`], so a bad line leaves the archive as it was.
pub struct Feeder<'a> {
    deja: &'a Deja,
    spool: &'a Spool,
    rules: Rules,
    redactor: Redactor,
    state: State,
    pending: BTreeMap<ProjectId, (Vec<(Slot, Oid)>, Objects<'a>)>,
    report: Report,
}

/// An import is a copy of its own, so that it never replaces what was read from the agent.
fn slot(key: &SessionKey) -> Slot {
    Slot {
        native: Some(format!("import-{}", key.id)),
        ..Slot::own(key.clone())
    }
}

impl<'a> Feeder<'a> {
    pub fn new(deja: &'a Deja, _: &Lock, spool: &'a Spool) -> Result<Self> {
        let (rules, mut state) = (deja.archive.rules()?, State::load(&deja.env));
        state.follow(&deja.archive, &deja.archive.tips()?);
        Ok(Self {
            redactor: deja.config.redactor(&rules.scrubs),
            pending: BTreeMap::new(),
            report: Report::default(),
            deja,
            spool,
            rules,
            state,
        })
    }

    pub fn was_imported(&self, key: &SessionKey) -> bool {
        self.state.sessions.contains_key(&slot(key).native_key())
    }

    pub fn add(&mut self, fed: Fed, events: impl Iterator<Item = Result<Event>>) -> Result<()> {
        let (slot, archive) = (slot(&fed.session.key()), &self.deja.archive);
        let place = self.state.sessions.get(&slot.native_key()).cloned();
        let stored = place
            .as_ref()
            .map(|(id, tree)| archive.session(id, *tree))
            .transpose()?;
        let archived = stored
            .as_ref()
            .map(|s| s.turns())
            .transpose()?
            .unwrap_or_default();
        let mut draft = Draft::new(stored.as_ref(), self.spool.objects())?;
        draft.reuse(
            archived
                .iter()
                .flat_map(|turn| &turn.parts)
                .map(|part| part.content),
        );
        let mut builder = Builder::new(&self.redactor, 1);
        for event in events {
            let event = event?;
            if builder.cuts_before(std::slice::from_ref(&event)) {
                builder.close_part(&mut draft)?;
            }
            builder.apply(event, &mut draft)?;
        }
        let (fresh, facts) = builder.finish(&mut draft)?;
        let given: HashSet<_> = fresh.iter().map(|fresh| fresh.turn.key.clone()).collect();
        let before = archived.len();
        let mut turns = merge(archived, fresh, stored.as_ref(), &self.redactor)?.turns;
        // A file may hold only a session's later turns.
        for turn in turns.iter_mut().filter(|turn| !given.contains(&turn.key)) {
            turn.flags.superseded = false;
        }
        if turns.is_empty() {
            return Ok(());
        }

        let json = serde_json::to_vec(&fed.session)?;
        let mut session: Session = serde_json::from_slice(self.redactor.json(&json).bytes())?;
        session.id.clone_from(&fed.session.id);
        if let Some(earlier) = stored.as_ref().map(|stored| stored.session()).transpose()? {
            session.headline = earlier.headline.or(session.headline);
            (session.started, session.updated) = (earlier.started, earlier.updated);
        }
        if !fed.has_times && stored.is_none() {
            session.started = jiff::Timestamp::now();
            session.updated = session.started;
        }
        facts.update(&mut session, !fed.has_times && stored.is_none(), true);
        let project = match &place {
            Some((id, _)) => id.clone(),
            None => self.place(&session, fed.project.as_deref()),
        };
        if self.is_kept_out(&session, &project) {
            self.report.excluded += 1;
            return Ok(());
        }
        let new_turns = turns.len() - before;
        draft.set_turns(0, turns)?;
        draft.set_session(&session)?;
        let (tree, objects) = draft.finish()?;
        if place.as_ref().is_none_or(|(_, archived)| *archived != tree) {
            let empty = || (Vec::new(), self.spool.objects());
            let (trees, all) = self.pending.entry(project).or_insert_with(empty);
            trees.push((slot, tree));
            all.absorb(objects);
            self.report.new_turns += new_turns;
            self.report.new_sessions += usize::from(place.is_none());
            self.report.updated_sessions += usize::from(place.is_some());
        }
        Ok(())
    }

    fn place(&mut self, session: &Session, name: Option<&str>) -> ProjectId {
        let (env, projects) = (&self.deja.env, &mut self.state.projects);
        match (session.directories.first(), name) {
            (None, name) => project::named(projects, name.unwrap_or("imported")),
            (Some(path), _) => {
                Clues::gather(env, path, !session.branches.is_empty()).assign(projects)
            }
        }
    }

    /// A fork of a forgotten session stays out whole, since a file need not mark what it inherited.
    fn is_kept_out(&self, session: &Session, project: &ProjectId) -> bool {
        let privacy = &self.deja.privacy;
        matches!(
            self.rules.judge(session),
            Some((Fate::Forgotten | Fate::Severed, _))
        ) || privacy.buries(&session.key(), session.started_by())
            || privacy.excludes_harness(&session.harness)
            || session
                .directories
                .iter()
                .any(|path| privacy.excludes(path))
            || self.deja.excludes(&self.state.projects[project])
    }

    pub fn finish(mut self, lock: &Lock) -> Result<Report> {
        for (id, (trees, objects)) in self.pending {
            let message = format!("Import {}", count(trees.len(), "session"));
            let project = &self.state.projects[&id];
            self.deja
                .archive
                .commit(lock, project, &trees, objects, &message)?;
            self.report.projects.insert(id);
        }
        Ok(self.report)
    }
}
