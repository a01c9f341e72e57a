//! `deja doctor`.

use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::json;

use super::ui::{BAD, BOLD, Bar, GOOD, Ui};
use super::{json, table};
use crate::doctor::{self, Diagnosis};
use crate::privacy::visibility::{EntryPoint, VisibilityPolicy};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// Check the stores, the archive, the index and the wiring, and say how to fix what is wrong
#[derive(clap::Args, Debug)]
pub struct DoctorArgs {
    /// Also read every byte of the archive and the index, and fail if any is damaged
    #[arg(long)]
    deep: bool,
    /// List agents that are not on this machine too
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Accepted for scripts written for deja-vu; doctor never uses the network
    #[arg(long, hide = true)]
    offline: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: DoctorArgs) -> Result<()> {
    let diagnosis = doctor::diagnose(env, args.deep, &Bar::new());
    super::retired::variables(env).for_each(|note| ui.note(note));
    if args.json {
        let Diagnosis {
            stores,
            wiring,
            project_count: projects,
            archive_bytes,
            session_count: sessions,
            findings,
            is_damaged: damaged,
        } = &diagnosis;
        let state = if sessions.is_some() { "ok" } else { "unusable" };
        let wired = wiring.iter().map(|(id, status)| {
            let mut entry = json!(status);
            entry["name"] = json!(id);
            entry
        });
        ui.json(&json::without_empty(json!({
            "schema_version": json::SCHEMA_VERSION,
            "version": {"current": env!("CARGO_PKG_VERSION")},
            "stores": stores,
            "archive": {"path": env.data_dir().to_string_lossy(), "projects": projects, "bytes": archive_bytes},
            "index": {"path": env.cache_dir().to_string_lossy(), "state": state, "sessions": sessions},
            "mcp": wired.collect::<Vec<_>>(),
            "sqlite3": {"state": "not needed"},
            "policy": {"state": if VisibilityPolicy::load(env, EntryPoint::Search).is_ok_and(|policy| policy.is_default()) { "default" } else { "custom" }},
            "healthy": findings.is_empty(),
            "findings": findings,
            "deep": args.deep.then(|| json!({"damaged": damaged})),
        })))?;
    } else {
        print(ui, env, &diagnosis, args.all)?;
    }
    ensure!(
        !(args.deep && diagnosis.is_damaged),
        "the archive or the index is damaged"
    );
    Ok(())
}

fn print(ui: &mut Ui, env: &Env, diagnosis: &Diagnosis, all: bool) -> Result<()> {
    let archive = format!(
        "{}, {}",
        pluralize(diagnosis.project_count, "project"),
        table::bytes(diagnosis.archive_bytes)
    );
    let index = diagnosis
        .session_count
        .map_or("unusable".to_owned(), |n| pluralize(n, "session"));
    let mut lines = vec![
        [
            "archive".to_owned(),
            archive,
            env.display_path(&env.data_dir()),
        ],
        [
            "index".to_owned(),
            index,
            env.display_path(&env.cache_dir()),
        ],
    ];
    for store in &diagnosis.stores {
        let status = diagnosis.wiring.get(store.id);
        let parts = status
            .into_iter()
            .flat_map(|s| [(s.hooks, "hooks"), (s.mcp, "MCP"), (s.skill, "skill")]);
        let wired: Vec<_> = parts
            .filter(|(wired, _)| *wired)
            .map(|(_, part)| part)
            .collect();
        let wired = if wired.is_empty() {
            "not wired".to_owned()
        } else {
            wired.join(", ")
        };
        if all || store.found || store.sessions > 0 || status.is_some_and(|s| s.present) {
            let state = format!("{}; {wired}", pluralize(store.sessions, "session"));
            lines.push([
                store.id.to_owned(),
                state,
                env.display_path(store.path.as_ref()),
            ]);
        }
    }
    table::print(
        ui,
        [BOLD, anstyle::Style::new(), anstyle::Style::new()],
        lines,
    )?;
    for finding in &diagnosis.findings {
        writeln!(
            ui,
            "\n{BAD}✗{BAD:#} {}\n  Fix: {}",
            escape_controls(&finding.what),
            escape_controls(&finding.fix)
        )?;
    }
    if diagnosis.findings.is_empty() {
        writeln!(ui, "\n{GOOD}✓{GOOD:#} Nothing is wrong.")?;
    }
    Ok(())
}
