//! `--re`: a regular expression over the archive's whole text, which no index can answer.

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use regex::{Regex, RegexBuilder};

use super::{MatchTier, SearchHit, SearchRequest, SearchResults, Snippet};
use crate::archive::StoredSession;
use crate::history::{History, RoleFilter};
use crate::index::{
    DejaCallDetector, MessagePosition, SessionNumber, SessionRow, TextOrigin, full_text,
};

const MAX_COMPILED: usize = 4 << 20;

/// Sessions come newest first.
pub fn search<'h>(history: &'h History, request: &SearchRequest) -> Result<SearchResults<'h>> {
    let regex = RegexBuilder::new(request.text)
        .case_insensitive(true)
        .multi_line(true)
        .size_limit(MAX_COMPILED)
        .build();
    if let Err(regex::Error::CompiledTooBig(_)) = regex {
        bail!(
            "the pattern is too costly: it compiles to over {} MiB",
            MAX_COMPILED >> 20
        );
    }
    let regex = regex.context("the pattern is not a regular expression")?;
    let scan = |(number, row): (SessionNumber, &'h SessionRow)| {
        let inherited = !history.has_parent(row);
        let scanned = scan(
            &history.open_session(row)?,
            &regex,
            request.filter.role,
            inherited,
        );
        let (count, snippets) = scanned.with_context(|| format!("cannot search {}", row.key))?;
        let (score, tier) = (count as f32, MatchTier::Exact);
        Ok((count > 0).then_some(SearchHit {
            number,
            row,
            score,
            tier,
            match_count: count,
            snippets,
        }))
    };
    let found: Vec<_> = history
        .numbered_list(request.filter)?
        .into_par_iter()
        .map(scan)
        .collect::<Result<_>>()?;
    let mut hits: Vec<_> = found.into_iter().flatten().collect();
    let total = hits.len();
    hits.truncate(request.limit);
    Ok(SearchResults {
        hits,
        total,
        ..SearchResults::default()
    })
}

fn scan(
    stored: &StoredSession,
    regex: &Regex,
    role: Option<RoleFilter>,
    inherited: bool,
) -> Result<(usize, Vec<Snippet>)> {
    let (mut count, mut snippets) = (0, Vec::new());
    for (number, turn) in stored.turns()?.iter().enumerate() {
        let (mut position, mut own) = (0, DejaCallDetector::default());
        for part in turn
            .parts
            .iter()
            .filter(|_| inherited || !turn.flags.is_inherited)
        {
            for message in stored.part_messages(part)? {
                let passage = MessagePosition {
                    turn: number,
                    message: position,
                };
                position += 1;
                if own.is_deja_activity(&message)
                    || role.is_some_and(|role| !role.matches(TextOrigin::of(&message)))
                {
                    continue;
                }
                let text = full_text(&message);
                let spans: Vec<_> = regex.find_iter(&text).take(16).map(|m| m.range()).collect();
                count += usize::from(!spans.is_empty());
                if !spans.is_empty() && snippets.len() < super::SNIPPETS {
                    snippets.push(Snippet::cut(
                        &text,
                        &spans,
                        &message,
                        passage,
                        part.content.hash,
                    ));
                }
            }
        }
    }
    Ok((count, snippets))
}
