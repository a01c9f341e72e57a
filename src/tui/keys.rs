//! What each key does.

use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::menu::{self, Choice};
use super::terminal::Screen;
use super::{App, Command, Exit};

const LIST_KEYS: &[(&str, &str)] = &[
    ("↑ ↓", "choose a session; also ctrl-p, ctrl-n, pgup, pgdn"),
    ("shift ↑ ↓", "scroll the preview"),
    ("→", "complete the word"),
    ("enter", "read"),
    ("ctrl-r", "resume in its agent"),
    ("ctrl-o", "hand off to a new session"),
    ("ctrl-y", "copy the id"),
    ("ctrl-x", "forget, after asking"),
    ("", ""),
    ("tab", "this project, or all"),
    ("ctrl-g", "one agent"),
    ("ctrl-t", "one machine"),
    ("ctrl-s", "include sub-agents"),
    ("", ""),
    ("\"a b\"  -c", "exactly these words; not that word"),
    ("esc", "quit"),
];

const READER_KEYS: &[(&str, &str)] = &[
    ("↑ ↓  j k", "a line"),
    ("space  b", "a page; d and u for half"),
    ("] [  → ←", "the next turn, the previous"),
    ("g  G", "the start, the end"),
    ("n  N", "the next match, the previous"),
    ("t", "tools in full, or in brief"),
    ("l", "linked sessions: parent, forks, sub-agents"),
    ("", ""),
    ("r", "resume in its agent"),
    ("o", "hand off to a new session"),
    ("y", "copy the id"),
    ("x", "forget, after asking"),
    ("esc  q", "back to the list"),
];

impl App<'_> {
    pub(super) fn key(&mut self, key: KeyEvent, screen: &mut Screen) -> Result<()> {
        self.state.notice = None;
        let control = key.modifiers - KeyModifiers::SHIFT == KeyModifiers::CONTROL;
        match key.code {
            KeyCode::Char('c') if control => self.exit = Some(Exit::Quit),
            KeyCode::Char('z') if control => screen.suspend()?,
            KeyCode::Char('l') if control => screen.reset()?,
            code if self.menu.is_some() => self.menu_key(code, control),
            KeyCode::Char(letter @ ('r' | 'o' | 'y' | 'x')) if control || self.is_reading => {
                self.act(letter, screen)?;
            }
            code if self.is_reading => self.reader_key(code),
            _ => self.list_key(key, control),
        }
        Ok(())
    }

    pub(super) fn paste(&mut self, text: &str) {
        if !self.is_reading && self.menu.is_none() {
            self.state.input.insert(text);
            self.start_over();
        }
    }

    fn say(&mut self, words: impl Into<String>) {
        self.state.notice = Some(Ok(words.into()));
    }

    /// Does something with the chosen session.
    fn act(&mut self, letter: char, screen: &mut Screen) -> Result<()> {
        // Keys typed ahead may have changed which one that is.
        self.catch_up();
        let Some(row) = self.row() else {
            return Ok(());
        };
        match letter {
            'r' => self.run(Command::new(&["resume", &row.key.to_string(), "--exec"])),
            'o' => self.menu = Some(menu::handoff(self.history, row)),
            'x' => self.menu = Some(menu::forget(self.history, row)),
            _ => {
                screen.copy(&crate::util::text::harmless(&row.key.id))?;
                self.say(format!("Copied {}", row.key.id));
            }
        }
        Ok(())
    }

    fn run(&mut self, command: Command) {
        self.exit = Some(Exit::Run(command));
    }

    fn list_key(&mut self, key: KeyEvent, control: bool) {
        let shift = key.modifiers.contains(KeyModifiers::SHIFT);
        let (page, filter) = (self.page as isize, &mut self.state.filter);
        let is_empty = self.state.input.text().is_empty();
        match (key.code, control) {
            (KeyCode::Esc, _) => self.exit = Some(Exit::Quit),
            (KeyCode::Char('d'), true) if is_empty => self.exit = Some(Exit::Quit),
            (KeyCode::Up, _) if shift => self.reader.iter_mut().for_each(|r| r.scroll(-3)),
            (KeyCode::Down, _) if shift => self.reader.iter_mut().for_each(|r| r.scroll(3)),
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => self.select(-1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.select(1),
            (KeyCode::PageUp, _) => self.select(-page),
            (KeyCode::PageDown, _) => self.select(page),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                self.catch_up();
                self.is_reading = self.reader.is_some();
            }
            (KeyCode::Tab, _) if self.here.is_none() => {
                self.say("This directory has no history yet")
            }
            (KeyCode::Tab, _) => {
                self.state.all_projects ^= true;
                self.start_over();
            }
            (KeyCode::Char('s'), true) => {
                filter.subagents ^= true;
                self.start_over();
            }
            (KeyCode::Char('g'), true) => {
                self.menu = Some(menu::agents(self.history, filter.harness.as_deref()));
            }
            (KeyCode::Char('t'), true) => {
                self.menu = Some(menu::machines(self.history, filter.machine.as_deref()));
            }
            (KeyCode::F(1), _) => self.menu = Some(menu::keys(LIST_KEYS)),
            (KeyCode::Char('?'), false) if is_empty => self.menu = Some(menu::keys(LIST_KEYS)),
            (KeyCode::Right, false) if self.state.input.halves().1.is_empty() => {
                self.catch_up();
                self.paste(&self.listing.completion.clone());
            }
            _ => {
                if self.state.input.key(key) {
                    self.start_over();
                }
            }
        }
    }

    fn select(&mut self, by: isize) {
        self.state.selected = self.state.selected.saturating_add_signed(by);
    }

    fn reader_key(&mut self, code: KeyCode) {
        let Some(reader) = &mut self.reader else {
            self.is_reading = false;
            return;
        };
        let page = reader.height().saturating_sub(1).max(1) as isize;
        match code {
            KeyCode::Esc | KeyCode::Char('q' | '/') => self.is_reading = false,
            KeyCode::Up | KeyCode::Char('k') => reader.scroll(-1),
            KeyCode::Down | KeyCode::Enter | KeyCode::Char('j') => reader.scroll(1),
            KeyCode::PageUp | KeyCode::Char('b') => reader.scroll(-page),
            KeyCode::PageDown | KeyCode::Char(' ' | 'f') => reader.scroll(page),
            KeyCode::Char('u') => reader.scroll(-page / 2),
            KeyCode::Char('d') => reader.scroll(page / 2),
            KeyCode::Home | KeyCode::Char('g') => reader.go_to_start(),
            KeyCode::End | KeyCode::Char('G') => reader.go_to_end(),
            KeyCode::Left | KeyCode::Char('[') => reader.go_to_turn(false),
            KeyCode::Right | KeyCode::Char(']') => reader.go_to_turn(true),
            KeyCode::Tab | KeyCode::Char('t') => reader.toggle_full(),
            KeyCode::Char(letter @ ('n' | 'N')) => {
                let has_moved = reader.has_marks() && reader.go_to_match(letter == 'n');
                if !has_moved {
                    self.say("No further match");
                }
            }
            KeyCode::Char('l') => match menu::relatives(self.history, reader.row) {
                Some(menu) => self.menu = Some(menu),
                None => self.say("No parent, fork or sub-agent"),
            },
            KeyCode::F(1) | KeyCode::Char('?') => self.menu = Some(menu::keys(READER_KEYS)),
            _ => {}
        }
    }

    fn menu_key(&mut self, code: KeyCode, control: bool) {
        let Some(menu) = &mut self.menu else { return };
        let choice = match code {
            // Someone who is typing a query has not seen the menu yet.
            KeyCode::Char('a'..='p') if !control && !self.is_reading => return,
            KeyCode::Up | KeyCode::BackTab | KeyCode::Char('k' | 'p') => return menu.step(-1),
            KeyCode::Down | KeyCode::Tab | KeyCode::Char('j' | 'n') => return menu.step(1),
            KeyCode::Enter => menu.choice(),
            KeyCode::Esc | KeyCode::Char('q' | '?') => Choice::Nothing,
            _ => return,
        };
        self.menu = None;
        match choice {
            Choice::Nothing => {}
            Choice::Agent(id) => {
                self.state.filter.harness = id;
                self.start_over();
            }
            Choice::Machine(name) => {
                self.state.filter.machine = name;
                self.start_over();
            }
            Choice::Read(key) => {
                let outcome = self.read(&key);
                self.state.report(outcome.map(|()| None));
            }
            Choice::Run(command) => self.run(command),
        }
    }
}
