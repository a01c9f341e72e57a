//! `files`: the files that work on a topic has touched.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;

use super::Answer;
use super::spots::{Spot, Spots, sessions_among};
use crate::history::{History, SessionFilter};
use crate::index::{TextOrigin, path_within};
use crate::search::{self, MatchTier, SearchMode, SearchRequest};
use crate::util::text::pluralize;

const SESSIONS: usize = 10;
const READ: f32 = 0.25;

pub fn files_for_topic<'h>(
    history: &'h History,
    topic: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let spots = Spots::new(history, filter)?;
    let hits = search::search(
        history,
        &SearchRequest {
            text: topic,
            mode: SearchMode::Query,
            filter,
            limit: SESSIONS,
        },
    )?
    .hits;
    let mut files: HashMap<u32, (Vec<Spot>, f32)> = HashMap::new();
    for hit in hits.iter().filter(|hit| hit.tier != MatchTier::Relevance) {
        let postings = history.index.reader.find_session_passages(hit.number)?;
        let mut touches = spots.of(postings, |origin| {
            matches!(origin, TextOrigin::Edit | TextOrigin::FileRead)
        });
        touches.retain(|spot| spot.group != 0 && !spot.failed && !spot.undone);
        touches.sort_by_key(|spot| spot.group);
        // A long session does many things. What counts is what it did around the turns that match.
        let nearness = |spot: &Spot| {
            let away = hit
                .snippets
                .iter()
                .map(|snippet| snippet.position.turn.abs_diff(spot.passage.turn))
                .min();
            let worth = if spot.origin == TextOrigin::Edit {
                1.0
            } else {
                READ
            };
            worth / (1.0 + away.unwrap_or(0) as f32 / 2.0)
        };
        let breadth = touches.chunk_by(|a, b| a.group == b.group).count() as f32;
        for touches in touches.chunk_by(|a, b| a.group == b.group) {
            let (all, score) = files.entry(touches[0].group).or_default();
            all.extend(touches);
            let worth = touches.iter().map(nearness).sum::<f32>().ln_1p();
            *score += (hit.score / hits[0].score).powi(4) * worth / (4.0 + breadth).sqrt();
        }
    }
    let mut files: Vec<_> = files.into_values().collect();
    files.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0[0].group.cmp(&b.0[0].group)));
    let answer = |(touches, _): &(Vec<Spot<'h>>, f32)| {
        let spot = touches
            .iter()
            .find(|spot| spot.origin == TextOrigin::Edit)
            .unwrap_or(&touches[0]);
        let call = spots.message(spot)?;
        let path = path_within(&call.text, &spot.row.directory).unwrap_or(&call.text);
        let edits = touches
            .iter()
            .filter(|spot| spot.origin == TextOrigin::Edit)
            .count();
        let (reads, sessions) = (touches.len() - edits, sessions_among(touches));
        let fields = json!({"path": path, "edits": edits, "reads": reads, "sessions": sessions});
        let touched = format!(
            "{} and {} in {}",
            pluralize(edits, "edit"),
            pluralize(reads, "read"),
            pluralize(sessions, "session")
        );
        Ok(Answer::at(spot, path.to_owned(), fields).with("", touched))
    };
    files.iter().take(limit).map(answer).collect()
}
