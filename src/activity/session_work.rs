//! What one session and its subagents did in a period.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::period::Period;
use super::sessions::{SessionRef, Sessions, named_branches};
use crate::index::{SessionRow, path_within};
use crate::outline::{Commit, Ending, OpenItem, Outline, RequestKind, TurnOutline};

const REQUEST_BYTES: usize = 160;
const OUTCOME_BYTES: usize = 200;
const TEMPORARY_FOLDERS: &[&str] = &["/tmp/", "/private/", "/var/folders/"];

#[derive(Serialize)]
pub struct SessionWork<'h> {
    #[serde(flatten)]
    pub session: SessionRef<'h>,
    /// The time of the first message in the period.
    pub first_active: Timestamp,
    pub last_active: Timestamp,
    pub tasks: Vec<Task>,
    /// The files that were changed, the most edited first.
    pub files: Vec<String>,
    pub commits: Vec<Commit>,
    /// What these turns left open, and is still open now.
    pub open: Vec<OpenItem>,
    /// The number of the last turn in the period.
    #[serde(skip)]
    pub(super) last_turn: usize,
}

/// A request, together with the turns such as "go on" that follow it.
#[derive(Serialize)]
pub struct Task {
    /// The task's first turn in the period.
    pub turn: usize,
    pub asked: String,
    /// What the agent reported, if it got as far as that.
    pub outcome: Option<String>,
    /// Whether the task was asked for before the period, or in the parent of a fork.
    pub is_continued: bool,
    /// How many edits and commits the task took.
    #[serde(skip)]
    pub change_count: usize,
}

/// Picks out the work that a session itself did in a period.
struct OwnWork<'a> {
    row: &'a SessionRow,
    outline: &'a Outline,
    period: Period,
    /// Inherited turns count under the parent, unless the fork is the only record of them.
    has_parent: bool,
}

impl<'h> Sessions<'h> {
    /// Returns what a session did in the period, without its open items, or `None` if it did nothing.
    pub(super) fn work_in(
        &self,
        period: Period,
        row: &'h SessionRow,
        subagents: &[&'h SessionRow],
    ) -> Option<SessionWork<'h>> {
        let own_work = |row: &'h SessionRow| {
            Some(OwnWork {
                row,
                outline: self.outline(row)?,
                period,
                has_parent: self.parent(row).is_some(),
            })
        };
        let main = own_work(row)?;
        let helpers = Vec::from_iter(subagents.iter().filter_map(|&row| own_work(row)));
        let everyone = || std::iter::once(&main).chain(&helpers);
        let (mut tasks, files) = (main.tasks(), most_edited_first(everyone()));
        let mut commits = Vec::from_iter(everyone().flat_map(OwnWork::commits));
        commits.sort_by_key(|commit| commit.time);
        if tasks.is_empty() {
            // A subagent can go on in the background after its parent's last turn.
            tasks.extend(helpers.iter().flat_map(OwnWork::tasks));
        }
        if tasks.is_empty() {
            return None;
        }

        let times = || everyone().flat_map(OwnWork::times);
        let last_turn = main.turns().last().map_or(0, |turn| turn.number);
        let mut session = self.reference(row);
        session.branch = main
            .branch_at(last_turn)
            .and_then(|branch| named_branches(row).find(|name| *name == branch));
        Some(SessionWork {
            session,
            first_active: times().min().unwrap_or(row.started.max(period.since)),
            last_active: times().max().unwrap_or(row.updated.min(period.end)),
            tasks,
            files,
            commits,
            open: Vec::new(),
            last_turn,
        })
    }
}

impl OwnWork<'_> {
    /// Returns whether something that happened in a turn counts. Without a time, it goes by its turn.
    fn counts(&self, turn: &TurnOutline, time: Option<Timestamp>) -> bool {
        time.is_none_or(|time| {
            let is_copied = self.has_parent && Some(time) <= turn.copied_until;
            self.period.includes(time) && !is_copied
        })
    }

    fn includes(&self, turn: &TurnOutline) -> bool {
        let mut times = turn.message_times.iter();
        !(turn.is_inherited && self.has_parent)
            && (turn.message_times.is_empty() || times.any(|&time| self.counts(turn, Some(time))))
    }

    fn turns(&self) -> impl Iterator<Item = &TurnOutline> {
        self.outline.turns.iter().filter(|turn| self.includes(turn))
    }

    fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.turns().flat_map(move |turn| {
            let times = turn.message_times.iter().copied();
            times.filter(move |&time| self.counts(turn, Some(time)))
        })
    }

    fn edited_files<'a>(&'a self, turn: &'a TurnOutline) -> impl Iterator<Item = &'a str> {
        let edits = turn.edits.iter();
        let edits = edits.filter(move |edit| self.counts(turn, edit.time));
        edits.filter_map(move |edit| project_file(&edit.file, self.row))
    }

    fn commits(&self) -> Vec<Commit> {
        let mut commits = Vec::new();
        for turn in self.turns() {
            let made = turn.commits.iter();
            for commit in made.filter(|commit| self.counts(turn, commit.time)) {
                if commit.is_amendment {
                    commits.pop();
                }
                commits.push(commit.clone());
            }
        }
        commits
    }

    fn tasks(&self) -> Vec<Task> {
        let withdrawn = self.outline.withdrawn_turns();
        let mut tasks: Vec<Task> = Vec::new();
        let mut last_request = None;
        for turn in &self.outline.turns {
            let request = turn.request.as_ref();
            let new_request = request.filter(|request| request.kind != RequestKind::Filler);
            last_request = new_request.or(last_request);
            let is_small_talk = new_request.is_none() && turn.tool_call_count == 0;
            if !self.includes(turn) || is_small_talk && last_request.is_none() {
                continue;
            }
            if new_request.is_some() || tasks.is_empty() {
                // A prompt that got no response was replaced by this one.
                let previous = tasks.last().and_then(|task| self.outline.turn(task.turn));
                if previous.is_some_and(|previous| {
                    !previous.has_response() && previous.number + 1 == turn.number
                }) {
                    tasks.pop();
                }
                let asked = last_request.or(request);
                let asked = asked.map(|request| request.headline(REQUEST_BYTES));
                tasks.push(Task {
                    turn: turn.number,
                    asked: asked.unwrap_or_else(|| self.row.title.clone()),
                    outcome: None,
                    is_continued: last_request.is_some()
                        && (new_request.is_none() || !self.counts(turn, turn.started)),
                    change_count: 0,
                });
            }
            let Some(task) = tasks.last_mut() else {
                continue;
            };
            let edit_count = self.edited_files(turn).count();
            task.change_count += edit_count + turn.commits.len();
            // The reply to "thanks" or "commit this" says less than the one before it.
            let is_routine = request.is_some_and(|request| request.is_routine_step());
            let adds_news = edit_count > 0 || !is_small_talk && !is_routine;
            if withdrawn.contains(&turn.number) {
                task.outcome = Some("Taken back in the next turn.".to_owned());
            } else if (adds_news || task.outcome.is_none()) && self.counts(turn, turn.ended) {
                task.outcome = outcome_of(turn).or(task.outcome.take());
            }
        }
        tasks
    }

    /// Returns the branch that the session was on in a turn. Turns do not record it, so where the
    /// session has several, its commits decide.
    fn branch_at(&self, turn_number: usize) -> Option<&str> {
        let turns = &self.outline.turns;
        let is_last = turns.last().is_none_or(|last| last.number <= turn_number);
        let is_known = |commit: &&Commit| self.row.branches.contains(&commit.branch);
        let in_period = self.turns().flat_map(|turn| &turn.commits);
        let so_far = turns.iter().filter(|turn| turn.number <= turn_number);
        let so_far = so_far.flat_map(|turn| &turn.commits);
        match in_period.filter(is_known).last() {
            Some(commit) => Some(&commit.branch),
            None if is_last => named_branches(self.row).next_back(),
            None => match so_far.rev().find(is_known) {
                Some(commit) => Some(&commit.branch),
                None => named_branches(self.row).next(),
            },
        }
    }
}

/// Returns the result of a turn, or `None` if it was cut short. What an agent says between two
/// steps is no result.
pub(super) fn outcome_of(turn: &TurnOutline) -> Option<String> {
    match &turn.ending {
        Ending::Answered => Some(turn.gist(OUTCOME_BYTES)).filter(|text| !text.is_empty()),
        Ending::Proposing(title) => Some(format!("Proposed a plan: {title}")),
        _ => None,
    }
}

fn most_edited_first<'a>(sessions: impl Iterator<Item = &'a OwnWork<'a>>) -> Vec<String> {
    let mut edit_counts: HashMap<&str, usize> = HashMap::default();
    for work in sessions {
        for file in work.turns().flat_map(|turn| work.edited_files(turn)) {
            *edit_counts.entry(file).or_default() += 1;
        }
    }
    let mut files = Vec::from_iter(edit_counts);
    files.sort_by_key(|&(file, count)| (Reverse(count), file));
    files.into_iter().map(|(file, _)| file.to_owned()).collect()
}

/// Returns a file's path within the session's directories, or else its whole path. Returns `None`
/// for a temporary file, and for a plan or a memory that the agent keeps in its own hidden folder.
fn project_file<'a>(file: &'a str, row: &SessionRow) -> Option<&'a str> {
    let mut directories = std::iter::once(&row.directory).chain(&row.directories);
    let relative = directories.find_map(|directory| path_within(file, directory));
    let path = file.replace('\\', "/");
    let is_temporary = TEMPORARY_FOLDERS.iter().any(|name| path.starts_with(name))
        || path.contains("/AppData/Local/Temp/");
    let is_agents_own = path.rsplit_once("/.").is_some_and(|(_, hidden)| {
        hidden.split('/').nth(1) == Some("plans") || hidden.contains("/memory/")
    });
    relative.or((!is_temporary && !is_agents_own).then_some(file))
}
