//! Asks the user's exclusions which projects and sessions may be sent or received.

use anyhow::Result;

use crate::app::App;
use crate::archive::Oid;
use crate::model::{Project, ProjectId, Session, SessionKey};
use crate::privacy::{Purpose, SessionOutline};

/// Applies the exclusions, `[sync] exclude` among them, in both directions.
pub struct SyncFilter<'a> {
    app: &'a App,
}

impl<'a> SyncFilter<'a> {
    pub fn new(app: &'a App) -> Self {
        Self { app }
    }

    /// Returns whether everything is allowed, so that no session must be read in order to ask.
    pub fn allows_all(&self) -> bool {
        self.app.exclusions.is_empty(Purpose::Sync)
    }

    pub fn allows_project(&self, project: &Project) -> bool {
        !self.app.exclusions.excludes_project(Purpose::Sync, project)
    }

    /// Returns false if the key alone shows that a session is excluded.
    pub fn allows_key(&self, key: &SessionKey) -> bool {
        !self.app.exclusions.excludes_key(key)
    }

    /// Returns whether a session may be synced. `find_session` looks up its ancestors.
    pub fn allows_session(
        &self,
        session: &Session,
        find_session: impl Fn(&SessionKey) -> Option<Session>,
    ) -> bool {
        let find_outline = |key: &SessionKey| Some(SessionOutline::of(&find_session(key)?));
        let outline = SessionOutline::of(session);
        !self
            .app
            .exclusions
            .excludes_session(Purpose::Sync, outline, find_outline)
    }

    /// Reads the metadata of an archived copy.
    pub fn read_session(&self, project: &ProjectId, tree: Oid) -> Result<Session> {
        self.app.archive.open_session(project, tree)?.session()
    }
}
