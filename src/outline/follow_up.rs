//! Decides whether later work, in any session, has dealt with what a session left open.

use super::open_items::{OpenItem, OpenKind};
use super::prose::{self, Phrases, Words};
use super::request::{ROUTINE_STEPS, Request, RequestKind};
use super::session::Outline;
use super::turn::{Ending, Remark, TurnOutline};
use super::turn_reader::STEP_BYTES;
use crate::util::text::truncate_bytes;

/// Shorter words are mostly articles and prepositions.
const MIN_KEYWORD_BYTES: usize = 4;
/// One word in common is a coincidence.
const MIN_KEYWORDS: usize = 2;
/// A text restates a task if it has this share of the task's keywords.
const RESTATED_PERCENT: usize = 75;
/// Only the start of a request is compared, because a long one mentions many things.
const COMPARED_BYTES: usize = 300;

/// A request with one of these may name a task in order to put it off.
const POSTPONEMENTS: Phrases = Phrases("dont|do not|later|yet|tomorrow|remind|before");

/// The turns of other sessions that ended after an item was left open.
pub struct LaterWork<'a> {
    pub in_project: Vec<&'a TurnOutline>,
    /// Those of `in_project` that were on the item's branch.
    pub on_branch: Vec<&'a TurnOutline>,
    /// Whether the branch exists for one piece of work, unlike `main`.
    pub is_topic_branch: bool,
}

impl Outline {
    /// Returns whether later work has finished an item of this session, or has taken it over.
    pub fn is_followed_up(&self, item: &OpenItem, later: &LaterWork) -> bool {
        let Some(item_turn) = self.turn(item.turn) else {
            return false;
        };
        let on_branch = || later.on_branch.iter().copied();
        match item.kind {
            OpenKind::UnapprovedPlan => {
                let mut turns = later.in_project.iter();
                turns.any(|turn| takes_up_plan(turn, &item.text))
            }
            OpenKind::FailedCommand => {
                let mut runs = item_turn.commands.iter();
                let failure = runs.rfind(|run| run.command == item.text);
                let later_runs = Vec::from_iter(on_branch().flat_map(|turn| &turn.commands));
                failure.is_some_and(|run| !run.is_unresolved(&later_runs))
            }
            OpenKind::StartedTask | OpenKind::PendingTask => {
                // An agent often does a task without ticking it off.
                let own_turns = self.turns.iter().filter(|turn| turn.number > item.turn);
                let mut updates = on_branch().flat_map(|turn| &turn.todo_updates);
                let task = Keywords::new(&item.text);
                updates.any(|update| update.names(&item.text))
                    || own_turns
                        .chain(on_branch())
                        .any(|turn| task.is_done_in(turn))
            }
            OpenKind::Interrupted | OpenKind::UnansweredPrompt | OpenKind::Question => {
                let task = Keywords::new(&item.text);
                let awaits_commit = Words::new(&item.text).contains(ROUTINE_STEPS);
                on_branch().any(|turn| {
                    let has_committed = !turn.commits.is_empty();
                    let has_finished = turn.ending == Ending::Answered;
                    let mut files = turn.files.iter();
                    let continues_edits = item.kind == OpenKind::Interrupted
                        && files.any(|file| item_turn.files.contains(file));
                    let is_repeated = |request: &Request| request.text == item.text;
                    has_committed && (awaits_commit || later.is_topic_branch)
                        || has_finished && later.is_topic_branch && !turn.files.is_empty()
                        || has_finished && continues_edits
                        || turn.request.as_ref().is_some_and(is_repeated)
                        || task.is_done_in(turn)
                })
            }
        }
    }
}

/// Returns whether a turn starts from, approves or proposes again the plan with this title.
fn takes_up_plan(turn: &TurnOutline, title: &str) -> bool {
    let is_the_plan =
        |plan: &Request| plan.kind == RequestKind::Plan && plan.headline(STEP_BYTES) == title;
    let approves_it =
        |remark: &Remark| matches!(remark, Remark::Approval(plan) if is_the_plan(plan));
    turn.request.as_ref().is_some_and(is_the_plan)
        || turn.remarks.iter().any(approves_it)
        || matches!(&turn.ending, Ending::Proposing(proposed) if proposed == title)
}

/// The words by which a task is recognised when it is worded differently.
struct Keywords(Vec<String>);

impl Keywords {
    fn new(task: &str) -> Self {
        let words = Words::new(task);
        // A number is all that tells "step 2" from "step 3".
        let is_keyword = |word: &&str| {
            word.len() >= MIN_KEYWORD_BYTES || word.contains(|c: char| c.is_ascii_digit())
        };
        Self(words.iter().filter(is_keyword).map(str::to_owned).collect())
    }

    /// Returns whether a turn committed the task, or was asked for it and finished.
    fn is_done_in(&self, turn: &TurnOutline) -> bool {
        let asks_for_it = |request: &Request| {
            let text = truncate_bytes(&request.text, COMPARED_BYTES);
            self.is_restated_by(text)
                && !prose::is_question(text)
                && !Words::new(text).contains(POSTPONEMENTS)
        };
        let mut commits = turn.commits.iter();
        commits.any(|commit| self.is_restated_by(&commit.subject))
            || turn.ending == Ending::Answered && turn.request.as_ref().is_some_and(asks_for_it)
    }

    fn is_restated_by(&self, text: &str) -> bool {
        let words = Words::new(text);
        let is_present = |keyword: &&String| words.iter().any(|word| word == *keyword);
        let is_number = |keyword: &&String| keyword.contains(|c: char| c.is_ascii_digit());
        let present = self.0.iter().filter(is_present).count();
        let mut numbers = self.0.iter().filter(is_number);
        present >= MIN_KEYWORDS
            && present * 100 >= self.0.len() * RESTATED_PERCENT
            && numbers.all(|number| is_present(&number))
    }
}
