//! `deja stats`, which collects statistics and prints them as text, JSON, HTML or SVG.

mod print;
mod print_cost;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::file::save_page;
use crate::cli::output::json::SCHEMA_VERSION;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::{Ui, print_to_stderr};
use crate::reclaim::DiskUsage;
use crate::util::dates;
use crate::util::env::Env;
use crate::view::stats::{RecallStats, collect_stats};
use crate::web;

/// Show statistics on activity, tokens, cost and edited files
///
/// The report also counts the context that deja has given to agents, the secrets that it has
/// redacted, and the disk space that the history takes.
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("part").args(["cost", "disk", "impact", "redaction", "html", "card"]))]
pub struct StatsArgs {
    /// Print the statistics as JSON
    #[arg(long, conflicts_with_all = ["html", "card"])]
    json: bool,
    /// Show only the estimated cost, by model, project, day and session
    #[arg(long)]
    cost: bool,
    /// Show only the disk space that the agents' files, the archive, the index and sync take
    #[arg(long)]
    disk: bool,
    /// Show only how much context deja has given to agents
    #[arg(long)]
    impact: bool,
    /// Show only the number of redacted secrets, by agent and type
    #[arg(long)]
    redaction: bool,
    /// Save the statistics as an HTML page [default file: deja-stats.html]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "deja-stats.html")]
    html: Option<PathBuf>,
    /// Show only the totals and the activity calendar, or save them to FILE as an SVG image
    #[arg(long, value_name = "FILE")]
    card: Option<Option<PathBuf>>,
    /// Replace the file of --html or --card without asking; deja asks only on a terminal
    #[arg(long)]
    force: bool,
    /// Only include the last twelve months
    #[arg(long, conflicts_with = "since")]
    year: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: StatsArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let history = app.fresh_history(&progress)?;
    if args.disk {
        let disk = DiskUsage::measure(&app)?;
        return if args.json {
            print_versioned_json(ui, json!({"disk": disk}))
        } else {
            print::print_disk_usage(ui, &disk)
        };
    }
    let mut filter = args.filters.to_filter(&history);
    if args.year {
        filter.since = dates::parse_since("1y").ok();
    }
    if args.impact {
        let recall = RecallStats::read_since(env, filter.since)?;
        return if args.json {
            print_versioned_json(ui, impact_to_json(&recall))
        } else {
            print::print_impact(ui, &recall)
        };
    }
    let stats = collect_stats(&history, &filter, &progress)?;
    for warning in &app.config.prices.warnings {
        print_to_stderr(&format!("deja: {warning}"));
    }
    if stats.total_sessions == 0 {
        let explanation = args.filters.explain_empty(&history)?;
        ui.note(
            explanation
                .as_deref()
                .unwrap_or("No session is that recent."),
        );
    }
    if let Some(path) = &args.html {
        save_page(ui, env, path, &web::stats_page(&stats), args.force)
    } else if let Some(Some(path)) = &args.card {
        save_page(ui, env, path, &web::stats_card(&stats), args.force)
    } else if args.json && args.redaction {
        print_versioned_json(ui, json!(stats.redactions))
    } else if args.json && args.cost {
        print_versioned_json(ui, json!({"cost": stats.cost}))
    } else if args.json {
        let mut report = json!(stats);
        report["disk"] = json!(DiskUsage::measure(&app)?);
        print_versioned_json(ui, report)
    } else if stats.total_sessions == 0 {
        Ok(())
    } else if args.cost {
        print_cost::print_cost(ui, &stats.cost, print_cost::ROWS_WHEN_ALONE)
    } else if args.redaction {
        print::print_redactions(ui, &stats)
    } else if args.card.is_some() {
        print::print_card(ui, &stats)
    } else {
        print::print_full_report(ui, &stats, &DiskUsage::measure(&app)?)
    }
}

fn impact_to_json(recall: &RecallStats) -> Value {
    let mut object = json!(recall);
    // deja-vu's `--impact` has other names for these two fields than its full report.
    object["recalls"] = recall.recalls_served.into();
    object["served_bytes"] = recall.bytes.into();
    object
}

/// Prints `object` with `schema_version` as its first field.
fn print_versioned_json(ui: &mut Ui, mut object: Value) -> Result<()> {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_insert(0, "schema_version".into(), SCHEMA_VERSION.into());
    }
    ui.print_json(&object)
}
