//! Words a session's outline as the sections of a digest.

use std::collections::HashSet;

use super::section::{Body, Entry, Section, quote_markdown};
use crate::outline::{
    Decision, DecisionKind, Ending, OpenItem, OpenKind, Outline, RequestKind, TurnOutline,
};

// The most room that each section may take.
const GOAL_BYTES: usize = 1500;
const SUMMARY_BYTES: usize = 900;
const REQUESTS_BYTES: usize = 1100;
const DECISIONS_BYTES: usize = 1800;
const FILES_BYTES: usize = 600;
const COMMITS_BYTES: usize = 450;
const WORKING_COMMANDS_BYTES: usize = 300;
const FAILED_COMMANDS_BYTES: usize = 400;
const OPEN_ITEMS_BYTES: usize = 1400;
const ENDING_BYTES: usize = 1800;

// Each kind of text within a section is cut to one of these lengths.
const FIRST_GOAL_BYTES: usize = 900;
const LATER_GOAL_BYTES: usize = 260;
const REQUEST_BYTES: usize = 180;
const LAST_REQUEST_BYTES: usize = 450;
const LAST_REPLY_BYTES: usize = 1200;
const PROGRESS_BYTES: usize = 400;
/// Only this many of the latest commands are considered for the lists of commands.
const MAX_COMMAND_RUNS: usize = 200;

/// Returns the sections of a digest in order, with the goal first. The turns of a note are its
/// versions, which nobody is meant to answer.
pub fn outline_sections(outline: &Outline, is_note: bool) -> Vec<Section> {
    let (goal, goal_turns) = describe_goal(outline);
    let mut decisions = outline.decisions();
    let is_quoted_whole = |turn: &&TurnOutline| {
        let mut lines = turn.request.iter().flat_map(|request| request.text.lines());
        goal_turns.contains(&turn.number) && lines.all(|line| goal.contains(line.trim()))
    };
    for turn in outline.turns.iter().filter(is_quoted_whole) {
        decisions.retain(|decision| decision.turn != turn.number || !decision.is_from_prompt);
    }
    let open_items = if is_note {
        Vec::new()
    } else {
        outline.open_items()
    };

    let summary = outline.turns.iter().rfind(|turn| !turn.summary.is_empty());
    let summary = summary.map_or("", |turn| summary_without_reasoning(&turn.summary));
    let files = outline.changed_files().into_iter().map(str::to_owned);
    let commits = outline.commits().into_iter();
    let commits = commits.map(|commit| format!("{} {}", commit.id, commit.subject));
    let last_turn = outline.last_exchange().map_or(0, |turn| turn.number);
    let open_lines = open_items
        .iter()
        .map(|item| match describe_open_item(item) {
            text if item.turn < last_turn => format!("{text} (as of turn {})", item.turn),
            text => text,
        });
    let [working, failed] = command_sections(outline, &open_items);
    vec![
        Section::text("Goal", goal, GOAL_BYTES).essential(),
        Section::text(
            "Summary at the last compaction",
            quote_markdown(summary, SUMMARY_BYTES),
            SUMMARY_BYTES,
        ),
        requests_section(outline, &goal_turns, &decisions),
        decisions_section(&decisions).essential(),
        Section::list("Files changed", files, FILES_BYTES),
        Section::list("Commits", commits, COMMITS_BYTES),
        working,
        failed,
        Section::list("Still open", open_lines, OPEN_ITEMS_BYTES).essential(),
        Section::text(
            "Where it stopped",
            describe_ending(outline, &goal_turns),
            ENDING_BYTES,
        )
        .essential(),
    ]
}

/// Returns the text of the goal, and the numbers of the turns that it quotes.
fn describe_goal(outline: &Outline) -> (String, Vec<usize>) {
    let Some(goal) = outline.goal() else {
        return (String::new(), Vec::new());
    };
    let quote = |turn: &TurnOutline, max_bytes| match &turn.request {
        Some(request) if request.kind == RequestKind::Plan => {
            format!(
                "Carry out the plan: {}",
                quote_markdown(&request.text, max_bytes)
            )
        }
        Some(request) => quote_markdown(&request.text, max_bytes),
        None => String::new(),
    };
    let mut lines = vec![quote(goal.first, FIRST_GOAL_BYTES)];
    let mut turns = vec![goal.first.number];
    for (label, turn) in [
        ("Then", goal.explanation),
        ("The goal changed", goal.change),
    ] {
        if let Some(turn) = turn {
            let text = quote(turn, LATER_GOAL_BYTES);
            // A plan usually works out the goal before it, and does not replace it.
            let is_plan = turn
                .request
                .iter()
                .any(|request| request.kind == RequestKind::Plan);
            let label = if is_plan { "Then" } else { label };
            lines.push(format!("{label} in turn {}: {text}", turn.number));
            turns.push(turn.number);
        }
    }
    (lines.join("\n"), turns)
}

/// Skips the notes that a model makes for itself before it writes the summary proper.
fn summary_without_reasoning(summary: &str) -> &str {
    let proper = summary.split_once("\nSummary:\n");
    proper.map_or(summary, |(_, proper)| proper)
}

/// Lists the latest requests that no other section quotes.
fn requests_section(outline: &Outline, goal_turns: &[usize], decisions: &[Decision]) -> Section {
    let withdrawn = outline.withdrawn_turns();
    let last_turn = outline.last_exchange().map_or(0, |turn| turn.number);
    let mut seen = HashSet::new();
    let mut entries = Vec::new();
    for turn in outline.turns.iter().rev() {
        let Some(request) = &turn.request else {
            continue;
        };
        let text = request.headline(REQUEST_BYTES);
        let is_decision = |decision: &Decision| {
            decision.turn == turn.number && decision.text.starts_with(text.trim_end_matches('…'))
        };
        let is_left_out = !seen.insert(text.clone())
            || request.kind == RequestKind::Filler
            || turn.number == last_turn
            || goal_turns.first().is_some_and(|first| turn.number < *first)
            || goal_turns.contains(&turn.number)
            || decisions.iter().any(is_decision);
        if !is_left_out {
            let note = if withdrawn.contains(&turn.number) {
                " (taken back in the next turn)"
            } else {
                ""
            };
            entries.push(Entry {
                position: turn.number,
                text: format!("Turn {}: {text}{note}", turn.number),
            });
        }
    }
    Section::new("Later requests", Body::List(entries), REQUESTS_BYTES)
}

/// Lists the decisions in the order in which they were made. The user's get room first.
fn decisions_section(decisions: &[Decision]) -> Section {
    let mut ranked = Vec::from_iter(decisions.iter().enumerate().rev());
    ranked.sort_by_key(|(_, decision)| decision.kind == DecisionKind::Conclusion);
    let entries = ranked.into_iter().map(|(position, decision)| {
        let Decision { turn, text, .. } = decision;
        let what = match (decision.kind, &decision.subject) {
            (DecisionKind::Answer, Some(question)) => {
                format!("asked \"{question}\", the user said")
            }
            (DecisionKind::Answer, None) => "the user chose".to_owned(),
            (DecisionKind::Refusal, Some(step)) => format!("the user stopped {step} and said"),
            (DecisionKind::Instruction | DecisionKind::Refusal, _) => "the user".to_owned(),
            (DecisionKind::Plan, _) => "the user approved the plan".to_owned(),
            (DecisionKind::Conclusion, _) => "the agent".to_owned(),
        };
        Entry {
            position,
            text: format!("Turn {turn}, {what}: {text}"),
        }
    });
    Section::new("Decisions", Body::List(entries.collect()), DECISIONS_BYTES)
}

/// Lists the commands whose last run passed, and the failures that are not listed as open.
fn command_sections(outline: &Outline, open_items: &[OpenItem]) -> [Section; 2] {
    let (mut working, mut failed) = (Vec::new(), Vec::new());
    let mut has_passed = HashSet::new();
    let mut has_failed = HashSet::new();
    let mut later = Vec::new();
    for run in outline
        .command_runs()
        .filter(|run| run.is_reusable)
        .take(MAX_COMMAND_RUNS)
    {
        let command = &run.command;
        match &run.error {
            None if !has_failed.contains(command) && has_passed.insert(command) => {
                working.push(format!("`{command}`"));
            }
            Some(error) if has_failed.insert(command) => {
                let note = if has_passed.contains(command) {
                    " (passed later)"
                } else if run.is_check() && !run.is_unresolved(&later) {
                    " (a similar check passed later)"
                } else {
                    ""
                };
                if open_items.iter().all(|item| item.text != *command) {
                    failed.push(format!("`{command}`: {error}{note}"));
                }
            }
            _ => {}
        }
        later.push(run);
    }
    [
        Section::list(
            "Commands that worked",
            working.into_iter(),
            WORKING_COMMANDS_BYTES,
        ),
        Section::list(
            "What failed along the way",
            failed.into_iter(),
            FAILED_COMMANDS_BYTES,
        ),
    ]
}

pub fn describe_open_item(item: &OpenItem) -> String {
    let text = &item.text;
    let detail = item.detail.as_deref();
    match item.kind {
        OpenKind::StartedTask => format!("In progress: {text}"),
        OpenKind::PendingTask => format!("To do: {text}"),
        OpenKind::FailedCommand => format!("`{text}` failed: {}", detail.unwrap_or_default()),
        OpenKind::Interrupted => {
            let detail = detail
                .map(|detail| format!(" ({detail})"))
                .unwrap_or_default();
            format!("The agent had not finished: {text}{detail}")
        }
        OpenKind::UnansweredPrompt => format!("The agent had not finished answering: {text}"),
        OpenKind::Question => format!("The agent asked: {text}"),
        OpenKind::UnapprovedPlan => format!("A plan was proposed, and not approved here: {text}"),
    }
}

fn describe_ending(outline: &Outline, goal_turns: &[usize]) -> String {
    let Some(last) = outline.last_exchange() else {
        return String::new();
    };
    let mut lines = Vec::new();
    if let Some(request) = &last.request
        && goal_turns.first() != Some(&last.number)
    {
        let text = quote_markdown(&request.text, LAST_REQUEST_BYTES);
        lines.push(format!("Last request: {text}"));
    }
    if last.ending == Ending::Answered {
        let reply = quote_markdown(&last.reply, LAST_REPLY_BYTES);
        lines.extend((!reply.is_empty()).then(|| format!("Last reply: {reply}")));
        return lines.join("\n");
    }
    let progress = last.outcome(PROGRESS_BYTES);
    lines.extend((!progress.is_empty()).then(|| format!("Last report: {progress}")));
    let withdrawn = outline.withdrawn_turns();
    let is_answered =
        |turn: &&TurnOutline| turn.ending == Ending::Answered && !turn.reply.is_empty();
    if let Some(turn) = outline.turns.iter().rfind(is_answered)
        && !withdrawn.contains(&turn.number)
    {
        let reply = quote_markdown(&turn.reply, LAST_REPLY_BYTES - progress.len());
        lines.push(format!("Last full reply, in turn {}: {reply}", turn.number));
    }
    lines.join("\n")
}
