//! Collects the directories that a session visits.

use std::collections::HashSet;

use crate::redact::Redactor;

/// The distinct directories of one read.
///
/// There is no limit, because an exclusion may name any of them. A checkpoint does not save them:
/// those of earlier reads are in the archived session.
#[derive(Clone, Default)]
pub struct VisitedDirectories {
    /// The directories in order of first use, as they may be archived.
    redacted: Vec<String>,
    /// The directories as the agent recorded them.
    recorded: HashSet<String>,
}

impl VisitedDirectories {
    pub fn add(&mut self, directory: &str, redactor: &Redactor) {
        if !directory.is_empty() && !self.recorded.contains(directory) {
            self.redacted
                .push(redactor.redact_str(directory).into_owned());
            self.recorded.insert(directory.to_owned());
        }
    }

    /// Returns the directories without redaction. They are for matching exclusions, not for storing.
    pub fn unredacted(&self) -> Vec<String> {
        self.recorded.iter().cloned().collect()
    }

    /// Appends the directories that `list` lacks.
    pub fn append_to(self, list: &mut Vec<String>) {
        let mut listed: HashSet<_> = list.iter().cloned().collect();
        let directories = self.redacted.into_iter();
        list.extend(directories.filter(|directory| listed.insert(directory.clone())));
    }
}
