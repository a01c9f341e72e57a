//! Prints a recap as plain Markdown, which can be pasted into a stand-up note.

use std::io::Write;

use anyhow::Result;

use super::styles::BOLD;
use super::table::sanitize_cell;
use crate::activity::{Recap, SessionWork, Task};
use crate::cli::ui::Ui;
use crate::recall::describe_open_item;
use crate::util::dates;
use crate::util::markdown::{escape_line, inline_code};
use crate::util::text::{ellipsize, pluralize};

// Unless the recap is printed in full, each session lists at most this many of each.
const MAX_COMMITS: usize = 3;
const MAX_FILES: usize = 3;
const MAX_OPEN_ITEMS: usize = 3;
const OPEN_ITEM_BYTES: usize = 220;

/// Names the projects that a report covers.
pub fn describe_scope(scope: Option<&[&str]>) -> String {
    scope.map_or("all projects".to_owned(), |names| {
        sanitize_cell(&names.join(", "))
    })
}

pub fn print_recap(ui: &mut Ui, recap: &Recap, in_full: bool) -> Result<()> {
    let totals = &recap.totals;
    writeln!(ui, "{BOLD}# Recap: {}{BOLD:#}\n", recap.period)?;
    writeln!(
        ui,
        "In {}: {}, {}, {} changed, {}.",
        escape_line(&describe_scope(recap.scope.as_deref())),
        pluralize(totals.sessions, "session"),
        pluralize(totals.commits, "commit"),
        pluralize(totals.files, "file"),
        pluralize(totals.open, "open item"),
    )?;
    for project in &recap.projects {
        writeln!(ui, "\n{BOLD}## {}{BOLD:#}", as_text(project.name))?;
        for branch in &project.branches {
            match branch.name {
                Some(name) => writeln!(ui, "\n{BOLD}### {}{BOLD:#}", as_text(name))?,
                None if project.branches.len() > 1 => {
                    writeln!(ui, "\n{BOLD}### No branch{BOLD:#}")?;
                }
                None => {}
            }
            writeln!(ui)?;
            for work in &branch.sessions {
                print_session(ui, work, in_full)?;
            }
        }
    }
    Ok(())
}

fn print_session(ui: &mut Ui, work: &SessionWork, in_full: bool) -> Result<()> {
    let Some((first, later)) = work.tasks.split_first() else {
        return Ok(());
    };
    let mut details = Vec::new();
    details.extend(
        first
            .outcome
            .iter()
            .map(|text| format!("Outcome: {}", as_text(text))),
    );
    let shown = if in_full {
        later.iter().collect()
    } else {
        main_tasks(later)
    };
    for task in &shown {
        let outcome = task
            .outcome
            .iter()
            .map(|text| format!(" → {}", as_text(text)));
        details.push(format!(
            "Then: {}{}",
            as_text(&task.asked),
            String::from_iter(outcome)
        ));
    }
    if shown.len() < later.len() {
        let left_out = pluralize(later.len() - shown.len(), "more request");
        details.push(format!("({left_out})"));
    }

    let limit = |max: usize| if in_full { usize::MAX } else { max };
    let commits = work.commits.iter();
    let commits = commits.map(|commit| format!("{} ({})", as_text(&commit.subject), commit.id));
    details.extend(list_on_one_line(
        "Commits",
        commits,
        "; ",
        limit(MAX_COMMITS),
    ));
    let files = work
        .files
        .iter()
        .map(|file| inline_code(&sanitize_cell(file)));
    details.extend(list_on_one_line("Files", files, ", ", limit(MAX_FILES)));
    for item in work.open.iter().take(limit(MAX_OPEN_ITEMS)) {
        let text = describe_open_item(item);
        let text = as_text(&ellipsize(&text, limit(OPEN_ITEM_BYTES)));
        details.push(format!("**Open:** {text}"));
    }
    if work.open.len() > limit(MAX_OPEN_ITEMS) {
        let left_out = pluralize(work.open.len() - MAX_OPEN_ITEMS, "more open item");
        details.push(format!("({left_out})"));
    }

    let continued = if first.is_continued {
        "Continued: "
    } else {
        ""
    };
    let id = inline_code(&sanitize_cell(&work.session.short_id));
    let asked = as_text(&first.asked);
    writeln!(ui, "- {continued}{asked} ({}, {id})", describe_days(work))?;
    for detail in details {
        writeln!(ui, "  - {detail}")?;
    }
    Ok(())
}

/// Returns the task that changed the most, and the last task, which says where the work ended.
fn main_tasks(tasks: &[Task]) -> Vec<&Task> {
    let Some((last, earlier)) = tasks.split_last() else {
        return Vec::new();
    };
    let largest = earlier.iter().max_by_key(|task| task.change_count);
    let largest = largest.filter(|task| task.change_count > 0 || earlier.len() == 1);
    largest.into_iter().chain([last]).collect()
}

fn describe_days(work: &SessionWork) -> String {
    let [first, last] =
        [work.first_active, work.last_active].map(|time| dates::format_local(time, "%a %-d %b"));
    if first == last {
        first
    } else {
        format!("{first} to {last}")
    }
}

fn list_on_one_line(
    label: &str,
    entries: impl ExactSizeIterator<Item = String>,
    separator: &str,
    limit: usize,
) -> Option<String> {
    let count = entries.len();
    let mut line = Vec::from_iter(entries.take(limit)).join(separator);
    if count > limit {
        line += &format!(" and {} more", count - limit);
    }
    (count > 0).then(|| format!("{label}: {line}"))
}

fn as_text(text: &str) -> String {
    escape_line(&sanitize_cell(text))
}
