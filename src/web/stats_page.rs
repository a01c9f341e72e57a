//! Renders the statistics as a web page. Each figure links to exactly the sessions that it counts.

use anyhow::Result;
use maud::{Markup, html};

use super::calendar::render_calendar_image;
use super::document::{SafeText, render_fold_button, render_text_tile, render_tile};
use super::filters::{self, FILTER_NAMES, FilterForm};
use super::urls::{self, QueryParams};
use crate::history::History;
use crate::model::SessionKey;
use crate::util::progress::SilentProgress;
use crate::view::stats::format_numbers::{
    format_compact, format_count, format_exact, format_token_columns,
};
use crate::view::stats::{self, BreakdownRow, Cost, CostReport, Dimension, Figure, Stats};

const FORM: FilterForm = FilterForm {
    title: "Statistics",
    path: "stats",
    default_period: "Any time",
};

/// A table shows this many rows until it is unfolded.
const MAX_UNFOLDED_ROWS: usize = 10;
const MAX_TABLE_ROWS: usize = 100;

/// Builds the links from the figures to their sessions. It holds the parameters that the statistics
/// were made for, or `None` in a file, which has no links.
#[derive(Clone, Copy)]
pub struct FigureLinks<'p>(pub Option<&'p QueryParams>);

impl FigureLinks<'_> {
    /// Links to the list with the same filters, and one more parameter if that is given.
    fn to_list(self, extra: Option<(&str, &str)>) -> Option<String> {
        let params = self.0?;
        let names = FILTER_NAMES.iter().copied();
        let kept = names.filter(|name| extra.is_none_or(|(replaced, _)| replaced != *name));
        let pairs = kept.filter_map(|name| Some((name, params.get(name)?)));
        Some(urls::url_with_query(
            "sessions",
            &Vec::from_iter(pairs.chain(extra)),
        ))
    }

    fn to_figure(self, figure: Figure) -> Option<String> {
        self.to_list(Some(("figure", &figure.to_string())))
    }

    fn to_breakdown(self, row: &BreakdownRow) -> Option<String> {
        let name = row.name.clone();
        match row.dimension {
            _ if row.usage.sessions == 0 => None,
            Dimension::Agent => self.to_list(Some(("agent", &name))),
            Dimension::Model => self.to_figure(Figure::Model(name)),
            Dimension::Project => self.to_figure(Figure::Project(name)),
            Dimension::Month => self.to_figure(Figure::Month(name)),
        }
    }
}

/// Renders the served page: the filters, and the report on the sessions that pass them.
pub fn render_stats_page(history: &History, params: &QueryParams) -> Result<Markup> {
    let results = match filters::read_filter(history, params) {
        Ok(filter) => {
            let stats = stats::collect_stats(history, &filter, &SilentProgress)?;
            html! {
                @for warning in &history.app.config.prices.warnings {
                    p.note.problem { (SafeText(&warning.to_string())) }
                }
                (render_report(&stats, FigureLinks(Some(params))))
            }
        }
        Err(problem) => filters::render_problem(&problem),
    };
    Ok(html! { main.wide { (filters::render_filtered_page(history, params, &FORM, results)) } })
}

/// Renders the totals, the calendar, the tables and the summaries.
pub fn render_report(stats: &Stats, links: FigureLinks) -> Markup {
    let tokens_label = match stats.tokens.output {
        1 => "token written",
        _ => "tokens written",
    };
    let notes = [
        ("Archive", stats.archive_summary()),
        ("Recall", stats.recall.summary()),
        ("Redacted", stats.redactions.summary()),
    ];
    let archive_only_url = links
        .to_figure(Figure::ArchiveOnly)
        .filter(|_| stats.archive_only > 0);
    html! {
        div.tiles {
            (render_tile(stats.total_sessions, "session", "", links.to_list(None)))
            (render_tile(stats.total_messages, "message", "", None))
            (render_text_tile(&format_compact(stats.tokens.output), tokens_label, None))
            (render_text_tile(&stats.cost.headline(), "cost at API prices", Some("#cost".to_owned())))
            (render_tile(stats.daily.len(), "active day", "", None))
            (render_text_tile(&format_exact(stats.archive_only), "only in the archive", archive_only_url))
        }
        @if let Some(busiest) = &stats.busiest_day {
            section.card.calendar {
                h2 { "Activity" small { "most messages on " (busiest.date) ": " (format_exact(busiest.messages)) } }
                div { (render_calendar_image(stats, &|day| links.to_figure(Figure::Day(day)))) }
            }
        }
        div.tables {
            @for (heading, rows) in stats.breakdowns() { (render_breakdown(heading, &rows, links)) }
        }
        (render_top_files(stats, links))
        (render_cost(&stats.cost, links))
        div.notes { @for (topic, summary) in notes { section.card { h2 { (topic) } p { (SafeText(&summary)) } } } }
    }
}

/// Renders a card with a table, whose later rows start folded. A table without rows is left out.
fn render_table(head: Markup, rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    let count = rows.len();
    let is_long = count > MAX_UNFOLDED_ROWS;
    html! {
        @if count > 0 {
            section.card.foldable[is_long].folded[is_long] {
                table {
                    tr { (head) }
                    @for (index, cells) in rows.take(MAX_TABLE_ROWS).enumerate() {
                        tr.later[index >= MAX_UNFOLDED_ROWS] { (cells) }
                    }
                }
                @if count > MAX_TABLE_ROWS {
                    p.note.later { (format_count(count - MAX_TABLE_ROWS, "more row")) " in " code { "deja stats --json" } }
                }
                @if is_long { (render_fold_button()) }
            }
        }
    }
}

/// Renders a table of usage by agent, model, project or month.
fn render_breakdown(heading: &str, rows: &[&BreakdownRow], links: FigureLinks) -> Markup {
    let bar_max = rows.iter().map(|row| row.usage.sessions).max().unwrap_or(0);
    let token_labels = ["Tokens in", "Out", "Cached"];
    let head = html! {
        th { (heading) } th.bar-cell {} th { "Sessions" } @for label in token_labels { th.detail { (label) } }
    };
    let cells = |row: &&BreakdownRow| {
        html! {
            td { a href=[links.to_breakdown(row)] { (SafeText(row.label())) } }
            td.bar-cell { progress value=(row.usage.sessions) max=(bar_max.max(1)) aria-hidden="true" {} }
            td.sessions-count { (format_exact(row.usage.sessions)) }
            @for (label, figure) in token_labels.iter().zip(format_token_columns(row.usage.tokens)) {
                td.detail data-label=(label) { (figure) }
            }
        }
    };
    render_table(head, rows.iter().map(cells))
}

fn render_top_files(stats: &Stats, links: FigureLinks) -> Markup {
    let head = html! {
        th { "Most edited" } th.detail {} th.bar-cell {} th.detail { "Edits" } th { "Sessions" }
    };
    let rows = stats.top_files.iter().map(|file| {
        html! {
            td {
                a href=[links.to_figure(Figure::edits(&file.project, &file.path))] { code { (SafeText(&file.path)) } }
            }
            td.detail { small { (SafeText(&file.project)) } }
            td.bar-cell { progress value=(file.edits) max=(stats.top_files[0].edits) aria-hidden="true" {} }
            td.detail data-label="Edits" { (format_exact(file.edits)) }
            td.sessions-count { (format_exact(file.sessions)) }
        }
    });
    render_table(head, rows)
}

/// One row of a table of costs.
struct CostRow {
    label: String,
    url: Option<String>,
    cost: Cost,
}

/// Renders the cost with its caveats, and then by model, project, day and session.
fn render_cost(report: &CostReport, links: FigureLinks) -> Markup {
    let figure_row = |label: String, figure, cost| CostRow {
        label,
        url: links.to_figure(figure),
        cost,
    };
    let models = report.by_model.iter().map(|row| {
        figure_row(
            row.model.clone(),
            Figure::ModelCost(row.model.clone()),
            row.cost,
        )
    });
    let projects = report.by_project.iter().map(|row| {
        figure_row(
            row.project.clone(),
            Figure::ProjectCost(row.project.clone()),
            row.cost,
        )
    });
    let days = report.by_day.iter().rev();
    let days =
        days.map(|row| figure_row(row.date.to_string(), Figure::DayCost(row.date), row.cost));
    let sessions = report.by_session.iter().map(|row| CostRow {
        label: row.title.clone(),
        url: links
            .0
            .map(|_| urls::session_url_of(&SessionKey::new(&row.agent, &row.id))),
        cost: row.cost,
    });
    html! {
        section #cost {
            h2 { "Cost" }
            @if report.by_day.is_empty() {
                p.note { "These sessions record no token counts." }
            } @else {
                p.note { (SafeText(&report.caveats().join(" "))) " The list prices are those of " (report.prices_date) "." }
            }
            div.tables {
                (render_cost_table("By model", models.collect()))
                (render_cost_table("By project", projects.collect()))
                (render_cost_table("By day", days.collect()))
                // A saved report names no session, so that it can be shared.
                @if links.0.is_some() { (render_cost_table("By session", sessions.collect())) }
            }
        }
    }
}

fn render_cost_table(heading: &str, rows: Vec<CostRow>) -> Markup {
    let bar_max = rows.iter().map(|row| row.cost.usd).fold(0.01, f64::max);
    let cells = |row: &CostRow| {
        html! {
            td { a href=[&row.url] { (SafeText(&row.label)) } }
            td.bar-cell { progress value=(format!("{:.3}", row.cost.usd / bar_max)) aria-hidden="true" {} }
            td { (row.cost.label()) }
        }
    };
    render_table(
        html! { th { (heading) } th.bar-cell {} th { "Cost" } },
        rows.iter().map(cells),
    )
}
