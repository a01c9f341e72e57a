//! `deja sync import`, which archives the export of deja-vu, deja's predecessor.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::reports::{print_snapshot_problems, summarize_snapshot};
use crate::cli::ui::Ui;
use crate::import::import_deja_vu_batches;
use crate::util::text::pluralize;

/// Import the batch files written by deja-vu's `sync export`
#[derive(clap::Args, Debug)]
pub struct SyncImportArgs {
    /// The directory that contains the batch files
    dir: PathBuf,
}

pub fn run(ui: &mut Ui, app: &App, args: SyncImportArgs) -> Result<()> {
    let (report, already_archived) =
        import_deja_vu_batches(app, &args.dir, &TerminalProgress::new())?;
    print_snapshot_problems(ui, &report);
    writeln!(ui, "{}", summarize_snapshot(&report))?;
    if already_archived > 0 {
        let sessions = pluralize(already_archived, "session");
        writeln!(ui, "The archive already had {sessions} in full.")?;
    }
    ensure!(
        report.failures.is_empty(),
        "those lines were skipped; all else is imported"
    );
    Ok(())
}
