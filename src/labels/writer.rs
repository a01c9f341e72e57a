//! Writes label changes into the archive, each beside the session that it labels.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::archive::{ArchiveLock, CopyLocation, SessionDraft};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{LabelChange, Session};
use crate::util::text::pluralize;

/// The `updated` time of every change. A version of deja that knows nothing of labels takes a
/// change for a session, and its `forget --before` must not find that session old.
const NEVER_OLD: &str = "9000-01-01T00:00:00Z";

/// A change that is about to be written, and the session that it labels.
pub(super) struct PendingChange<'h> {
    pub row: &'h SessionRow,
    pub change: LabelChange,
}

impl<'h> PendingChange<'h> {
    /// Starts a change that changes nothing yet.
    pub fn new(row: &'h SessionRow) -> Self {
        let fork = row.diverged_copy.as_ref().map(|copy| copy.fork_id.clone());
        let change = LabelChange::new(row.archived_key(), fork);
        Self { row, change }
    }

    /// Returns the session without turns under which the change is archived.
    fn to_record(&self, history: &History) -> Result<Session> {
        // A change must follow those that this machine has seen, whatever the clocks say.
        let previous = history.index.table.last_label_time(&self.row.key);
        let earliest =
            previous.and_then(|time| time.checked_add(SignedDuration::from_micros(1)).ok());
        let now = Timestamp::now();
        let time = earliest.map_or(now, |earliest| earliest.max(now));
        Ok(Session {
            labels: Some(self.change.clone()),
            // An exclusion of one of these folders must cover the labels too.
            directories: self.row.directories.clone(),
            updated: NEVER_OLD.parse()?,
            ..Session::new(LabelChange::new_key(), history.app.machine_name(), time)
        })
    }
}

/// Makes one commit in each project. `history` must have been opened under `lock`.
pub(super) fn write_changes(
    history: &History,
    lock: &ArchiveLock,
    changes: &[PendingChange],
) -> Result<()> {
    let archive = &history.app.archive;
    let mut by_project: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pending in changes {
        let records = by_project.entry(pending.row.project).or_default();
        records.push(pending.to_record(history)?);
    }
    for (project, records) in by_project {
        let spool = archive.new_spool(lock)?;
        let mut objects = spool.new_staging();
        let mut trees = Vec::new();
        for record in records {
            let mut draft = SessionDraft::new(None, spool.new_staging())?;
            draft.set_session(&record)?;
            let (tree, record_objects) = draft.finish()?;
            objects.append(record_objects);
            trees.push((CopyLocation::local(record.key()), tree));
        }
        let message = format!("Label {}", pluralize(trees.len(), "session"));
        let project = history.index.table.project(project);
        archive.commit_sessions(lock, project, &trees, objects, &message)?;
    }
    Ok(())
}
