//! `deja sync --dry-run`, which lists what a sync would send and what it would hold back.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::json::SCHEMA_VERSION;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::reports::print_snapshot_problems;
use crate::cli::output::styles::{BOLD, NAME};
use crate::cli::output::table::{sanitize_cell, truncate_to_width};
use crate::cli::ui::Ui;
use crate::sync::{self, DryRunRemote, SyncPreview};
use crate::util::text::pluralize;

pub fn run(ui: &mut Ui, app: &App, remote: DryRunRemote, as_json: bool) -> Result<()> {
    let progress = TerminalProgress::new();
    // A real sync starts with a snapshot too.
    let report = app.snapshot(&app.lock(&progress)?, false, &progress)?;
    print_snapshot_problems(ui, &report);
    let preview = sync::preview(app, remote, &progress)?;
    if as_json {
        let mut object = serde_json::to_value(&preview)?;
        object["schema_version"] = SCHEMA_VERSION.into();
        ui.print_json(&object)?;
    } else {
        print_preview(ui, &preview)?;
        if let DryRunRemote::Empty = remote {
            writeln!(ui, "This is what a remote that is still empty would get.")?;
        }
    }
    for problem in &preview.problems {
        ui.note(format!("deja: {problem}"));
    }
    ensure!(
        preview.problems.is_empty(),
        "those projects cannot be sent; `deja verify` repairs what it can"
    );
    Ok(())
}

fn print_preview(ui: &mut Ui, preview: &SyncPreview) -> Result<()> {
    let width = ui.width();
    for project in &preview.projects {
        let name = sanitize_cell(&project.name);
        let contents = match project.sessions.len() {
            0 => "its name, paths and remotes".to_owned(),
            count => pluralize(count, "session"),
        };
        writeln!(ui, "{NAME}{name}{NAME:#}: {contents}")?;
        for session in &project.sessions {
            let (key, title) = (sanitize_cell(&session.key), sanitize_cell(&session.title));
            writeln!(
                ui,
                "{}",
                truncate_to_width(&format!("  {key}  {title}"), width)
            )?;
        }
    }
    let records = pluralize(preview.catalog_records.len(), "record");
    if !preview.catalog_records.is_empty() {
        writeln!(ui, "{BOLD}Catalog{BOLD:#}: {records}")?;
    }
    for path in &preview.catalog_records {
        writeln!(ui, "  {}", sanitize_cell(path))?;
    }
    if !preview.held_back.is_empty() {
        writeln!(ui, "{BOLD}Held back{BOLD:#}:")?;
    }
    for group in &preview.held_back {
        let sessions = pluralize(group.sessions.len(), "session");
        let project = sanitize_cell(&group.project);
        writeln!(ui, "  {project}: {sessions} ({})", group.reason)?;
    }
    if preview.purges_remote {
        writeln!(
            ui,
            "Would remove what was forgotten or scrubbed from the remote."
        )?;
    }
    let counts = (preview.projects.iter()).map(|project| project.sessions.len());
    let sessions = pluralize(counts.sum(), "session");
    Ok(writeln!(
        ui,
        "Would send {sessions} and {records}. Nothing was sent."
    )?)
}
