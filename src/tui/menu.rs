//! A box over the screen: something to read, and perhaps to choose.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};

use super::PendingCommand;
use super::text::{self, ACCENT, BOLD, DIM, PLAIN, Spans, safe_span};
use crate::agents::Agent;
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKey;
use crate::util::text::pluralize;
use crate::view::{self, SessionFamily, agent_name};
use crate::{agents, install};

#[derive(Clone)]
pub enum MenuAction {
    Close,
    FilterByAgent(Option<String>),
    FilterByMachine(Option<String>),
    OpenSession(SessionKey),
    Run(PendingCommand),
}

pub struct Menu {
    title: &'static str,
    paragraphs: Vec<Spans>,
    items: Vec<(String, MenuAction)>,
    selected: usize,
}

impl Menu {
    fn new(title: &'static str, words: &[&str], items: Vec<(String, MenuAction)>) -> Self {
        Self {
            title,
            paragraphs: words
                .iter()
                .map(|text| vec![safe_span(text, PLAIN)])
                .collect(),
            items,
            selected: 0,
        }
    }

    pub fn move_selection(&mut self, by: isize) {
        let length = self.items.len().max(1) as isize;
        self.selected = (self.selected as isize + by).rem_euclid(length) as usize;
    }

    pub fn selected_action(&self) -> MenuAction {
        let item = self.items.get(self.selected);
        item.map_or(MenuAction::Close, |(_, choice)| choice.clone())
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        let labels = self
            .items
            .iter()
            .map(|(label, _)| safe_span(label, PLAIN).width() + 2);
        let widest = labels
            .chain(self.paragraphs.iter().map(|p| text::total_width(p)))
            .max();
        let room = usize::from(area.width.saturating_sub(6));
        let cells = widest.unwrap_or(0).clamp(28, 72).min(room);
        let wrapped = |paragraph: &Spans| text::wrap(paragraph, [&[], &[]], cells);
        let mut lines: Vec<Line> = self.paragraphs.iter().flat_map(wrapped).collect();
        let selected = lines.len() + self.selected;
        for (at, (label, _)) in self.items.iter().enumerate() {
            let spans = match at == self.selected {
                true => vec![safe_span("❯ ", ACCENT), safe_span(label, BOLD)],
                false => vec!["  ".into(), safe_span(label, PLAIN)],
            };
            lines.push(text::truncate_to_width(spans, cells).into());
        }
        let margin = u16::from(lines.len() + 4 <= area.height.into());
        let rows = (lines.len() + 2 + 2 * usize::from(margin)).min(area.height.into()) as u16;
        let place = area.centered(
            Constraint::Length(cells as u16 + 6),
            Constraint::Length(rows),
        );
        let keys = if self.items.is_empty() {
            " esc close "
        } else {
            " enter choose · esc close "
        };
        let block = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(ACCENT)
            .title(safe_span(&format!(" {} ", self.title), BOLD))
            .title_bottom(Line::from(safe_span(keys, DIM)).right_aligned())
            .padding(Padding::symmetric(2, margin));
        let hidden = (selected + 1).saturating_sub(block.inner(place).height.into());
        lines.drain(
            ..if self.items.is_empty() {
                0
            } else {
                hidden.min(lines.len())
            },
        );
        frame.buffer_mut().set_style(area, DIM);
        frame.render_widget(Clear, place);
        frame.render_widget(Paragraph::new(lines).block(block), place);
    }
}

pub fn error_menu(error: &str) -> Menu {
    Menu::new(
        "That did not work",
        &Vec::from_iter(error.lines()),
        Vec::new(),
    )
}

pub fn key_help_menu(keys: &[(&str, &str)]) -> Menu {
    let line = |(key, effect): &(&str, &str)| {
        vec![
            safe_span(&format!("{key:12}"), ACCENT),
            safe_span(effect, PLAIN),
        ]
    };
    Menu {
        paragraphs: keys.iter().map(line).collect(),
        ..Menu::new("Keys", &[], Vec::new())
    }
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

fn filter_menu<'a>(
    title: &'static str,
    values: impl Iterator<Item = &'a str>,
    label: fn(&str) -> &str,
    current: Option<&str>,
    choice: fn(Option<String>) -> MenuAction,
) -> Menu {
    let values: Vec<_> = [None].into_iter().chain(values.map(Some)).collect();
    let item = |value: &Option<&str>| {
        (
            value.map_or("All", label).into(),
            choice(value.map(Into::into)),
        )
    };
    Menu {
        selected: values.iter().position(|v| *v == current).unwrap_or(0),
        ..Menu::new(title, &[], values.iter().map(item).collect())
    }
}

pub fn handoff_menu(history: &History, row: &SessionRow) -> Menu {
    let env = &history.app.env;
    let mut agents = agents::all().to_vec();
    agents.retain(|agent| agent.prompt_command("").is_some());
    let is_here = |agent: &Agent| agent.stores(env, None).iter().any(|store| store.exists());
    agents.sort_by_cached_key(|agent| (agent.id() != row.key.agent, !is_here(agent)));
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
    let words = ["Start a new session with a summary of this one, in:", ""];
    Menu::new("Hand off", &words, agents.iter().map(item).collect())
}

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

pub fn forget_menu(history: &History, row: &SessionRow) -> Menu {
    let others = match crate::forget::affected_sessions(history, &[row]) {
        Ok(reached) => reached.len() - 1,
        Err(error) => return error_menu(&format!("{error:#}")),
    };
    let reach = match others {
        0 => String::new(),
        _ => format!(
            " This also reaches {}.",
            pluralize(others, "linked session")
        ),
    };
    let warning = format!("It is deleted from the archive for good, on every machine.{reach}");
    let command = PendingCommand {
        success_message: Some(format!("Forgot {}", history.short_id(row))),
        ..PendingCommand::new(&["forget", "--session", &row.key.to_string(), "--yes"])
    };
    let items = vec![
        ("Keep it".to_owned(), MenuAction::Close),
        ("Forget it".to_owned(), MenuAction::Run(command)),
    ];
    Menu::new("Forget", &[&row.title, "", &warning, ""], items)
}

/// Offers to wire the agents that are here and have no hooks yet.
pub fn wiring_menu(history: &History) -> Option<Menu> {
    let env = &history.app.env;
    let unwired = agents::all().iter().filter_map(|agent| {
        let wiring = agent.wiring(env)?;
        let status = install::check_wiring(env, &wiring);
        let is_wanted = !history.app.exclusions.is_agent_excluded(agent.id());
        (is_wanted && status.present && !status.hooks && (!status.mcp || !wiring.hooks.is_empty()))
            .then(|| (agent.name(), wiring.auto_target))
    });
    let (names, targets): (Vec<_>, Vec<_>) = unwired.unzip();
    let targets = Vec::from_iter(targets.iter().map(String::as_str));
    let connect = |names: &[&str], targets: &[&str]| {
        let names = names.join(", ");
        let command = PendingCommand {
            success_message: Some(format!("Connected {names}. Restart any that is running.")),
            ..PendingCommand::new(&[&["install", "--no-index"], targets].concat())
        };
        (format!("Connect {names}"), MenuAction::Run(command))
    };
    // First, so that an Enter typed ahead changes nobody's settings.
    let mut items = vec![
        ("Not now".to_owned(), MenuAction::Close),
        connect(&names, &targets),
    ];
    if names.len() > 1 {
        items.extend(
            names
                .iter()
                .zip(&targets)
                .map(|(name, target)| connect(&[name], &[target])),
        );
    }
    let sessions = history.list(&Default::default()).ok()?.len();
    let archived = format!("Archived {}.", pluralize(sessions, "session"));
    let offer = "A connected agent has each turn archived as it ends, and is reminded of earlier \
        work. This adds hooks, an MCP server and a skill to its settings; `deja uninstall` takes \
        them out again.";
    (!names.is_empty()).then(|| Menu::new("Welcome to deja", &[&archived, "", offer, ""], items))
}
