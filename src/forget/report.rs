//! What a purge did, and which projects it had to leave for later.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};

use crate::model::{ProjectId, SessionKey};

/// The outcome of a purge.
#[derive(Default)]
#[must_use]
pub struct PurgeReport {
    /// The sessions that were removed or rewritten.
    pub changed_sessions: HashSet<SessionKey>,
    /// A message for each project that could not be purged. Every later purge tries it again.
    pub unpurged_projects: BTreeMap<ProjectId, String>,
}

impl PurgeReport {
    pub(super) fn add_unpurged(&mut self, project: ProjectId, error: &anyhow::Error) {
        let message = format!("the project {project} is not purged yet: {error:#}");
        self.unpurged_projects.insert(project, message);
    }

    /// Fails, naming the projects, unless every project was purged.
    pub fn ensure_complete(&self) -> Result<()> {
        if self.unpurged_projects.is_empty() {
            return Ok(());
        }
        let messages: Vec<_> = self.unpurged_projects.values().cloned().collect();
        bail!(
            "{}\nAll other projects are purged. `deja verify` repairs a damaged project and then purges it",
            messages.join("\n")
        )
    }
}
