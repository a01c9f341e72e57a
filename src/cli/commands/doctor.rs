//! `deja doctor`, which prints a diagnosis of the installation.

use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::app::App;
use crate::cli::output::json::{SCHEMA_VERSION, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{BAD, BOLD, GOOD, PLAIN};
use crate::cli::output::table::{format_bytes, print_table};
use crate::cli::ui::Ui;
use crate::cli::unsupported_commands;
use crate::doctor::{self, Diagnosis, EmbedState, EmbedStatus};
use crate::install::WiringStatus;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// Diagnose problems and show how to fix them
///
/// Checks each agent's history files and its deja setup, the archive, and the search index.
#[derive(clap::Args, Debug)]
pub struct DoctorArgs {
    /// Also check the whole archive and index for corruption, and exit with 1 if there is any
    #[arg(long)]
    deep: bool,
    /// Also list the supported agents that are not on this machine
    #[arg(long)]
    all: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Ignored, for compatibility with deja-vu; doctor never uses the network
    #[arg(long, hide = true)]
    offline: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: DoctorArgs) -> Result<()> {
    let diagnosis = doctor::diagnose(env, args.deep, &TerminalProgress::new());
    for warning in unsupported_commands::variable_warnings(env) {
        ui.note(warning);
    }
    if args.json {
        ui.print_json(&diagnosis_to_json(env, &diagnosis, args.deep))?;
    } else {
        print_overview(ui, env, &diagnosis, args.all)?;
        print_findings(ui, &diagnosis)?;
    }
    ensure!(
        !(args.deep && diagnosis.is_damaged),
        "the archive or the index is damaged"
    );
    Ok(())
}

fn diagnosis_to_json(env: &Env, diagnosis: &Diagnosis, is_deep: bool) -> Value {
    let wiring = diagnosis.wiring.iter().map(|(agent, status)| {
        let mut entry = json!(status);
        entry["name"] = json!(agent);
        entry
    });
    let has_default_policy = App::open(env).is_ok_and(|app| app.visibility.is_default());
    without_empty_fields(json!({
        "schema_version": SCHEMA_VERSION,
        "version": {"current": env!("CARGO_PKG_VERSION")},
        "stores": diagnosis.stores,
        "accounting": diagnosis.accounts,
        "archive": {
            "path": env.data_dir().to_string_lossy(),
            "projects": diagnosis.project_count,
            "bytes": diagnosis.archive_bytes,
        },
        "index": {
            "path": env.cache_dir().to_string_lossy(),
            "state": if diagnosis.session_count.is_some() { "ok" } else { "unusable" },
            "sessions": diagnosis.session_count,
        },
        "embed": without_empty_fields(json!(diagnosis.embed)),
        "mcp": wiring.collect::<Vec<_>>(),
        "sqlite3": {"state": "not needed"},
        "policy": {"state": if has_default_policy { "default" } else { "custom" }},
        "healthy": diagnosis.findings.is_empty(),
        "findings": diagnosis.findings,
        "deep": is_deep.then(|| json!({"damaged": diagnosis.is_damaged})),
    }))
}

/// Prints a table with rows for the archive, the index, the embedding model and each agent in use.
fn print_overview(
    ui: &mut Ui,
    env: &Env,
    diagnosis: &Diagnosis,
    include_unused: bool,
) -> Result<()> {
    let projects = pluralize(diagnosis.project_count, "project");
    let archive_state = format!("{projects}, {}", format_bytes(diagnosis.archive_bytes));
    let index_state = match diagnosis.session_count {
        Some(count) => pluralize(count, "session"),
        None => "unusable".to_owned(),
    };
    let mut rows = vec![
        [
            "archive".to_owned(),
            archive_state,
            env.display_path(&env.data_dir()),
        ],
        [
            "index".to_owned(),
            index_state,
            env.display_path(&env.cache_dir()),
        ],
    ];
    if let Some(model) = &diagnosis.embed.model {
        let state = describe_embedding(&diagnosis.embed);
        rows.push(["embed".to_owned(), state, env.display_path(model.as_ref())]);
    }
    for store in &diagnosis.stores {
        let wiring = diagnosis.wiring.get(store.id);
        let is_used =
            store.found || store.sessions > 0 || wiring.is_some_and(|wiring| wiring.present);
        if is_used || include_unused {
            let sessions = pluralize(store.sessions, "session");
            rows.push([
                store.id.to_owned(),
                format!("{sessions}; {}", describe_wiring(wiring)),
                env.display_path(store.path.as_ref()),
            ]);
        }
    }
    print_table(ui, [BOLD, PLAIN, PLAIN], rows)
}

fn describe_embedding(status: &EmbedStatus) -> String {
    match status.state {
        EmbedState::On => {
            let sessions = pluralize(status.sessions, "session");
            format!("{} of {sessions}", status.embedded_sessions)
        }
        EmbedState::Off => "off".to_owned(),
        EmbedState::Disabled => "disabled by DEJA_EMBED".to_owned(),
        EmbedState::Damaged => "unusable".to_owned(),
    }
}

/// Lists what deja has installed in an agent, such as `hooks, MCP, skill`.
fn describe_wiring(status: Option<&WiringStatus>) -> String {
    let installed: Vec<_> = status
        .into_iter()
        .flat_map(|status| {
            [
                (status.hooks, "hooks"),
                (status.mcp, "MCP"),
                (status.skill, "skill"),
            ]
        })
        .filter_map(|(is_installed, name)| is_installed.then_some(name))
        .collect();
    if installed.is_empty() {
        return "not wired".to_owned();
    }
    installed.join(", ")
}

/// Prints each problem with its fix, or says that there is none.
fn print_findings(ui: &mut Ui, diagnosis: &Diagnosis) -> Result<()> {
    for finding in &diagnosis.findings {
        let (problem, fix) = (
            escape_controls(&finding.what),
            escape_controls(&finding.fix),
        );
        writeln!(ui, "\n{BAD}✗{BAD:#} {problem}\n  Fix: {fix}")?;
    }
    if diagnosis.findings.is_empty() {
        writeln!(ui, "\n{GOOD}✓{GOOD:#} Nothing is wrong.")?;
    }
    Ok(())
}
