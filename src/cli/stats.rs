//! `deja stats`.

use std::io::Write;
use std::path::PathBuf;

use anstyle::{Ansi256Color, Style};
use anyhow::Result;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::filters::FilterArgs;
use super::ui::{BOLD, Bar, DIM, GOOD, NAME, Ui};
use super::{json, table, view};
use crate::app::App;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};
use crate::view::stats::format_numbers::{format_exact, format_token_columns};
use crate::view::stats::{self, ActivityCalendar, BreakdownRow, RecallStats, Stats};
use crate::web;

/// Rows of each table. `--json` has them all.
const ROWS: usize = 8;

/// Show activity, tokens, the most edited files, and what recall and redaction did
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("part").args(["impact", "redaction", "html", "card"]))]
pub struct StatsArgs {
    /// Print JSON
    #[arg(long, conflicts_with_all = ["html", "card"])]
    json: bool,
    /// Only what deja has given to agents
    #[arg(long)]
    impact: bool,
    /// Only the secrets that were redacted, by agent and kind
    #[arg(long)]
    redaction: bool,
    /// Write the statistics as a web page
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "deja-stats.html")]
    html: Option<PathBuf>,
    /// Only the totals and the calendar; with a file, as an SVG picture
    #[arg(long, value_name = "FILE")]
    card: Option<Option<PathBuf>>,
    /// Only the last twelve months
    #[arg(long, conflicts_with = "since")]
    year: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: StatsArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let history = deja.fresh_history(&bar)?;
    let mut filter = args.filters.resolve(&history)?;
    if args.year {
        filter.since = dates::parse_since("1y").ok();
    }
    if args.impact {
        return impact(ui, &RecallStats::read_since(env, filter.since)?, args.json);
    }
    let stats = stats::collect_stats(&history, &filter, &bar)?;
    if stats.total_sessions == 0 {
        let why = args.filters.explain_empty(&history)?;
        ui.note(why.as_deref().unwrap_or("No session is that recent."));
    }
    match (args.html, args.card) {
        (Some(path), _) => view::write_out(ui, env, &path, &web::stats_page(&stats)),
        (_, Some(Some(path))) => view::write_out(ui, env, &path, &web::stats_card(&stats)),
        _ if args.json && args.redaction => versioned(ui, json!(stats.redactions)),
        _ if args.json => versioned(ui, json!(stats)),
        _ if stats.total_sessions == 0 => Ok(()),
        _ if args.redaction => redactions(ui, &stats),
        (_, Some(None)) => card(ui, &stats),
        _ => all(ui, &stats),
    }
}

fn versioned(ui: &mut Ui, mut object: Value) -> Result<()> {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_insert(0, "schema_version".into(), json::SCHEMA_VERSION.into());
    }
    ui.json(&object)
}

fn impact(ui: &mut Ui, recall: &RecallStats, json: bool) -> Result<()> {
    if json {
        let mut object = json!(recall);
        // deja-vu names these two differently here than in the whole report.
        object["recalls"] = recall.recalls_served.into();
        object["served_bytes"] = recall.bytes.into();
        return versioned(ui, object);
    }
    writeln!(ui, "{}", recall.summary())?;
    if recall.recall_sessions > 0 {
        let (cited, again) = (
            pluralize(recall.recall_sessions, "session"),
            recall.reused_twice,
        );
        writeln!(ui, "They cite {cited}, {again} of them more than once.")?;
        ui.note("`deja log --recalls` shows the text.");
    }
    Ok(())
}

fn redactions(ui: &mut Ui, stats: &Stats) -> Result<()> {
    let mut rows = Vec::new();
    for (harness, kinds) in &stats.redactions.by_agent {
        let row = |(kind, times): (&String, &usize)| {
            [harness.clone(), kind.clone(), format_exact(*times)]
        };
        rows.extend(kinds.iter().map(row));
    }
    if rows.is_empty() {
        return Ok(writeln!(ui, "{}", stats.redactions.summary())?);
    }
    table::print(ui, [DIM, Style::new(), Style::new()], rows)
}

fn card(ui: &mut Ui, stats: &Stats) -> Result<()> {
    writeln!(ui, "{BOLD}{}{BOLD:#}", stats.headline())?;
    if let (Some(start), Some(end), Some(busiest)) = (
        stats.date_range.start,
        stats.date_range.end,
        &stats.busiest_day,
    ) {
        let (day, messages) = (busiest.date, format_exact(busiest.messages));
        writeln!(
            ui,
            "{DIM}{start} to {end} · most messages on {day}: {messages}{DIM:#}"
        )?;
    }
    let weeks = (ui.width().unwrap_or(80) - 6) / 2;
    let Some(ActivityCalendar { weeks }) = ActivityCalendar::new(&stats.daily, weeks.min(53))
    else {
        return Ok(());
    };
    let mut months = String::new();
    for (column, week) in weeks.iter().enumerate() {
        if let Some(month) = &week.month_label {
            months = format!("{months:0$}{month}", 2 * column);
        }
    }
    writeln!(ui, "\n    {DIM}{months}{DIM:#}")?;
    for (weekday, name) in ["Mon", "", "Wed", "", "Fri", "", "Sun"].iter().enumerate() {
        write!(ui, "{DIM}{name:3}{DIM:#}")?;
        for day in weeks.iter().filter_map(|week| week.days.get(weekday)) {
            // The shapes tell the levels apart without colour.
            let shape = ["·", "▪", "▪", "■", "■"][day.level];
            let style = match day.level {
                0 => DIM,
                level => Ansi256Color([65, 71, 34, 40][level - 1]).on_default(),
            };
            write!(ui, " {style}{shape}{style:#}")?;
        }
        writeln!(ui)?;
    }
    Ok(())
}

fn all(ui: &mut Ui, stats: &Stats) -> Result<()> {
    card(ui, stats)?;
    let breakdowns = stats.breakdowns();
    let shown = breakdowns.iter().flat_map(|(_, all)| all.iter().take(ROWS));
    let widest = shown.map(|share| share.label().width()).max().unwrap_or(0);
    let room = ui.width().unwrap_or(80).saturating_sub(51);
    let width = widest.min(room).max(8);
    for (heading, shares) in breakdowns.iter().filter(|(_, all)| !all.is_empty()) {
        breakdown(ui, heading, shares, width)?;
    }
    if !stats.top_files.is_empty() {
        writeln!(ui, "\n{BOLD}Most edited{BOLD:#}")?;
    }
    for file in stats.top_files.iter().take(ROWS) {
        let project = cell(&file.project, 24);
        let room = ui.width().map(|w| w.saturating_sub(project.width() + 9));
        let (edits, path) = (
            format_exact(file.edits),
            cell(&file.path, room.unwrap_or(200)),
        );
        writeln!(ui, "{edits:>6}  {path} {DIM}{project}{DIM:#}")?;
    }
    writeln!(ui)?;
    for (topic, words) in [
        ("Archive", stats.archive_summary()),
        ("Recall", stats.recall.summary()),
        ("Redacted", stats.redactions.summary()),
    ] {
        writeln!(ui, "{BOLD}{topic:9}{BOLD:#} {words}")?;
    }
    Ok(())
}

fn breakdown(ui: &mut Ui, heading: &str, shares: &[&BreakdownRow], width: usize) -> Result<()> {
    let titles = format!(
        "{:10}{:>9}{:>11}{:>11}{:>9}",
        "", "sessions", "tokens in", "out", "cached"
    );
    writeln!(ui, "\n{BOLD}{heading:width$}{BOLD:#} {DIM}{titles}{DIM:#}")?;
    let shown = &shares[..shares.len().min(ROWS)];
    let most = shown.iter().map(|s| s.usage.sessions).max().unwrap_or(0);
    for share in shown {
        let (name, sessions) = (cell(share.label(), width), share.usage.sessions);
        let gap = " ".repeat(width.saturating_sub(name.width()) + 1);
        let bar = "━".repeat((9 * sessions).div_ceil(most.max(1)));
        let ([fresh, out, cached], sessions) = (
            format_token_columns(share.usage.tokens),
            format_exact(sessions),
        );
        write!(ui, "{NAME}{name}{NAME:#}{gap} {GOOD}{bar:9}{GOOD:#}")?;
        writeln!(ui, "{sessions:>9}{fresh:>11}{out:>11}{cached:>9}")?;
    }
    if shares.len() > ROWS {
        writeln!(ui, "{DIM}and {} more{DIM:#}", shares.len() - ROWS)?;
    }
    Ok(())
}

fn cell(text: &str, width: usize) -> String {
    table::fit(
        &escape_controls(text).replace(['\n', '\t'], " "),
        Some(width),
    )
}
