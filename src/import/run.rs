//! The steps that every import shares: lock, add the sessions, commit and index.

use anyhow::Result;

use crate::app::App;
use crate::snapshot::{SessionImporter, SnapshotReport};
use crate::util::progress::Progress;

/// Calls `add_sessions` under the archive's lock, then commits and indexes what it added. If it
/// fails, nothing is committed.
pub fn run_import(
    app: &App,
    progress: &dyn Progress,
    add_sessions: impl FnOnce(&mut SessionImporter) -> Result<()>,
) -> Result<SnapshotReport> {
    let lock = app.lock(progress)?;
    let spool = app.archive.new_spool(&lock)?;
    let mut importer = SessionImporter::new(app, &lock, &spool)?;
    add_sessions(&mut importer)?;
    let report = importer.commit(&lock)?;
    app.update_index(&lock, false, progress)?;
    Ok(report)
}
