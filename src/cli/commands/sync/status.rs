//! `deja sync status`, which shows what this machine knows of the remote.

use std::io::Write;

use anyhow::Result;

use crate::app::App;
use crate::cli::output::json::{SCHEMA_VERSION, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{DIM, NAME, PLAIN};
use crate::cli::output::table::print_table;
use crate::cli::ui::Ui;
use crate::sync;
use crate::util::dates;
use crate::util::text::{escape_controls, pluralize};

/// Show the synced machines and pending changes, without using the network
#[derive(clap::Args, Debug)]
pub struct SyncStatusArgs {
    /// Print the status as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, app: &App, args: SyncStatusArgs) -> Result<()> {
    // This takes a snapshot, so that what the agents have just written counts as pending too.
    app.fresh_history(&TerminalProgress::new())?;
    let status = sync::status(app)?;
    if args.json {
        let mut object = without_empty_fields(serde_json::to_value(&status)?);
        object["schema_version"] = SCHEMA_VERSION.into();
        return ui.print_json(&object);
    }

    let remote = escape_controls(&status.remote);
    let encryption = if status.encrypted {
        "encrypted"
    } else {
        "not encrypted"
    };
    let last_sync = status
        .last_sync
        .map_or("never".to_owned(), dates::format_age);
    writeln!(ui, "{remote}, {encryption}. Last sync: {last_sync}.\n")?;

    let rows = status.machines.iter().map(|machine| {
        let marker = if machine.is_this_machine {
            " (this one)"
        } else {
            ""
        };
        [
            format!("{}{marker}", machine.name),
            pluralize(machine.sessions, "session"),
            format!("last seen {}", dates::format_age(machine.last_seen)),
        ]
    });
    print_table(ui, [NAME, PLAIN, DIM], rows.collect())?;

    match status.pending_sessions {
        0 => writeln!(ui, "\nNo session waits to be sent.")?,
        count => writeln!(ui, "\nPending: {} to send.", pluralize(count, "session"))?,
    }
    if status.pending_labels > 0 {
        let changes = pluralize(status.pending_labels, "label change");
        writeln!(ui, "Pending: {changes} to send.")?;
    }
    if status.pending_purge {
        writeln!(
            ui,
            "Pending: a forget or a scrub has not reached the remote."
        )?;
    }
    if !status.excluded_projects.is_empty() {
        let projects = status.excluded_projects.join(", ");
        writeln!(ui, "Kept out of sync: {}.", escape_controls(&projects))?;
    }
    if let Some(failure) = &status.failure {
        let state = if failure.is_offline {
            "Offline"
        } else {
            "Failing"
        };
        let since = dates::format_date_time(failure.since);
        let message = escape_controls(&failure.message);
        writeln!(ui, "{state} since {since}: {message}")?;
    }
    Ok(())
}
