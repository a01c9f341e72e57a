//! Tells the user the result of a snapshot, an import or a sync.

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::ui::Ui;
use crate::snapshot::SnapshotReport;
use crate::sync::SyncSummary;
use crate::util::text::pluralize;

/// The limit keeps a store with thousands of bad files from burying the summary.
const MAX_LISTED_PROBLEMS: usize = 20;

/// Says in one line what a snapshot or an import has added to the archive.
pub fn summarize_snapshot(report: &SnapshotReport) -> String {
    let mut sentences = Vec::new();
    if report.new_sessions + report.updated_sessions > 0
        || report.memory_files == 0
        || report.excluded > 0
    {
        sentences.push(summarize_sessions(report));
    }
    let files = |count| pluralize(count, "memory or plan file");
    if report.memory_files > 0 {
        sentences.push(format!("Archived {}.", files(report.memory_files)));
    }
    if report.excluded_memory_files > 0 {
        sentences.push(format!("Left out {}.", files(report.excluded_memory_files)));
    }
    sentences.join(" ")
}

fn summarize_sessions(report: &SnapshotReport) -> String {
    let excluded = match report.excluded {
        0 => String::new(),
        count => format!(" Left out {}, as you asked.", pluralize(count, "session")),
    };
    let session_count = report.new_sessions + report.updated_sessions;
    if session_count == 0 && report.memory_files > 0 {
        return excluded.trim_start().to_owned();
    }
    if session_count == 0 {
        return format!("Nothing new.{excluded}");
    }
    let sessions = pluralize(session_count, "session");
    let projects = pluralize(report.projects.len(), "project");
    if report.new_turns == 0 {
        return format!("Updated {sessions} in {projects}.{excluded}");
    }
    let turns = pluralize(report.new_turns, "turn");
    let new = report.new_sessions;
    format!("Archived {turns} of {sessions} ({new} new) in {projects}.{excluded}")
}

/// Prints a note for each setting that deja does not understand.
pub fn print_settings_warnings(ui: &mut Ui, app: &App) {
    for warning in app.settings_warnings() {
        ui.note(format!("deja: {warning}"));
    }
}

/// Prints the first failures and warnings of a snapshot or an import as notes.
pub fn print_snapshot_problems(ui: &mut Ui, report: &SnapshotReport) {
    let problems: Vec<_> = report.failures.iter().chain(&report.warnings).collect();
    for problem in problems.iter().take(MAX_LISTED_PROBLEMS) {
        ui.note(format!("deja: {problem}"));
    }
    if problems.len() > MAX_LISTED_PROBLEMS {
        let unlisted = problems.len() - MAX_LISTED_PROBLEMS;
        ui.note(format!("deja: and {unlisted} more; `--json` lists all"));
    }
}

/// Prints the notes and problems of a sync, and fails if there was a problem.
pub fn report_sync_problems(ui: &mut Ui, summary: &SyncSummary) -> Result<()> {
    for note in summary.notes.iter().chain(&summary.problems) {
        ui.note(format!("deja: {note}"));
    }
    ensure!(
        summary.problems.is_empty(),
        "all else is synced. A machine mends its own branch when it next syncs, and `deja sync --resend` mends the others"
    );
    Ok(())
}
