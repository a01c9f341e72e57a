//! `deja search`, and plain `deja <words>`.

use std::io::Write;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::filters::FilterArgs;
use super::ui::{BOLD, Bar, DIM, MATCH, Ui};
use super::{json, log, table};
use crate::app::App;
use crate::history::History;
use crate::search::{
    self, MatchTier, SearchHit, SearchMode, SearchRequest, SearchResults, Snippet,
};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};
use crate::view;

/// Find sessions by a question, keywords, an identifier or a pasted error
///
/// "Quoted text" must appear as written, and -word leaves out sessions that have the word. Put
/// `--` before a query that starts with two dashes. The word `search` itself is optional.
#[derive(clap::Args, Debug)]
pub struct SearchArgs {
    /// What to look for
    #[arg(required = true)]
    query: Vec<String>,
    /// How many sessions to show, from 1 to 100
    #[arg(long, short = 'n', value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u8).range(1..=100))]
    limit: u8,
    /// Show every session that matches
    #[arg(long)]
    all: bool,
    /// Take the query as a regular expression, and search all text, however long
    #[arg(long)]
    re: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Accepted for scripts written for deja-vu; deja uses no embeddings
    #[arg(long, hide = true)]
    no_embed: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: SearchArgs) -> Result<()> {
    let text = args.query.join(" ");
    ensure!(
        !text.trim().is_empty(),
        "the query is empty; try `deja search <words>`"
    );
    let answer = |history: &History| {
        let request = SearchRequest {
            text: &text,
            mode: if args.re {
                SearchMode::Regex
            } else {
                SearchMode::Query
            },
            filter: &args.filters.resolve(history)?,
            limit: if args.all {
                usize::MAX
            } else {
                args.limit.into()
            },
        };
        let results = search::search(history, &request)?;
        let output = match args.json {
            true => serde_json::to_string_pretty(&envelope(history, &results)?)? + "\n",
            false => listing(history, &results, ui.width()),
        };
        Ok((output, notes(history, &results, &args)?))
    };
    let (deja, bar) = (App::open(env)?, Bar::new());
    let (output, [before, after]) = match args.re {
        true => deja.query_history(&bar, answer)?,
        false => deja.query_while_scanning(&bar, answer)?,
    };
    before.into_iter().for_each(|note| ui.note(note));
    if args.json {
        return ui.raw(&output);
    }
    if !output.is_empty() {
        ui.page(env);
    }
    ui.write_all(output.as_bytes())?;
    after.into_iter().for_each(|note| ui.note(note));
    Ok(())
}

/// What to say before the hits, and after them.
fn notes(
    history: &History,
    results: &SearchResults,
    args: &SearchArgs,
) -> Result<[Vec<String>; 2]> {
    let mut before = Vec::new();
    for (typed, meant) in &results.corrections {
        before.push(format!(
            "No session has {typed:?}. Did you mean {meant:?}? Searching for that."
        ));
    }
    for word in &results.excluded {
        before.push(format!("Leaving out sessions that have {word:?}."));
    }
    let Some(first) = results.hits.first() else {
        let advice = "No session matches. Try other words, no quotes, `--subagents`, or `--re` for part of a word.";
        before.push(
            args.filters
                .explain_empty(history)?
                .unwrap_or(advice.to_owned()),
        );
        return Ok([before, Vec::new()]);
    };
    if results.tier() == MatchTier::Relevance {
        before.push("No session matches well. These are the nearest.".to_owned());
    }
    let turn = first
        .snippets
        .first()
        .map(|best| format!(" --turn {}", best.position.turn + 1));
    let (id, turn) = (history.short_id(first.row), turn.unwrap_or_default());
    let shown = format!(
        "{} of {}",
        results.hits.len(),
        pluralize(results.total, "session")
    );
    Ok([
        before,
        vec![format!(
            "\n{shown}. Read the first with `deja show {id}{turn}`."
        )],
    ])
}

fn listing(history: &History, results: &SearchResults, width: Option<usize>) -> String {
    let entry = |hit: &SearchHit| {
        let title = table::fit(
            &escape_controls(&hit.row.title),
            width.map(|width| width - 4),
        );
        let snippets: String = hit.snippets.iter().map(snippet_line).collect();
        format!(
            "{}\n    {BOLD}{title}{BOLD:#}\n{snippets}",
            log::heading(history, hit.row)
        )
    };
    results
        .hits
        .iter()
        .map(entry)
        .collect::<Vec<_>>()
        .join("\n")
}

fn snippet_line(snippet: &Snippet) -> String {
    let speaker = view::snippet_speaker(snippet);
    let speaker = escape_controls(&speaker);
    let mut line = format!(
        "    {DIM}turn {}, {speaker}:{DIM:#} ",
        snippet.position.turn + 1
    );
    let mut done = 0;
    for span in &snippet.highlights {
        let [plain, found] =
            [done..span.start, span.clone()].map(|part| escape_controls(&snippet.text[part]));
        line += &format!("{plain}{MATCH}{found}{MATCH:#}");
        done = span.end;
    }
    line + &escape_controls(&snippet.text[done..]) + "\n"
}

fn envelope(history: &History, results: &SearchResults) -> Result<Value> {
    let hit = |hit: &SearchHit| {
        let place =
            |s: &Snippet| json!({"turn": s.position.turn + 1, "role": s.role, "time": s.time});
        Ok(json!({
            "session": json::session(history, hit.row)?,
            "count": hit.match_count,
            "snippets": hit.snippets.iter().map(|snippet| &snippet.text).collect::<Vec<_>>(),
            "matches": hit.snippets.iter().map(place).map(json::without_empty).collect::<Vec<_>>(),
            "score": (f64::from(hit.score) * 1000.0).round() / 1000.0,
            "tier": hit.tier,
        }))
    };
    let variants = results
        .corrections
        .iter()
        .map(|(typed, meant)| (typed.clone(), json!([meant])));
    let mut envelope = json::without_empty(json!({
        "schema_version": json::SCHEMA_VERSION,
        "tier": results.tier(),
        "total": results.total,
        "capped": (results.total > results.hits.len()).then_some(true),
        "fuzzy": (!results.corrections.is_empty()).then_some(true),
        "variants": variants.collect::<serde_json::Map<_, _>>(),
    }));
    let hits: Result<Vec<Value>> = results.hits.par_iter().map(hit).collect();
    envelope["hits"] = hits?.into();
    Ok(envelope)
}
