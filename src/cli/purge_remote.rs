//! The last step of `deja forget` and `deja scrub`, which removes the same data from the remote.

use std::io::Write;

use anyhow::{Context, Result, ensure};

use super::output::progress::TerminalProgress;
use super::output::reports::report_sync_problems;
use super::ui::Ui;
use crate::app::App;
use crate::sync::{self, SyncMode};
use crate::util::env::Env;

/// Syncs, if sync is set up, and tells the user where the removed data may still exist. It
/// fails unless the remote is purged.
pub fn purge_remote(ui: &mut Ui, env: &Env) -> Result<()> {
    if !sync::is_set_up(env)? {
        return Ok(());
    }
    ui.flush()?;
    let synced = sync::sync_now(
        &App::open(env)?,
        &SyncMode::Normal,
        false,
        &TerminalProgress::new(),
    );
    let summary = synced.context("it is gone here, but the remote has it until a sync succeeds")?;
    let is_complete =
        summary.branches_with_removed_data.is_empty() && summary.skipped_branches == 0;
    if is_complete && summary.problems.is_empty() {
        writeln!(
            ui,
            "It is gone from the remote, and goes from your other machines at their next sync."
        )?;
    }
    if summary.replaced_branches > 0 && !summary.is_remote_on_disk {
        writeln!(
            ui,
            "A git host keeps replaced commits until it collects garbage, and longer in its backups.\n\
             On a server of your own, run `git gc --prune=now` in the repository."
        )?;
    }
    report_sync_problems(ui, &summary).context("the remote may still have it")?;
    ensure!(
        is_complete,
        "it is gone here, and goes from your other machines at their next sync, but the remote is not fully purged"
    );
    Ok(())
}
