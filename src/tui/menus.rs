//! Builds the pop-up menus: help, filters, resume, hand-off, forget and the welcome offer.

use super::command::PendingCommand;
use super::date_filter::{self, DateFilter};
use super::menu::{Menu, MenuAction, MenuField};
use super::text::{ACCENT, PLAIN, safe_span};
use crate::agents::Agent;
use crate::forget::{self, ForgetEffect};
use crate::history::History;
use crate::index::SessionRow;
use crate::util::text::pluralize;
use crate::view::{self, SessionFamily, agent_name};
use crate::{agents, install, resume};

/// The forget menu names at most this many of the other sessions that it reaches.
const MAX_LISTED_LINKED_SESSIONS: usize = 5;

/// Shows an error message.
pub fn error_menu(error: &str) -> Menu {
    Menu::new(
        "That did not work",
        &Vec::from_iter(error.lines()),
        Vec::new(),
    )
}

/// Lists keys, each with what it does.
pub fn key_help_menu(keys: &[(&str, &str)]) -> Menu {
    let line = |(key, effect): &(&str, &str)| {
        vec![
            safe_span(&format!("{key:12}"), ACCENT),
            safe_span(effect, PLAIN),
        ]
    };
    let mut menu = Menu::new("Keys", &[], Vec::new());
    menu.paragraphs = keys.iter().map(line).collect();
    menu
}

pub fn agent_filter_menu(history: &History, current: Option<&str>) -> Menu {
    let ids = view::distinct_values(history, |row| &row.key.agent);
    filter_menu(
        "Agent",
        ids.into_iter(),
        agent_name,
        current,
        MenuAction::FilterByAgent,
    )
}

pub fn machine_filter_menu(history: &History, current: Option<&str>) -> Menu {
    let names = view::distinct_values(history, |row| &row.machine);
    filter_menu(
        "Machine",
        names.into_iter(),
        |name| name,
        current,
        MenuAction::FilterByMachine,
    )
}

/// Offers the preset periods, with `current` selected, and a field in which to type another.
pub fn date_filter_menu(current: Option<&DateFilter>) -> Menu {
    let presets = date_filter::PRESETS.iter().filter_map(|(label, text)| {
        let period = DateFilter::parse(text).ok()?;
        Some(DateFilter {
            label: (*label).to_owned(),
            ..period
        })
    });
    let mut periods: Vec<_> = presets.collect();
    let mut selected = 0;
    if let Some(current) = current {
        // A typed period is listed too, so that Enter keeps it.
        let position = periods
            .iter()
            .position(|period| period.label == current.label);
        selected = 1 + position.unwrap_or(periods.len());
        periods.extend(position.is_none().then(|| current.clone()));
    }
    let mut items = vec![("Any time".to_owned(), MenuAction::FilterByDate(None))];
    for period in periods {
        items.push((period.label.clone(), MenuAction::FilterByDate(Some(period))));
    }
    let paragraphs = [
        "Choose, or type a start (3 weeks ago) or a range (2026-03-01..2026-03-07).",
        "",
    ];
    let mut menu = Menu::new("Date", &paragraphs, items);
    menu.selected = selected;
    menu.field = Some(MenuField::new(|text| {
        DateFilter::parse(text).map(|period| MenuAction::FilterByDate(Some(period)))
    }));
    menu
}

/// Offers "All" and each of `values`, with `current` selected.
fn filter_menu<'a>(
    title: &'static str,
    values: impl Iterator<Item = &'a str>,
    label: fn(&str) -> &str,
    current: Option<&str>,
    action: fn(Option<String>) -> MenuAction,
) -> Menu {
    let values: Vec<_> = [None].into_iter().chain(values.map(Some)).collect();
    let item = |value: &Option<&str>| {
        (
            value.map_or("All", label).into(),
            action(value.map(Into::into)),
        )
    };
    let mut menu = Menu::new(title, &[], values.iter().map(item).collect());
    menu.selected = values
        .iter()
        .position(|value| *value == current)
        .unwrap_or(0);
    menu
}

/// Offers the other installed agents that can continue this session.
pub fn resume_in_menu(history: &History, row: &SessionRow) -> Menu {
    let agents = resume::other_installed_agents(&history.app.env, row);
    let key = row.key.to_string();
    let item = |agent: &&Agent| {
        let command = PendingCommand::new(&["resume", &key, "--in", agent.id(), "--exec"]);
        (agent.name().to_owned(), MenuAction::Run(command))
    };
    let paragraphs: &[&str] = match agents.is_empty() {
        true => &["No other agent that can take over a session is on PATH."],
        false => &["Continue this conversation, as a fork, in:", ""],
    };
    Menu::new(
        "Resume in another agent",
        paragraphs,
        agents.iter().map(item).collect(),
    )
}

/// Offers the installed agents that can start a new session from a summary of this one. The
/// session's own agent comes first.
pub fn handoff_menu(history: &History, row: &SessionRow) -> Menu {
    let env = &history.app.env;
    let mut agents = agents::all().to_vec();
    agents.retain(|agent| agent.prompt_command("").is_some() && agent.is_installed(env));
    if agents.is_empty() {
        let advice = format!(
            "No agent that deja can start is on PATH. `deja handoff {}` prints a summary to paste.",
            history.short_id(row)
        );
        return Menu::new("Hand off", &[&advice], Vec::new());
    }
    agents.sort_by_key(|agent| agent.id() != row.key.agent);
    let item = |agent: &&Agent| {
        let command = PendingCommand::new(&[
            "handoff",
            &row.key.to_string(),
            "--to",
            agent.id(),
            "--exec",
        ]);
        (agent.name().to_owned(), MenuAction::Run(command))
    };
    let paragraphs = ["Start a new session with a summary of this one, in:", ""];
    Menu::new("Hand off", &paragraphs, agents.iter().map(item).collect())
}

/// Offers the session's parent, forks and subagents. It returns `None` if there are none.
pub fn linked_sessions_menu(history: &History, row: &SessionRow) -> Option<Menu> {
    let item = |(relation, other): (&str, &SessionRow)| {
        let label = format!("{relation:10} {}", other.title);
        (label, MenuAction::OpenSession(other.key.clone()))
    };
    let items: Vec<_> = SessionFamily::of(history, row)
        .members()
        .map(item)
        .collect();
    (!items.is_empty()).then(|| Menu::new("Linked sessions", &[], items))
}

/// Asks for confirmation before the session is forgotten.
pub fn forget_menu(history: &History, row: &SessionRow) -> Menu {
    let affected = match forget::affected_sessions(history, &[row]) {
        Ok(affected) => affected,
        Err(error) => return error_menu(&format!("{error:#}")),
    };
    let linked = &affected[1..];
    let mut warning = "It is deleted from the archive for good, on every machine.".to_owned();
    if !linked.is_empty() {
        warning += &format!(
            " This also reaches {}:",
            pluralize(linked.len(), "linked session")
        );
    }
    let describe = |(row, effect): &(&SessionRow, ForgetEffect)| {
        let outcome = match effect {
            ForgetEffect::LosesInheritedTurns => "loses the inherited turns",
            _ => "is deleted",
        };
        format!("{} {outcome}", history.short_id(row))
    };
    let mut lines = vec![row.title.clone(), String::new(), warning];
    lines.extend(linked.iter().take(MAX_LISTED_LINKED_SESSIONS).map(describe));
    if linked.len() > MAX_LISTED_LINKED_SESSIONS {
        lines.push(format!(
            "and {} more",
            linked.len() - MAX_LISTED_LINKED_SESSIONS
        ));
    }
    lines.push(String::new());
    let command = PendingCommand {
        success_message: Some(format!("Forgot {}", history.short_id(row))),
        ..PendingCommand::new(&["forget", "--session", &row.key.to_string(), "--yes"])
    };
    let items = vec![
        ("Keep it".to_owned(), MenuAction::Close),
        ("Forget it".to_owned(), MenuAction::Run(command)),
    ];
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    Menu::new("Forget", &lines, items)
}

/// Offers to connect deja to the installed agents that lack its hooks. It returns `None` if there
/// are none.
pub fn wiring_menu(history: &History) -> Option<Menu> {
    let env = &history.app.env;
    let unwired = agents::all().iter().filter_map(|agent| {
        let wiring = agent.wiring(env)?;
        let status = install::check_wiring(env, &wiring);
        let is_wanted = !history.app.exclusions.is_agent_excluded(agent.id());
        // An agent that does not support hooks is fully connected once it has the MCP server.
        let is_incomplete = !status.hooks && (!status.mcp || !wiring.hooks.is_empty());
        (is_wanted && status.present && is_incomplete).then(|| (agent.name(), wiring.auto_target))
    });
    let (names, targets): (Vec<_>, Vec<_>) = unwired.unzip();
    let targets = Vec::from_iter(targets.iter().map(String::as_str));
    let connect_item = |names: &[&str], targets: &[&str]| {
        let names = names.join(", ");
        let command = PendingCommand {
            success_message: Some(format!("Connected {names}. Restart any that is running.")),
            ..PendingCommand::new(&[&["install", "--no-index"], targets].concat())
        };
        (format!("Connect {names}"), MenuAction::Run(command))
    };
    // "Not now" comes first, so that an Enter that was typed ahead changes no settings.
    let mut items = vec![
        ("Not now".to_owned(), MenuAction::Close),
        connect_item(&names, &targets),
    ];
    if names.len() > 1 {
        for (name, target) in names.iter().zip(&targets) {
            items.push(connect_item(&[name], &[target]));
        }
    }
    let session_count = history.list(&Default::default()).ok()?.len();
    let archived = format!("Archived {}.", pluralize(session_count, "session"));
    let offer = "A connected agent has each turn archived as it ends, and is reminded of earlier \
        work. This adds hooks, an MCP server and a skill to its settings; `deja uninstall` takes \
        them out again.";
    (!names.is_empty()).then(|| Menu::new("Welcome to deja", &[&archived, "", offer, ""], items))
}
