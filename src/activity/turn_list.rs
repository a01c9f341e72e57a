//! A line or two for each turn of one session, by which to find one's way in it.

use std::ops::RangeInclusive;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::session_work::outcome_of;
use crate::history::History;
use crate::index::SessionRow;
use crate::outline::{Commit, Ending, Outline, TurnOutline};
use crate::util::text::pluralize;

const REQUEST_BYTES: usize = 160;

#[derive(Serialize)]
pub struct TurnList {
    pub turns: Vec<TurnSummary>,
    /// How many turns are left out because the user undid them.
    pub undone_turns: usize,
}

#[derive(Serialize)]
pub struct TurnSummary {
    pub turn: usize,
    pub time: Option<Timestamp>,
    pub asked: Option<String>,
    pub outcome: Option<String>,
    pub ending: Ending,
    pub files: Vec<String>,
    pub commits: Vec<Commit>,
    pub tool_calls: usize,
    pub inherited: bool,
    pub compacted: bool,
}

impl TurnList {
    /// Lists the turns whose numbers, counted from 1, are in `range`.
    pub fn read(history: &History, row: &SessionRow, range: RangeInclusive<usize>) -> Result<Self> {
        let range = *range.start()..=row.turn_count.min(*range.end());
        let outline = Outline::read_turns(history, row, range.clone())?;
        Ok(Self {
            undone_turns: range.count().saturating_sub(outline.turns.len()),
            turns: outline.turns.into_iter().map(TurnSummary::new).collect(),
        })
    }
}

impl TurnSummary {
    fn new(turn: TurnOutline) -> Self {
        Self {
            turn: turn.number,
            time: turn.started,
            outcome: outcome_of(&turn),
            asked: turn.request.map(|request| request.headline(REQUEST_BYTES)),
            ending: turn.ending,
            files: turn.files,
            commits: turn.commits,
            tool_calls: turn.tool_call_count,
            inherited: turn.is_inherited,
            compacted: !turn.summary.is_empty(),
        }
    }

    pub fn request_text(&self) -> &str {
        match &self.asked {
            Some(asked) => asked,
            None if self.compacted => "(continued from a summary)",
            None => "(no prompt)",
        }
    }

    /// Returns the turn's size and outcome, as in `[3 steps, 1 file] Fixed it.` It may be empty.
    pub fn result_text(&self) -> String {
        let mut facts = Vec::new();
        facts.extend(self.inherited.then(|| "inherited".to_owned()));
        for (count, noun) in [
            (self.tool_calls, "step"),
            (self.files.len(), "file"),
            (self.commits.len(), "commit"),
        ] {
            facts.extend((count > 0).then(|| pluralize(count, noun)));
        }
        let outcome = match &self.ending {
            Ending::Unanswered(_) => "No answer.".to_owned(),
            Ending::Interrupted(Some(step)) => format!("Stopped at {step}."),
            Ending::Interrupted(None) => "Stopped.".to_owned(),
            Ending::Failed(error) => format!("Failed: {error}"),
            Ending::Asking(question) => format!("Asked: {question}"),
            Ending::Answered | Ending::Proposing(_) => self.outcome.clone().unwrap_or_default(),
        };
        match facts.is_empty() {
            true => outcome,
            false => format!("[{}] {outcome}", facts.join(", "))
                .trim_end()
                .to_owned(),
        }
    }
}
