//! Chooses the project that each session of a snapshot is archived in.

use std::collections::HashMap;

use super::read_state::ReadState;
use crate::app::App;
use crate::model::{ProjectId, Session, SessionKey, SessionKind};
use crate::project::{ProjectIdentity, RemoteAliases};

/// Returns the project of each session, or `None` where that project is excluded. Each session
/// comes with its key in the read state, to which new projects are added.
pub fn choose_projects(
    app: &App,
    state: &mut ReadState,
    sessions: &[(&SessionKey, &Session)],
) -> Vec<Option<ProjectId>> {
    // Subagents come last, because they join their parent's project. A checkout comes before its
    // subfolders, which may be recognisable only by being below it.
    let mut ordered = sessions.to_vec();
    ordered.sort_by_key(|&(key, session)| {
        (
            session.kind == SessionKind::Subagent,
            session.directories.first(),
            session.branches.is_empty(),
            key,
        )
    });
    let mut chooser = ProjectChooser {
        app,
        state,
        by_session: HashMap::new(),
        aliases: RemoteAliases::load(&app.env),
        directories: HashMap::new(),
        by_start: HashMap::new(),
    };
    for (key, session) in ordered {
        let project = chooser.choose(key, session);
        chooser.by_session.insert(key.clone(), project);
    }
    let chosen = sessions.iter().map(|(key, _)| &chooser.by_session[*key]);
    chosen.cloned().collect()
}

/// Remembers the projects that have been chosen so far. `None` means excluded.
struct ProjectChooser<'a> {
    app: &'a App,
    state: &'a mut ReadState,
    by_session: HashMap<SessionKey, Option<ProjectId>>,
    aliases: RemoteAliases,
    /// Each directory is inspected once.
    directories: HashMap<String, ProjectIdentity>,
    by_start: HashMap<SessionStart, Option<ProjectId>>,
}

/// Sessions that agree in these facts belong to the same project.
#[derive(PartialEq, Eq, Hash)]
struct SessionStart {
    directory: Option<String>,
    has_checkout: bool,
    has_branch: bool,
    remote: Option<String>,
}

impl ProjectChooser<'_> {
    /// Returns the project that already has the session or its parent, or else the project of its
    /// directory. It returns `None` if that project is excluded.
    fn choose(&mut self, key: &SessionKey, session: &Session) -> Option<ProjectId> {
        let known_project = |key: &SessionKey| match self.state.sessions.get(key) {
            Some(copy) => Some(Some(copy.project.clone())),
            None => self.by_session.get(key).cloned(),
        };
        let known = known_project(key).or_else(|| {
            let parent = session.subagent_parent_id()?;
            known_project(&SessionKey::new(&session.agent, parent))
        });
        let identity = self.identify(session);
        let project = known.unwrap_or_else(|| self.project_of_directory(&identity, session));
        let id = project.filter(|id| !self.app.is_project_excluded(&self.state.projects[id]))?;
        identity.add_clues_to(self.state.projects.get_mut(&id)?);
        Some(id)
    }

    /// Inspects the directory in which a session started.
    fn identify(&mut self, session: &Session) -> ProjectIdentity {
        let env = &self.app.env;
        let directory = session.directories.first().cloned().unwrap_or_default();
        let inspect = |directory: &String| ProjectIdentity::of_directory(env, directory, false);
        let identity = self
            .directories
            .entry(directory)
            .or_insert_with_key(inspect);
        identity.clone().with_session(env, &self.aliases, session)
    }

    /// Finds or creates the project of the directory in which a session started, unless the
    /// project's top folder is excluded.
    fn project_of_directory(
        &mut self,
        identity: &ProjectIdentity,
        session: &Session,
    ) -> Option<ProjectId> {
        let start = SessionStart {
            directory: session.directories.first().cloned(),
            has_checkout: identity.has_checkout(),
            has_branch: !session.branches.is_empty(),
            remote: session.git.sole_remote().cloned(),
        };
        let find_or_create = || {
            let is_excluded = self.app.exclusions.is_name_or_path_excluded(&identity.path);
            (!is_excluded).then(|| identity.find_or_create_project(&mut self.state.projects))
        };
        self.by_start
            .entry(start)
            .or_insert_with(find_or_create)
            .clone()
    }
}
