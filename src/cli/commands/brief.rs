//! `deja brief`, which shows the state of a project on one screen.

use std::io::Write;

use anyhow::Result;

use super::wip::filter_for_current_project;
use crate::activity::Brief;
use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::json::versioned;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::recap::describe_scope;
use crate::cli::output::styles::{BOLD, DIM, ID};
use crate::cli::output::table::{sanitize_cell, truncate_to_width};
use crate::cli::ui::Ui;
use crate::model::NoteState;
use crate::project::GitCheckout;
use crate::recall::describe_open_item;
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::pluralize;

// With these limits, the output has at most 23 lines.
const MAX_UNFINISHED_SESSIONS: usize = 5;
const MAX_NOTES: usize = 4;
/// Lines are cut to this width if the output is piped.
const DEFAULT_WIDTH: usize = 120;
const MAX_BRANCH_WIDTH: usize = 24;

/// Show a project's recent work, open work and notes on one screen
#[derive(clap::Args, Debug)]
pub struct BriefArgs {
    /// Cover all projects, which is the default outside a project
    #[arg(long)]
    all: bool,
    /// Print the brief as JSON, with all open work and notes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: BriefArgs) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?;
    let filter = filter_for_current_project(&history, &args.filters, args.all)?;
    let current = history.project_at(&env.cwd);
    let is_here = current.is_some_and(|project| filter.projects == Some(vec![project]));
    let checkout = GitCheckout::containing(&env.cwd, &env.home).filter(|_| is_here);
    let branch = filter.branch.clone().or_else(|| checkout?.branch());
    let brief = Brief::read(&history, &filter, branch)?;
    if args.json {
        return ui.print_json(&versioned(&brief)?);
    }

    let mut screen = Screen {
        width: ui.width().unwrap_or(DEFAULT_WIDTH),
        ui,
    };
    let scope = describe_scope(brief.wip.scope.as_deref());
    let branch = brief
        .branch
        .iter()
        .map(|name| format!(", on branch {name}"));
    screen.heading(&format!("In {scope}{}", String::from_iter(branch)), "")?;
    print_recent_work(&mut screen, &brief)?;
    print_open_work(&mut screen, &brief)?;
    print_notes(&mut screen, &brief)?;
    if brief.total_sessions == 0
        && let Some(explanation) = args.filters.explain_empty(&history)?
    {
        ui.note(explanation);
    }
    Ok(())
}

fn print_recent_work(screen: &mut Screen, brief: &Brief) -> Result<()> {
    let total = pluralize(brief.total_sessions, "session");
    screen.section("Recent work", &format!("{} of {total}", brief.recent.len()))?;
    let is_one_project = brief
        .wip
        .scope
        .as_ref()
        .is_some_and(|names| names.len() == 1);
    for recent in &brief.recent {
        let session = &recent.session;
        let place = if is_one_project {
            session.branch
        } else {
            Some(session.project)
        };
        let place = place.map(|name| truncate_to_width(name, Some(MAX_BRANCH_WIDTH)));
        let age = dates::format_age_or_date(recent.updated);
        let details = Vec::from_iter([age].into_iter().chain(place)).join(", ");
        screen.entry(&session.short_id, &format!("{details}: {}", recent.title))?;
        if let Some(outcome) = &recent.outcome {
            let indent = " ".repeat(session.short_id.len());
            screen.entry(&indent, &format!("Last result: {outcome}"))?;
        }
    }
    Ok(())
}

fn print_open_work(screen: &mut Screen, brief: &Brief) -> Result<()> {
    let wip = &brief.wip;
    let latest = if wip.unchecked_sessions > 0 {
        "the latest "
    } else {
        ""
    };
    let checked = pluralize(wip.checked_sessions, "session");
    let count = wip.sessions.len();
    screen.section("Open work", &format!("in {count} of {latest}{checked}"))?;
    for unfinished in wip.sessions.iter().take(MAX_UNFINISHED_SESSIONS) {
        let first = String::from_iter(unfinished.open.first().map(describe_open_item));
        let text = match unfinished.open.len() {
            1 => first,
            count => format!("(1 of {count}) {first}"),
        };
        screen.entry(&unfinished.session.short_id, &text)?;
    }
    match count.saturating_sub(MAX_UNFINISHED_SESSIONS) {
        _ if count == 0 => Ok(()),
        0 => screen.hint("`deja wip` shows how to resume each."),
        more => screen.hint(&format!("{more} more; `deja wip` lists them all.")),
    }
}

fn print_notes(screen: &mut Screen, brief: &Brief) -> Result<()> {
    match brief.notes.len() {
        0 => return Ok(()),
        count if count <= MAX_NOTES => screen.section("Notes", "")?,
        count => screen.section("Notes", &format!("{MAX_NOTES} of {count}"))?,
    }
    for note in brief.notes.iter().take(MAX_NOTES) {
        let text = match note.state {
            NoteState::Accepted => note.title.to_owned(),
            state => format!("({state}) {}", note.title),
        };
        let pin = if note.pinned { "(pinned) " } else { "" };
        screen.entry(&note.short_id, &format!("{pin}{text}"))?;
    }
    Ok(())
}

/// Prints lines that never wrap.
struct Screen<'a> {
    ui: &'a mut Ui,
    width: usize,
}

impl Screen<'_> {
    fn fit(&self, text: &str, margin: usize) -> String {
        let room = self.width.saturating_sub(margin).max(1);
        truncate_to_width(&sanitize_cell(text), Some(room))
    }

    fn heading(&mut self, title: &str, remark: &str) -> Result<()> {
        let title = self.fit(title, 0);
        write!(self.ui, "{BOLD}{title}{BOLD:#}")?;
        if !remark.is_empty() {
            write!(self.ui, " {DIM}({remark}){DIM:#}")?;
        }
        Ok(writeln!(self.ui)?)
    }

    fn section(&mut self, title: &str, remark: &str) -> Result<()> {
        writeln!(self.ui)?;
        self.heading(title, remark)
    }

    fn entry(&mut self, id: &str, text: &str) -> Result<()> {
        let text = self.fit(text, id.len() + 4);
        Ok(writeln!(
            self.ui,
            "  {ID}{}{ID:#}  {text}",
            sanitize_cell(id)
        )?)
    }

    fn hint(&mut self, text: &str) -> Result<()> {
        let text = self.fit(text, 2);
        Ok(writeln!(self.ui, "  {DIM}{text}{DIM:#}")?)
    }
}
