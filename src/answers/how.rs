//! `how`: the commands that really ran and worked.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;

use super::Answer;
use super::spots::{Spot, Spots, sessions_among};
use crate::history::{History, SessionFilter};
use crate::index::TextOrigin;
use crate::search;
use crate::util::shell;
use crate::util::text::{ellipsize, pluralize};

/// A command must hold this share of what the best one holds of the question.
const NEARLY_AS_MUCH: f32 = 0.75;
/// A command this long counts half. Scripts and commit messages hold any word by chance.
const LONG: f32 = 160.0;

pub fn working_commands<'h>(
    history: &'h History,
    what: &str,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<Answer<'h>>> {
    let spots = Spots::new(history, filter)?;
    let (mut held, mut wanted) = (HashMap::<_, (Spot, f32)>::new(), 0.0);
    let terms = search::subject_terms(what);
    for term in &terms {
        let found = spots.of(history.index.reader.find_term(term)?, |origin| {
            origin == TextOrigin::Command
        });
        let rarity = 1.0 / (10.0 + found.len() as f32).ln();
        wanted += rarity;
        for spot in found.into_iter().filter(|spot| !spot.failed) {
            held.entry((spot.number, spot.passage))
                .or_insert((spot, 0.0))
                .1 += rarity;
        }
    }
    let most = held.values().map(|(_, worth)| *worth).fold(0.0, f32::max);
    let mut groups: HashMap<u32, (Vec<Spot>, f32)> = HashMap::new();
    for (spot, worth) in held
        .into_values()
        .filter(|(_, worth)| *worth >= (NEARLY_AS_MUCH * most).max(wanted * 0.4))
    {
        let (runs, best) = groups.entry(spot.group).or_default();
        runs.push(spot);
        *best = best.max((worth / most).powi(2) * LONG / (LONG + spot.bytes as f32));
    }
    let score = |(runs, fit): &(Vec<Spot>, f32)| {
        fit * (1.0 + (sessions_among(runs) as f32).ln() + 0.2 * (runs.len() as f32).ln())
    };
    let mut groups: Vec<_> = groups
        .into_values()
        .map(|group| (score(&group), group.0))
        .collect();
    groups
        .iter_mut()
        .for_each(|(_, runs)| runs.sort_by_key(|run| std::cmp::Reverse((run.time, &run.row.key))));
    groups.sort_by(|a, b| {
        b.0.total_cmp(&a.0)
            .then((b.1[0].time, b.1[0].group).cmp(&(a.1[0].time, a.1[0].group)))
    });

    let mut answers = Vec::new();
    for (_, runs) in groups.iter().take(limit.saturating_mul(6)) {
        let call = spots.message(&runs[0])?;
        let command = shell::bare_command(&call.text);
        let is_asked_for = command
            .split_whitespace()
            .next()
            .is_some_and(|program| what.split_whitespace().any(|word| word == program));
        if !is_asked_for
            && (shell::is_inspection(command)
                || shell::is_git_commit(command) && !what.contains("commit"))
        {
            continue;
        }
        let (times, sessions) = (runs.len(), sessions_among(runs));
        let fields = json!({"command": command, "runs": times, "sessions": sessions});
        let worked = format!(
            "worked {} in {}",
            pluralize(times, "time"),
            pluralize(sessions, "session")
        );
        answers.push(
            Answer::at(&runs[0], format!("$ {}", ellipsize(command, 600)), fields).with("", worked),
        );
        if answers.len() == limit {
            break;
        }
    }
    Ok(answers)
}
