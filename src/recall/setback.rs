//! Finds the evidence that a piece of work did not stand: an undo, a refusal, a revert, or a
//! correction by the user or the agent.

use super::exchange::{Exchange, Step};
use super::reaction::{Objection, changes_course};
use super::topic::Topic;
use crate::model::ToolClass;

/// An edit belongs to a step if at most this many messages lie between them.
const NEARBY_MESSAGES: usize = 8;

/// Why a piece of work is not a solution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetbackKind {
    Undone,
    Refused,
    Reverted,
    Failed,
    Corrected,
    Abandoned,
    Unfinished,
}

impl SetbackKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Undone => "later undone",
            Self::Refused => "refused by the user",
            Self::Reverted => "later reverted",
            Self::Failed => "reported not to work",
            Self::Corrected => "later corrected by the user",
            Self::Abandoned => "later abandoned",
            Self::Unfinished => "not finished",
        }
    }
}

impl From<Objection> for SetbackKind {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Reversal => Self::Reverted,
            Objection::Failure => Self::Failed,
            Objection::Redirection => Self::Corrected,
        }
    }
}

/// Returns whether the user refused the step at `anchor`, or the first change that it led to.
pub fn is_refused(exchange: &Exchange, anchor: usize, topic: &Topic) -> bool {
    if let Some(step) = exchange.steps.iter().find(|step| step.has_offset(anchor))
        && !step.is_reply()
    {
        return step.is_refused();
    }
    let mut later = exchange.steps.iter().filter(|step| step.offset > anchor);
    let is_change = |step: &&Step| step.is_refused() || step.is_edit() && step.has_succeeded();
    // Refusing a look at a file, or an unrelated command, says nothing about the idea.
    later.find(is_change).is_some_and(|step| {
        let is_proposal = step.is_edit() || is_plan(step) || topic.is_related(&step.message.text);
        let is_last_change = !exchange
            .successful_edits()
            .any(|edit| edit.offset > step.offset);
        step.is_refused() && is_proposal && is_last_change
    })
}

/// Returns whether a step asks the user to approve a plan.
pub fn is_plan(step: &Step) -> bool {
    let tool = step
        .message
        .tool
        .as_deref()
        .unwrap_or_default()
        .to_lowercase();
    tool.contains("plan") && tool.contains("exit")
}

/// Returns the agent's next reply after `anchor`, if it gives up what was being tried there.
pub fn change_of_course(exchange: &Exchange, anchor: usize) -> Option<&Step> {
    let is_next_reply = |step: &&Step| step.is_reply() && step.offset > anchor;
    let reply = exchange.steps.iter().find(is_next_reply)?;
    (reply.offset <= anchor + NEARBY_MESSAGES && changes_course(&reply.message.text))
        .then_some(reply)
}

/// A git command that threw work away.
pub struct GitRevert<'e> {
    pub exchange: &'e Exchange,
    pub command: &'e Step,
}

/// Finds the git command that discarded the work at `anchor`. That work is in the first
/// `work_length` of the exchanges.
pub fn find_git_revert<'e>(
    exchanges: &'e [Exchange],
    work_length: usize,
    anchor: usize,
    topic: &Topic,
) -> Option<GitRevert<'e>> {
    let edits = || {
        exchanges[..work_length]
            .iter()
            .flat_map(Exchange::successful_edits)
    };
    let is_anchor_prompt = exchanges[0].offset == anchor;
    let mut is_committed = false;
    for (position, exchange) in exchanges.iter().enumerate() {
        let is_command = |step: &&Step| {
            step.offset > anchor
                && step.message.class == Some(ToolClass::Command)
                && step.has_succeeded()
        };
        for command in exchange.steps.iter().filter(is_command) {
            // While the work goes on, the agent may discard an attempt that is not the anchor's.
            let is_at_stake = |edit: &&Step| {
                edit.offset < command.offset
                    && (position >= work_length
                        || !is_anchor_prompt && edit.offset.abs_diff(anchor) <= NEARBY_MESSAGES)
            };
            let files: Vec<_> = edits()
                .filter(is_at_stake)
                .map(|edit| edit.message.text.as_str())
                .collect();
            for arguments in git_commands(&command.message.text) {
                let is_discarded = match arguments[..] {
                    ["commit", ..] => {
                        is_committed = true;
                        false
                    }
                    ["revert", ..] => {
                        let output = command.result.as_ref().map_or("", |result| &result.opening);
                        let is_latest = arguments.contains(&"HEAD") && position <= work_length;
                        topic.is_related(output) || is_latest && !files.is_empty()
                    }
                    _ => !is_committed && discards_most(&arguments, &files),
                };
                if is_discarded {
                    return Some(GitRevert { exchange, command });
                }
            }
        }
    }
    None
}

/// Returns the arguments of each git command in a command line.
fn git_commands(line: &str) -> impl Iterator<Item = Vec<&str>> {
    line.split(['&', ';', '\n']).filter_map(|step| {
        let arguments = step.trim().strip_prefix("git ")?.split_whitespace();
        Some(
            arguments
                .map(|word| word.trim_matches(['"', '\'']))
                .collect(),
        )
    })
}

/// Returns whether a git command discards the uncommitted changes to at least half of the files.
fn discards_most(arguments: &[&str], files: &[&str]) -> bool {
    let paths: &[&str] = match arguments {
        ["reset", "--hard"] | ["reset", "--hard", "HEAD"] => &["."],
        ["restore", rest @ ..] if !rest.contains(&"--staged") => rest,
        ["checkout", rest @ ..]
            if !rest
                .iter()
                .any(|word| ["-b", "--ours", "--theirs"].contains(word)) =>
        {
            rest
        }
        _ => return false,
    };
    let is_named = |file: &&&str| {
        let names = |path: &&str| {
            *path == "." || std::path::Path::new(file).ends_with(path.trim_start_matches("./"))
        };
        paths.iter().any(names)
    };
    !files.is_empty() && 2 * files.iter().filter(is_named).count() >= files.len()
}
