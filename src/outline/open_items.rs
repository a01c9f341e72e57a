//! Finds what a session left unfinished.

use serde::Serialize;

use super::prose::{Phrases, Words};
use super::reply;
use super::request::RequestKind;
use super::reversal::{self, Reversal};
use super::session::Outline;
use super::todos::TaskStatus;
use super::turn::{Ending, TurnOutline};

/// A failure is looked for among this many of the last commands.
const MAX_RECENT_COMMANDS: usize = 40;
const MAX_FAILURES: usize = 2;
const REQUEST_BYTES: usize = 200;

/// A prompt of only these words needs no answer.
const FAREWELL_WORDS: Phrases = Phrases(
    "thanks|thank|you|thx|cheers|bye|great|perfect|nice|cool|works|that|it|thats|all|exit|quit|谢谢",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenKind {
    /// The agent's todo list has this task in progress.
    StartedTask,
    /// The agent's todo list has this task waiting.
    PendingTask,
    /// This command failed, and nothing shows that it would pass now.
    FailedCommand,
    /// The agent stopped while it worked on this request.
    Interrupted,
    /// The agent never answered this prompt.
    UnansweredPrompt,
    /// The user never answered this question.
    Question,
    /// The user did not approve the plan with this title.
    UnapprovedPlan,
}

/// One piece of unfinished work.
#[derive(Clone, Debug, Serialize)]
pub struct OpenItem {
    pub kind: OpenKind,
    /// The last turn that dealt with it.
    pub turn: usize,
    pub text: String,
    /// The error of a failed command, or where an interrupted turn stopped.
    pub detail: Option<String>,
}

impl Outline {
    /// Returns how the last turn was left, then the commands that still fail, then the open tasks.
    pub fn open_items(&self) -> Vec<OpenItem> {
        let mut items = Vec::from_iter(self.open_ending());
        items.extend(self.open_failures());
        items.extend(self.open_tasks());
        items
    }

    fn open_ending(&self) -> Option<OpenItem> {
        let turn = self.last_exchange()?;
        let item = |kind, text: String, detail| OpenItem {
            kind,
            turn: turn.number,
            text,
            detail,
        };
        let interrupted = |detail| {
            // "Go on" continues the request before it.
            let mut requests = self.turns.iter().filter_map(|turn| turn.request.as_ref());
            let task = requests
                .rfind(|request| request.kind != RequestKind::Filler || request.is_routine_step());
            let text = task.map(|request| request.headline(REQUEST_BYTES));
            item(OpenKind::Interrupted, text.unwrap_or_default(), detail)
        };
        Some(match turn.ending.clone() {
            Ending::Answered => item(
                OpenKind::Question,
                reply::closing_question(&turn.reply)?,
                None,
            ),
            Ending::Asking(question) => item(OpenKind::Question, question, None),
            Ending::Proposing(title) => item(OpenKind::UnapprovedPlan, title, None),
            Ending::Unanswered(prompt) if is_farewell(&prompt) => return None,
            Ending::Unanswered(prompt) => item(OpenKind::UnansweredPrompt, prompt, None),
            Ending::Interrupted(_) if has_made_requested_commit(turn) => return None,
            Ending::Interrupted(step) => {
                interrupted(step.map(|step| format!("its last step was {step}")))
            }
            Ending::Failed(error) => interrupted(Some(error)),
        })
    }

    fn open_failures(&self) -> Vec<OpenItem> {
        let turns = self.turns.iter().rev();
        let runs = turns.flat_map(|turn| turn.commands.iter().rev().map(|run| (turn.number, run)));
        let last_turn = self.last_exchange().map_or(0, |turn| turn.number);
        let mut later = Vec::new();
        let mut failures = Vec::new();
        for (turn, run) in runs.take(MAX_RECENT_COMMANDS) {
            // Once the talk has moved on, only a check or the very last command still matters.
            let matters =
                run.is_check() || turn >= last_turn || later.is_empty() && run.is_reusable;
            if matters && run.is_unresolved(&later) && !self.is_abandoned(turn) {
                failures.push(OpenItem {
                    kind: OpenKind::FailedCommand,
                    turn,
                    text: run.command.clone(),
                    detail: run.error.clone(),
                });
            }
            later.push(run);
        }
        failures.truncate(MAX_FAILURES);
        failures
    }

    fn open_tasks(&self) -> Vec<OpenItem> {
        let mut list = Vec::new();
        let mut last_update = 0;
        for turn in &self.turns {
            for update in &turn.todo_updates {
                update.apply_to(&mut list);
                last_update = turn.number;
            }
        }
        if self.is_abandoned(last_update) {
            return Vec::new();
        }
        let open = list.into_iter().filter_map(|task| {
            let kind = match task.status {
                Some(TaskStatus::Closed) => return None,
                Some(TaskStatus::Started) => OpenKind::StartedTask,
                Some(TaskStatus::Pending) | None => OpenKind::PendingTask,
            };
            Some(OpenItem {
                kind,
                turn: last_update,
                text: task.text?,
                detail: None,
            })
        });
        open.collect()
    }

    /// Returns whether the user gave up the task in the prompt that follows a turn.
    fn is_abandoned(&self, turn_number: usize) -> bool {
        let next = self.turns.iter().find(|turn| turn.number > turn_number);
        next.and_then(|turn| reversal::reversal_in(turn.typed_prompt()))
            == Some(Reversal::Abandonment)
    }
}

/// Returns whether a turn was asked only to commit, and did.
fn has_made_requested_commit(turn: &TurnOutline) -> bool {
    let is_routine = turn.request.iter().any(|request| request.is_routine_step());
    is_routine
        && !turn.commits.is_empty()
        && !Words::new(turn.typed_prompt()).contains(Phrases("push|pr"))
}

fn is_farewell(prompt: &str) -> bool {
    let words = Words::new(prompt);
    words.iter().all(|word| FAREWELL_WORDS.includes(word))
}
