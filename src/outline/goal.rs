//! Finds what a session set out to do, and where it changed course.

use anyhow::Result;

use super::request::{Request, RequestKind};
use super::reversal::{self, Reversal};
use super::session::Outline;
use super::turn::TurnOutline;
use super::turn_reader::TurnReader;
use crate::history::History;
use crate::index::SessionRow;

/// A slash command or a paste is the goal if the agent took this many steps in answer to it.
const MIN_STEPS_OF_REAL_WORK: usize = 3;
/// A better title is looked for in this many turns.
const MAX_TITLE_TURNS: usize = 4;

/// The turns whose requests say what a session is for.
pub struct Goal<'a> {
    /// The first turn that asks for real work.
    pub first: &'a TurnOutline,
    /// The first turn that names a task, if `first` is only a slash command or a paste.
    pub explanation: Option<&'a TurnOutline>,
    /// The latest turn in which the user set another goal.
    pub change: Option<&'a TurnOutline>,
}

impl Outline {
    /// Returns `None` if the session has no prompt.
    pub fn goal(&self) -> Option<Goal<'_>> {
        let kind = |turn: &TurnOutline| turn.request.as_ref().map(|request| request.kind);
        let names_a_task =
            |turn: &&TurnOutline| turn.request.as_ref().is_some_and(Request::names_a_task);
        let is_terse = |turn: &&TurnOutline| {
            matches!(kind(turn), Some(RequestKind::Command | RequestKind::Paste))
        };
        let starts_work = |turn: &&TurnOutline| {
            names_a_task(turn) || is_terse(turn) && turn.tool_call_count >= MIN_STEPS_OF_REAL_WORK
        };
        let turns = || self.turns.iter();
        let first = turns()
            .find(starts_work)
            .or_else(|| turns().find(is_terse))
            .or_else(|| turns().find(|turn| turn.request.is_some()))?;
        let first_task = turns().find(names_a_task);
        Some(Goal {
            first,
            explanation: first_task.filter(|turn| turn.number != first.number),
            change: self
                .goal_change()
                .filter(|turn| first_task.is_some_and(|task| task.number < turn.number)),
        })
    }

    /// Returns the last turn after the first in which the user set another goal.
    pub fn goal_change(&self) -> Option<&TurnOutline> {
        let sets_goal = |request: &Request| {
            request.kind == RequestKind::Plan
                || reversal::announces_new_goal(&request.typed)
                || reversal::reversal_in(&request.typed) == Some(Reversal::Abandonment)
        };
        let mut later_turns = self.turns.iter().filter(|turn| turn.number > 1);
        later_turns.rfind(|turn| turn.request.as_ref().is_some_and(sets_goal))
    }
}

/// Returns a session's title on one line of `max_bytes`. If that is only a greeting, a slash command
/// or a paste, the first prompt that names a task is used instead.
pub fn descriptive_title(history: &History, row: &SessionRow, max_bytes: usize) -> Result<String> {
    let title = Request::from_prompt(&row.title);
    if title.names_a_task() && !row.title.contains("plan: ") || row.note_state.is_some() {
        return Ok(title.headline(max_bytes));
    }
    let stored = history.open_session(row)?;
    let turns = stored.turns_in_folder(0)?;
    let kept_turns = turns.iter().filter(|turn| !turn.flags.is_undone);
    for part in kept_turns
        .take(MAX_TITLE_TURNS)
        .filter_map(|turn| turn.parts.first())
    {
        let mut reader = TurnReader::new(0, false, &row.directory);
        reader.add(stored.first_message_in_part(part)?);
        if let Some(request) = reader.finish().request.filter(Request::names_a_task) {
            let task = request.headline(max_bytes);
            return Ok(match title.kind {
                // The task may be only a reply to what the command found.
                RequestKind::Command => {
                    let both = format!("{}, then: {task}", title.text);
                    super::prose::one_line(&both, max_bytes)
                }
                _ => task,
            });
        }
    }
    Ok(title.headline(max_bytes))
}
