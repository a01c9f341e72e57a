//! `deja secrets`, which lists where secrets were redacted, and redacts those that were missed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::json::{SCHEMA_VERSION, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{DIM, ID, NAME, PLAIN};
use crate::cli::output::table::print_table;
use crate::cli::prompt::confirm;
use crate::cli::purge_remote::purge_remote;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKey;
use crate::secrets::{self, Findings, SecretCounts};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::pluralize;

/// List where secrets were redacted, so that you can rotate them
///
/// Shows each kind of secret and the sessions that had it, without the values. It also shows the
/// secrets that today's rules find in what was archived earlier, which --scrub removes. Subagent
/// sessions are always included.
#[derive(clap::Args, Debug)]
pub struct SecretsArgs {
    /// Apply today's redaction rules to the archive, on all machines
    #[arg(long)]
    scrub: bool,
    /// List what --scrub would redact, without changing anything
    #[arg(long, requires = "scrub")]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short, requires = "scrub")]
    yes: bool,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "scrub")]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: SecretsArgs) -> Result<()> {
    let app = App::open(env)?;
    // Excluded sessions are hidden but still archived, and so are their secrets.
    let history = app.fresh_history(&TerminalProgress::new())?.with_hidden();
    let mut filter = args.filters.to_filter(&history);
    filter.include_subagents = true;
    let rows = history.list_with_memory_files(&filter)?;
    // A copy that holds only native records has no row, so no filter can select it.
    let is_unfiltered = !args.filters.narrows();
    let keys: HashSet<_> = rows.iter().map(|(_, row)| row.archived_key()).collect();
    let findings = secrets::find_secrets(&app, |key| is_unfiltered || keys.contains(key))?;
    let entries = list_entries(&history, &findings);

    if args.json {
        ui.print_json(&to_json(&history, &entries))?;
    } else if entries.is_empty() && rows.is_empty() {
        let explanation = args.filters.explain_empty(&history)?;
        ui.note(explanation.unwrap_or_default());
    } else if args.scrub {
        scrub(ui, &history, &findings, entries, &args)?;
    } else {
        print_list(ui, &history, &findings, &entries)?;
    }
    ensure!(
        findings.problems.is_empty(),
        "part of the archive could not be searched; run `deja verify --repair`:\n{}",
        findings.problems.join("\n")
    );
    Ok(())
}

/// The secrets of one kind in one session.
struct Entry<'a> {
    kind: &'a str,
    key: &'a SessionKey,
    /// A session of which only native records are archived has no row.
    row: Option<&'a SessionRow>,
    counts: SecretCounts,
}

/// Returns the findings by kind, with the latest session first.
fn list_entries<'a>(history: &'a History, findings: &'a Findings) -> Vec<Entry<'a>> {
    let rows: HashMap<_, _> = history.rows().map(|(_, row)| (&row.key, row)).collect();
    let mut entries = Vec::new();
    for (key, kinds) in &findings.sessions {
        let row = rows.get(key).copied();
        entries.extend(kinds.iter().map(|(kind, &counts)| Entry {
            kind,
            key,
            row,
            counts,
        }));
    }
    entries.sort_by_key(|entry| (entry.kind, Reverse(entry.row.map(|row| row.updated))));
    entries
}

fn print_list(
    ui: &mut Ui,
    history: &History,
    findings: &Findings,
    entries: &[Entry],
) -> Result<()> {
    print_entries(ui, history, entries)?;
    let unredacted_count = findings.unredacted_sessions().len();
    if entries.is_empty() {
        ui.note("No secret was redacted, and today's rules find none.");
    } else if unredacted_count > 0 {
        ui.note(format!(
            "Secrets are not redacted yet in {}. `deja secrets --scrub` removes them.",
            pluralize(unredacted_count, "session")
        ));
    }
    Ok(())
}

/// Prints a table. It has no titles, since a title may hold a secret that is not redacted yet.
fn print_entries(ui: &mut Ui, history: &History, entries: &[Entry]) -> Result<()> {
    let to_cells = |Entry {
                        kind,
                        key,
                        row,
                        counts,
                    }: &Entry| {
        [
            kind.to_string(),
            row.map_or_else(|| key.to_string(), |row| history.short_id(row)),
            row.map(|row| dates::format_date(row.updated))
                .unwrap_or_default(),
            row.map_or("", |row| history.project_name(row)).to_owned(),
            describe_counts(counts),
        ]
    };
    print_table(
        ui,
        [PLAIN, ID, DIM, NAME, PLAIN],
        entries.iter().map(to_cells).collect(),
    )
}

fn describe_counts(counts: &SecretCounts) -> String {
    let parts = [
        (counts.turns, "in turns"),
        (counts.native, "in native records"),
        (counts.unredacted, "not redacted"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    Vec::from_iter(parts.map(|(count, label)| format!("{count} {label}"))).join(", ")
}

fn to_json(history: &History, entries: &[Entry]) -> Value {
    let mut by_kind: BTreeMap<_, (SecretCounts, Vec<Value>)> = BTreeMap::new();
    for Entry {
        kind,
        key,
        row,
        counts,
    } in entries
    {
        let (total, sessions) = by_kind.entry(kind).or_default();
        *total = total.combine(*counts, usize::saturating_add);
        sessions.push(without_empty_fields(json!({
            "harness": key.agent,
            "id": key.id,
            "project": row.map(|row| history.project_name(row)),
            "updated": row.map(|row| row.updated),
            "counts": counts,
        })));
    }
    let kinds = by_kind.into_iter().map(
        |(kind, (counts, sessions))| json!({"kind": kind, "counts": counts, "sessions": sessions}),
    );
    json!({"schema_version": SCHEMA_VERSION, "kinds": Vec::from_iter(kinds)})
}

/// Shows the unredacted secrets, asks for confirmation, and removes them here and on the remote.
fn scrub(
    ui: &mut Ui,
    history: &History,
    findings: &Findings,
    mut entries: Vec<Entry>,
    args: &SecretsArgs,
) -> Result<()> {
    entries.retain(|entry| entry.counts.unredacted > 0);
    if entries.is_empty() {
        return Ok(writeln!(ui, "Today's rules find nothing more to redact.")?);
    }
    print_entries(ui, history, &entries)?;
    if findings.distinctive_count() > 0 {
        let values = pluralize(findings.distinctive_count(), "distinctive value");
        writeln!(
            ui,
            "The scrub also removes {values} from all other past and future history."
        )?;
    }
    let session_count = findings.unredacted_sessions().len();
    let sessions = pluralize(session_count, "session");
    if args.dry_run {
        return Ok(writeln!(ui, "Would redact {sessions}.")?);
    }
    if !args.yes {
        confirm(ui, &format!("Redact {sessions} for good?"))?;
    }

    let (purge, after) = secrets::redact_findings(history.app, findings, &TerminalProgress::new())?;
    let remaining = after.unredacted_sessions();
    if after.problems.is_empty() {
        let sessions = pluralize(session_count - remaining.len(), "session");
        writeln!(
            ui,
            "Redacted {sessions}. The agents' own files are untouched, so rotate the secrets."
        )?;
    }
    purge_remote(ui, &history.app.env)?;
    purge.ensure_complete()?;
    let remaining: Vec<_> = remaining.iter().map(ToString::to_string).collect();
    ensure!(
        remaining.is_empty(),
        "a secret remains in {}; run this again, or remove it with `deja scrub` or `deja forget`",
        remaining.join(", ")
    );
    Ok(())
}
