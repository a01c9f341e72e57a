//! `blame`: the sessions behind a file, some of its lines, or a commit.
//!
//! It matches recorded edits against the code and its git history, so it needs no commit hook.

mod commit;
mod edits;
mod git;
mod lines;

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use serde_json::json;

use super::spots::{Spot, Spots};
use super::{Answer, TargetFile};
use crate::history::{History, SessionFilter};
use crate::index::TextOrigin;
use crate::model::Role;
use crate::search::MatchTier;
use crate::util::text::{pluralize, strip_recall_blocks, to_single_line};

#[derive(Default)]
pub struct BlameReport<'h> {
    pub answers: Vec<Answer<'h>>,
    /// What is not known.
    pub caveats: Vec<String>,
}

/// `target` is a path, a path with `:<line>` or `:<line>-<line>`, or a commit.
pub fn blame<'h>(
    history: &'h History,
    target: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<BlameReport<'h>> {
    let (env, spots) = (&history.app.env, Spots::new(history, filter)?);
    let whole = TargetFile::new(env, target);
    if !whole.path.exists() {
        if let Some((path, range)) = target
            .rsplit_once(':')
            .and_then(|(path, lines)| Some((path, range(lines)?)))
        {
            ensure!(
                *range.start() > 0 && !range.is_empty(),
                "lines count from 1, and a range goes upwards"
            );
            return lines::blame(&spots, &TargetFile::new(env, path), range);
        }
        if let Some(commit) = git::Commit::find(&env.cwd, target)? {
            return commit::blame(&spots, &commit, limit);
        }
    }
    of_file(&spots, &whole, limit)
}

fn range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once(['-', ',']).unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

fn of_file<'h>(spots: &Spots<'h>, file: &TargetFile, limit: usize) -> Result<BlameReport<'h>> {
    let mut touches = spots.of(
        spots.history.index.reader.find_calls_on_file(&file.name)?,
        |origin| origin == TextOrigin::Edit,
    );
    touches.retain(|spot| !spot.failed);
    let mut sessions: Vec<_> = touches.chunk_by(|a, b| a.number == b.number).collect();
    sessions.sort_by_key(|edits| {
        std::cmp::Reverse((edits.last().map(|spot| spot.time), &edits[0].row.key))
    });
    let mut blamed = BlameReport::default();
    for edits in sessions {
        let calls = edits.iter().zip(spots.messages(edits)?);
        let own: Vec<_> = calls
            .filter(|(spot, call)| call.changes.iter().any(|c| file.is(&c.path, spot.row)))
            .collect();
        if let Some((last, _)) = own.last() {
            let head = format!("{} of {}", pluralize(own.len(), "edit"), file.name);
            blamed.answers.push(explained(
                spots,
                last,
                head,
                (own.len(), own.len() as f32, MatchTier::Exact),
            )?);
        }
        if blamed.answers.len() == limit {
            break;
        }
    }
    if blamed.answers.is_empty() {
        blamed.caveats.push(format!(
            "No recorded edit touches {}, and it is no commit here.",
            file.name
        ));
    }
    Ok(blamed)
}

/// With the prompt of the spot's turn, and what the agent told the user before and after it.
fn explained<'h>(
    spots: &Spots<'h>,
    spot: &Spot<'h>,
    head: String,
    (count, score, tier): (usize, f32, MatchTier),
) -> Result<Answer<'h>> {
    let stored = spots.history.open_session(spot.row)?;
    let speech = stored.conversation_messages(&stored.turn(spot.passage.turn)?)?;
    let said = |role: Role| {
        speech
            .iter()
            .filter(move |(_, message)| message.role == role && !message.is_error)
    };
    let text = |found: Option<&(usize, crate::model::Message)>| {
        found.map_or(String::new(), |(_, m)| {
            to_single_line(&strip_recall_blocks(&m.text), 400)
        })
    };
    let prompt = text(said(Role::User).next());
    let reasoning = text(said(Role::Assistant).rfind(|(at, _)| *at < spot.passage.message));
    let reply = text(
        said(Role::Assistant)
            .next_back()
            .filter(|(at, _)| *at > spot.passage.message),
    );
    let snippets: Vec<_> = [&prompt, &reasoning, &reply]
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect();
    let fields = json!({
        "title": spot.row.title, "count": count, "snippets": snippets, "score": (f64::from(score) * 1000.0).round() / 1000.0, "tier": tier,
        "prompt": prompt, "reasoning": reasoning, "reply": reply,
    });
    Ok(Answer::at(spot, head, fields)
        .with("prompt", prompt)
        .with("before", reasoning)
        .with("after", reply))
}
