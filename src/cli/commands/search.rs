//! `deja search`, which is also what `deja <words>` runs.

use std::io::Write;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::json::{SCHEMA_VERSION, session_to_json, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::sessions::session_heading;
use crate::cli::output::styles::{BOLD, DIM, MATCH};
use crate::cli::output::table::truncate_to_width;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::search::{
    self, MatchTier, SearchHit, SearchMode, SearchRequest, SearchResults, Snippet,
};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};
use crate::view;

/// The indent of the lines below a hit's heading.
const INDENT: &str = "    ";

/// Search sessions by keywords, a question or an error message
///
/// Put text in double quotes to match an exact phrase, and write -word to exclude sessions that
/// contain the word. If the query starts with two dashes, put `--` before it. `deja <words>` is
/// short for `deja search <words>`.
#[derive(clap::Args, Debug)]
pub struct SearchArgs {
    /// Keywords, a question, an identifier or a pasted error message
    #[arg(required = true)]
    query: Vec<String>,
    /// Maximum number of sessions to show, from 1 to 100
    #[arg(long, short = 'n', value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u8).range(1..=100))]
    limit: u8,
    /// Show all matching sessions, ignoring --limit
    #[arg(long)]
    all: bool,
    /// Treat the query as a regular expression (regex), and search the full text of every message
    #[arg(long = "re")]
    regex: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Search by words alone, even if `deja embed` has turned on search by meaning
    #[arg(long)]
    no_embed: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

/// All that a search prints. It is collected first, because the search runs again if the index
/// proves to be out of date or damaged.
struct SearchOutput {
    notes_before: Vec<String>,
    /// The hits, as text or as JSON.
    hits: String,
    footer: Option<String>,
}

pub fn run(ui: &mut Ui, env: &Env, args: SearchArgs) -> Result<()> {
    let query = args.query.join(" ");
    ensure!(
        !query.trim().is_empty(),
        "the query is empty; try `deja search <words>`"
    );
    let width = ui.width();
    let search = |history: &History| search_and_format(history, &query, &args, width);
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    // A regex search reads the whole archive, which is too slow to risk doing twice.
    let output = if args.regex {
        app.query_history(&progress, search)?
    } else {
        app.query_while_scanning(&progress, search)?
    };

    for note in output.notes_before {
        ui.note(note);
    }
    if args.json {
        return ui.print_raw(&output.hits);
    }
    if !output.hits.is_empty() {
        ui.start_pager(env);
    }
    ui.write_all(output.hits.as_bytes())?;
    if let Some(footer) = output.footer {
        ui.note(footer);
    }
    Ok(())
}

fn search_and_format(
    history: &History,
    query: &str,
    args: &SearchArgs,
    width: Option<usize>,
) -> Result<SearchOutput> {
    let request = SearchRequest {
        text: query,
        mode: if args.regex {
            SearchMode::Regex
        } else if args.no_embed {
            SearchMode::Words
        } else {
            SearchMode::Query
        },
        filter: &args.filters.to_filter(history),
        limit: if args.all {
            usize::MAX
        } else {
            args.limit.into()
        },
    };
    let results = search::search(history, &request)?;
    let hits = if args.json {
        serde_json::to_string_pretty(&results_to_json(history, &results)?)? + "\n"
    } else {
        let hits = results
            .hits
            .iter()
            .map(|hit| format_hit(history, hit, width));
        hits.collect::<Vec<_>>().join("\n")
    };
    Ok(SearchOutput {
        notes_before: explain_results(history, &request, &results, &args.filters)?,
        hits,
        footer: format_footer(history, &results),
    })
}

/// Returns notes on how the query was understood, and on why there are no hits or only weak ones.
fn explain_results(
    history: &History,
    request: &SearchRequest,
    results: &SearchResults,
    filters: &FilterArgs,
) -> Result<Vec<String>> {
    let mut notes = results.query_notes();
    if results.hits.is_empty() {
        let advice = "No session matches. Try other words, no quotes, `--subagents`, or `--re` for part of a word.";
        let reason = filters.explain_empty(history)?;
        let reason = reason.or_else(|| search::explain_unsearchable(request));
        notes.push(reason.unwrap_or(advice.to_owned()));
    } else if results.tier() == MatchTier::Relevance {
        notes.push("No session matches well. These are the nearest.".to_owned());
    }
    Ok(notes)
}

/// Counts the hits and gives the command that opens the best one. There is no footer without hits.
fn format_footer(history: &History, results: &SearchResults) -> Option<String> {
    let best = results.hits.first()?;
    let id = history.short_id(best.row);
    let (command, flag) = match best.row.is_memory_file() {
        true => ("memory show", "--version"),
        false => ("show", "--turn"),
    };
    let turn_flag = match best.snippets.first() {
        Some(snippet) => format!(" {flag} {}", turn_number(snippet)),
        None => String::new(),
    };
    let shown = results.hits.len();
    let total = pluralize(results.total, "session");
    Some(format!(
        "\n{shown} of {total}. Read the first with `deja {command} {id}{turn_flag}`."
    ))
}

/// Formats a hit as the session's heading, its title and its snippets.
fn format_hit(history: &History, hit: &SearchHit, width: Option<usize>) -> String {
    let heading = session_heading(history, hit.row);
    let title_width = width.map(|width| width - INDENT.len());
    let title = truncate_to_width(&escape_controls(&hit.row.labelled_title()), title_width);
    let snippets: String = hit
        .snippets
        .iter()
        .map(|snippet| format_snippet(hit, snippet))
        .collect();
    format!("{heading}\n{INDENT}{BOLD}{title}{BOLD:#}\n{snippets}")
}

/// Formats a snippet as one line, with the matching words highlighted.
fn format_snippet(hit: &SearchHit, snippet: &Snippet) -> String {
    let mut line = format!(
        "{INDENT}{DIM}{}:{DIM:#} ",
        escape_controls(&view::snippet_label(hit.row, snippet, ", "))
    );
    let mut position = 0;
    for highlight in &snippet.highlights {
        let before = escape_controls(&snippet.text[position..highlight.start]);
        let matched = escape_controls(&snippet.text[highlight.clone()]);
        line += &format!("{before}{MATCH}{matched}{MATCH:#}");
        position = highlight.end;
    }
    line + &escape_controls(&snippet.text[position..]) + "\n"
}

/// Returns the snippet's turn, counted from 1 as users see it.
fn turn_number(snippet: &Snippet) -> usize {
    snippet.position.turn + 1
}

fn results_to_json(history: &History, results: &SearchResults) -> Result<Value> {
    let corrections: Map<_, _> = results
        .replaced_words()
        .map(|word| (word.typed.to_owned(), json!(word.replacements)))
        .collect();
    let mut object = without_empty_fields(json!({
        "schema_version": SCHEMA_VERSION,
        "tier": results.tier(),
        "total": results.total,
        "capped": (results.total > results.hits.len()).then_some(true),
        "fuzzy": (!results.corrections.is_empty()).then_some(true),
        "semantic": results.is_by_meaning.then_some(true),
        "variants": corrections,
        "excluded": (!results.excluded.is_empty()).then_some(&results.excluded),
    }));
    // The hits are added afterwards, so that an empty list is kept.
    let hits = results.hits.par_iter().map(|hit| hit_to_json(history, hit));
    object["hits"] = hits.collect::<Result<Vec<_>>>()?.into();
    Ok(object)
}

fn hit_to_json(history: &History, hit: &SearchHit) -> Result<Value> {
    let locate = |snippet: &Snippet| {
        without_empty_fields(json!({
            "turn": turn_number(snippet),
            "role": snippet.role,
            "time": snippet.time,
            "old_version": hit.row.is_old_version(snippet.position.turn),
        }))
    };
    Ok(json!({
        "session": session_to_json(history, hit.row)?,
        "count": hit.match_count,
        "snippets": hit.snippets.iter().map(|snippet| &snippet.text).collect::<Vec<_>>(),
        "matches": hit.snippets.iter().map(locate).collect::<Vec<_>>(),
        "score": (f64::from(hit.score) * 1000.0).round() / 1000.0,
        "tier": hit.tier,
    }))
}
