//! Writes a session's turns as a new log in an agent's store, and records that log in the archive.
//!
//! Another machine's native files are not used for this, because they name that machine's model
//! and directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::agent_store::{discover_sources, write_new_file};
use super::fit_context::{KeyedTurn, Omissions, fit_to_context};
use super::moved_paths::MovedPaths;
use crate::agents::{self, Resumer};
use crate::app::App;
use crate::archive::{
    ArchiveLock, CopyLocation, Detachment, RebuildInfo, SessionCopy, SessionDraft, Turn,
    scrub_metadata,
};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{Project, Session, SessionKey, SessionKind};
use crate::privacy::{Purpose, SessionOutline};
use crate::project::ProjectIdentity;
use crate::snapshot;
use crate::util::progress::Progress;
use crate::util::text::truncate_bytes;

/// How many random hex digits a [`fresh_id`] has.
const RANDOM_ID_DIGITS: usize = 12;
/// How much of a session's id a commit message quotes.
const COMMIT_MESSAGE_ID_BYTES: usize = 8;

/// Returns a new id that the agent will accept because it has the shape of `id`. Random digits
/// replace the end of `id`, or are appended if its last word is too short for that.
pub fn fresh_id(id: &str) -> String {
    let uuid = uuid::Uuid::new_v4().simple().to_string();
    let random = truncate_bytes(&uuid, RANDOM_ID_DIGITS);
    let before_last_word = id.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    if id.len() - before_last_word.len() >= random.len() {
        format!("{}{random}", &id[..id.len() - random.len()])
    } else {
        format!("{id}-{random}")
    }
}

/// Iterates over the turns that a new log gets: those that are neither undone nor superseded.
pub fn live_turns(copy: &SessionCopy) -> impl Iterator<Item = &Turn> {
    let turns = copy.turns.iter();
    turns.filter(|turn| !turn.flags.is_undone && !turn.flags.is_superseded)
}

/// Describes the log to write.
pub struct RebuildPlan<'a> {
    /// Where the archive will keep the new log's copy. This also gives its agent and its id.
    pub location: CopyLocation,
    /// Knows how to write that agent's files.
    pub resumer: &'a dyn Resumer,
    /// The working directory in which the agent will resume the session.
    pub directory: &'a Path,
    /// The most that the log may take of the model's context window.
    pub max_tokens: usize,
}

/// What became of a log that has been written.
pub struct RebuiltLog {
    pub omissions: Omissions,
    /// The archive has a copy for the log. It has none for a log that deja will never read.
    pub is_archived: bool,
}

/// Writes the turns of `original` as a new log, and archives it.
///
/// If the plan's location has the session's own key, the log is another copy of that session.
/// Otherwise it is a fork.
pub fn rebuild_log(
    history: &History,
    row: &SessionRow,
    original: &SessionCopy,
    plan: RebuildPlan,
    progress: &dyn Progress,
) -> Result<RebuiltLog> {
    let app = history.app;
    let native_id = plan.location.native_key().id;
    let agent = agents::find(&plan.location.key.agent)?;
    let rebuilt = RebuiltSession::new(row, original, &plan)?;
    let (mut log_turns, omissions) = rebuilt.fit_turns(plan.max_tokens)?;
    let old_directories = original.stored.session()?.directories;
    MovedPaths::new(history, row, old_directories, plan.directory).apply(&mut log_turns);

    // The lock is taken before the log exists, or a snapshot could archive it as a new session.
    let lock = app.lock(progress)?;
    // A forget may have run since the turns were read.
    let rules = app.archive.removal_rules()?;
    let is_forgotten = rules.is_forgotten(&row.archived_key());
    let was_purged = Detachment::find(&original.stored, &original.stored.session()?, &rules)?
        .is_some_and(|detachment| detachment.removed_counts.iter().any(|count| *count > 0));
    ensure!(
        !is_forgotten && !was_purged,
        "some of its turns have been forgotten meanwhile; run `deja gc`, then try again"
    );
    write_log(app, &plan, &rebuilt.session, &log_turns)?;
    let outline = SessionOutline::of(&rebuilt.session);
    if app
        .exclusions
        .excludes_session(Purpose::Local, outline, |_| None)
    {
        progress.warn("that folder or agent is excluded, so the new turns will not be archived");
        return Ok(RebuiltLog {
            omissions,
            is_archived: false,
        });
    }
    // If the store's path is overridden, deja does not look where the agent does. It will then
    // never read the log, so there is nothing to record.
    let Some(source) = discover_sources(app, agent)
        .into_iter()
        .find(|source| source.contains_session(&native_id))
    else {
        return Ok(RebuiltLog {
            omissions,
            is_archived: false,
        });
    };
    let rebuild_info = RebuildInfo {
        base_turns: rebuilt.archived_turn_count(),
        written_messages: snapshot::count_messages_by_turn(app, &lock, source, &native_id)?,
        directory: plan.directory.to_string_lossy().into_owned(),
        max_tokens: Some(plan.max_tokens),
        tokens: rebuilt.session.tokens.clone(),
        ..RebuildInfo::default()
    };
    rebuilt.commit(history, row, &lock, plan, &rebuild_info)?;
    Ok(RebuiltLog {
        omissions,
        is_archived: true,
    })
}

/// The session that a rebuilt log stands for, as the archive will hold it.
struct RebuiltSession<'a> {
    /// The copy that the turns come from.
    original: &'a SessionCopy,
    session: Session,
    /// The turns that are neither undone nor superseded. In a fork they have new keys.
    live_turns: Vec<Turn>,
    is_fork: bool,
}

impl<'a> RebuiltSession<'a> {
    fn new(row: &SessionRow, original: &'a SessionCopy, plan: &RebuildPlan) -> Result<Self> {
        let mut session = original.stored.session()?;
        let mut live_turns: Vec<_> = live_turns(original).cloned().collect();
        ensure!(
            !live_turns.is_empty(),
            "all its turns were undone, so there is nothing to go on from"
        );
        let is_fork = plan.location.key != row.archived_key();
        if is_fork {
            session = new_fork(session, row, &plan.location.key, plan.directory);
            for turn in &mut live_turns {
                turn.key = uuid::Uuid::new_v4().to_string();
                turn.flags.is_inherited = true;
            }
        }
        let directory = plan.directory.to_string_lossy().into_owned();
        if !session.directories.contains(&directory) {
            session.directories.push(directory);
        }
        Ok(Self {
            original,
            session,
            live_turns,
            is_fork,
        })
    }

    /// Reads the live turns, and shortens them to what the log may hold.
    fn fit_turns(&self, max_tokens: usize) -> Result<(Vec<KeyedTurn>, Omissions)> {
        let parent_agent = self.session.parent_agent.as_deref();
        let origin = parent_agent.map(|id| agents::find(id).map_or(id, |agent| agent.name()));
        let read_turn = |position: usize| {
            let turn = &self.live_turns[position];
            Ok((turn.key.clone(), self.original.stored.turn_messages(turn)?))
        };
        fit_to_context(self.live_turns.len(), read_turn, max_tokens, origin)
    }

    /// Returns how many turns the new copy starts with. Only a fork leaves any behind.
    fn archived_turn_count(&self) -> usize {
        if self.is_fork {
            self.live_turns.len()
        } else {
            self.original.turns.len()
        }
    }

    /// Archives the new copy with its turns in full, whatever the log had to leave out.
    fn commit(
        mut self,
        history: &History,
        row: &SessionRow,
        lock: &ArchiveLock,
        plan: RebuildPlan,
        rebuild_info: &RebuildInfo,
    ) -> Result<()> {
        let (app, stored) = (history.app, &self.original.stored);
        let spool = app.archive.new_spool(lock)?;
        let mut draft = SessionDraft::new((!self.is_fork).then_some(stored), spool.new_staging())?;
        let scrubber = app.archive.scrubber()?;
        let mut rebuild_info = rebuild_info.clone();
        scrub_metadata(&mut rebuild_info, &scrubber)?;
        draft.set_rebuild_info(&rebuild_info)?;
        if self.is_fork {
            draft.set_turns_from(0, self.live_turns)?;
        }
        // The old native files are kept under other names, since this copy may replace theirs.
        for name in &stored.native_file_names()? {
            draft.keep_as_earlier_version(name);
        }
        self.session.machine = app.machine_name();
        scrub_metadata(&mut self.session, &scrubber)?;
        draft.set_session(&self.session)?;
        let (tree, objects) = draft.finish()?;

        let project = project_with_directory(history, row, plan.directory)?;
        let key = &plan.location.key;
        let short_id = truncate_bytes(key.id_without_prefix(), COMMIT_MESSAGE_ID_BYTES);
        let message = format!("Resume {} session {short_id}", key.agent);
        let sessions = [(plan.location, tree)];
        app.archive
            .commit_sessions(lock, &project, &sessions, objects, &message)?;
        Ok(())
    }
}

/// Writes the agent's files for the session, and makes them known to the agent.
fn write_log(app: &App, plan: &RebuildPlan, session: &Session, turns: &[KeyedTurn]) -> Result<()> {
    let (resumer, directory) = (plan.resumer, plan.directory);
    let session = Session {
        id: plan.location.native_key().id,
        ..session.clone()
    };
    let temporary;
    let folder = match resumer.session_folder(&app.env, &session.id, directory) {
        Some(folder) => folder,
        None => {
            temporary = tempfile::tempdir().context("cannot create a temporary folder")?;
            temporary.path().to_owned()
        }
    };
    for (name, text) in resumer.rebuild_native_files(&app.env, &session, directory, turns) {
        write_new_file(&folder, &name, |file| Ok(file.write_all(text.as_bytes())?))
            .with_context(|| format!("cannot write the session to {}", folder.display()))?;
    }
    resumer.register(&app.env, &session.id, directory, &folder)
}

/// Reads the session's project, and adds `directory` to its paths unless that already belongs to a
/// project. Recall then works there even if the checkout has no git remote to identify it.
fn project_with_directory(
    history: &History,
    row: &SessionRow,
    directory: &Path,
) -> Result<Project> {
    let app = history.app;
    let id = &history.index.table.project(row.project).id;
    let tip = app
        .archive
        .tips()?
        .remove(id)
        .context("its project is gone")?;
    let mut project = app
        .archive
        .project_contents(id, tip.map_err(anyhow::Error::msg)?)?
        .project;
    let path = ProjectIdentity::of_directory(&app.env, &directory.to_string_lossy(), false).path;
    // An excluded path would take the project's other sessions with it.
    let is_excluded = app.exclusions.excludes_directory(Purpose::Sync, &path);
    if path != "~" && !is_excluded && history.project_at(directory).is_none() {
        project.paths.insert(path);
    }
    Ok(project)
}

/// Returns the metadata of a new session `key` that is forked from `parent`.
fn new_fork(parent: Session, row: &SessionRow, key: &SessionKey, directory: &Path) -> Session {
    Session {
        kind: SessionKind::Fork,
        parent: Some(row.archived_key().id),
        parent_agent: Some(parent.agent).filter(|agent| *agent != key.agent),
        title: parent.title,
        headline: parent.headline,
        directories: vec![directory.to_string_lossy().into_owned()],
        ..Session::new(key.clone(), String::new(), Timestamp::now())
    }
}

#[cfg(test)]
mod tests {
    use super::fresh_id;

    #[test]
    fn a_fresh_id_has_the_shape_of_the_old() {
        let old = "661f0781-0132-4bf7-975c-f3baf378a7e7";
        let new = fresh_id(old);
        assert!(new != old && uuid::Uuid::parse_str(&new).is_ok(), "{new}");
        assert!(fresh_id("k1").starts_with("k1-"));
    }
}
