//! Handles key presses in the list, the pager and the menus.

use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::browser::{Browser, Exit};
use super::command::PendingCommand;
use super::labels;
use super::menu::MenuAction;
use super::menus;
use super::pager::Direction;
use super::terminal::Screen;
use crate::util::text::escape_controls;

/// Shift with an arrow key scrolls the preview by this many lines.
const PREVIEW_SCROLL_LINES: isize = 3;

/// The help text for the list: each key and what it does.
const LIST_KEYS: &[(&str, &str)] = &[
    ("↑ ↓", "choose a session; also ctrl-p, ctrl-n, pgup, pgdn"),
    ("shift ↑ ↓", "scroll the preview"),
    ("→", "complete the word"),
    ("enter", "read"),
    ("ctrl-r", "resume in its agent"),
    ("f4  alt-r", "resume in another agent"),
    ("ctrl-o", "hand off to a new session"),
    ("f5  alt-s", "star, or unstar"),
    ("f2  alt-n", "name"),
    ("ctrl-y", "copy the id"),
    ("ctrl-x", "forget, after asking"),
    ("", ""),
    ("tab", "this project, or all"),
    ("ctrl-g", "one agent"),
    ("ctrl-t", "one machine"),
    ("f3  alt-d", "one period"),
    ("ctrl-s", "include sub-agents"),
    ("", ""),
    ("\"a b\"  -c", "exactly these words; not that word"),
    ("esc", "quit"),
];

/// The help text for the pager.
const PAGER_KEYS: &[(&str, &str)] = &[
    ("↑ ↓  j k", "a line"),
    ("space  b", "a page; d and u for half"),
    ("] [  → ←", "the next turn, the previous"),
    ("g  G", "the start, the end"),
    ("n  N", "the next match, the previous"),
    ("t", "tools in full, or in brief"),
    ("l", "linked sessions: parent, forks, sub-agents"),
    ("", ""),
    ("r", "resume in its agent"),
    ("R", "resume in another agent"),
    ("o", "hand off to a new session"),
    ("s", "star, or unstar"),
    ("f2  alt-n", "name"),
    ("y", "copy the id"),
    ("x", "forget, after asking"),
    ("esc  q", "back to the list"),
];

impl Browser<'_> {
    /// Handles the keys that work everywhere, and passes the others to the menu, the pager or the
    /// list.
    pub(super) fn handle_key(&mut self, key: KeyEvent, screen: &mut Screen) -> Result<()> {
        self.state.notice = None;
        let has_control = key.modifiers - KeyModifiers::SHIFT == KeyModifiers::CONTROL;
        let has_alt = key.modifiers == KeyModifiers::ALT;
        match key.code {
            KeyCode::Char('c') if has_control => self.exit = Some(Exit::Quit),
            KeyCode::Char('z') if has_control => screen.suspend()?,
            KeyCode::Char('l') if has_control => screen.force_redraw()?,
            _ if self.menu.is_some() => self.handle_menu_key(key, has_control),
            KeyCode::F(4) => self.act_on_session('R', screen)?,
            KeyCode::Char('r') if has_alt => self.act_on_session('R', screen)?,
            KeyCode::Char('R') if self.is_reading => self.act_on_session('R', screen)?,
            KeyCode::F(5) => self.act_on_session('s', screen)?,
            KeyCode::Char('s') if has_alt || self.is_reading && !has_control => {
                self.act_on_session('s', screen)?;
            }
            KeyCode::F(2) => self.act_on_session('n', screen)?,
            KeyCode::Char('n') if has_alt => self.act_on_session('n', screen)?,
            KeyCode::Char(letter @ ('r' | 'o' | 'y' | 'x')) if has_control || self.is_reading => {
                self.act_on_session(letter, screen)?;
            }
            code if self.is_reading => self.handle_pager_key(code),
            code if code == KeyCode::F(3) || (code == KeyCode::Char('d') && has_alt) => {
                self.menu = Some(menus::date_filter_menu(self.state.period.as_ref()));
            }
            _ => self.handle_list_key(key, has_control),
        }
        Ok(())
    }

    /// Inserts pasted text into the open menu's field, or else into the query.
    pub(super) fn paste(&mut self, text: &str) {
        match self.menu.as_mut().and_then(|menu| menu.field.as_mut()) {
            Some(field) => {
                field.input.insert(text);
                field.error = None;
            }
            None => self.insert_into_query(text),
        }
    }

    /// Inserts pasted or completed text, unless the pager or a menu has the keyboard.
    fn insert_into_query(&mut self, text: &str) {
        if !self.is_reading && self.menu.is_none() {
            self.state.input.insert(text);
            self.invalidate_listing();
        }
    }

    fn show_notice(&mut self, message: impl Into<String>) {
        self.state.notice = Some(Ok(message.into()));
    }

    /// Resumes the current session in its agent (`r`) or in another (`R`), hands it off (`o`),
    /// stars it (`s`), names it (`n`), forgets it (`x`), or copies its id (`y`).
    fn act_on_session(&mut self, letter: char, screen: &mut Screen) -> Result<()> {
        // Keys that were typed ahead may have changed the selection.
        self.refresh();
        let Some(row) = self.current_session() else {
            return Ok(());
        };
        match letter {
            'r' => self.exit_to_run(PendingCommand::new(&[
                "resume",
                &row.key.to_string(),
                "--exec",
            ])),
            'R' => self.menu = Some(menus::resume_in_menu(self.history, row)),
            'o' => self.menu = Some(menus::handoff_menu(self.history, row)),
            's' => self.exit_to_run(labels::toggle_star_command(self.history, row)),
            'n' => self.menu = Some(labels::rename_menu(self.history, row)),
            'x' => self.menu = Some(menus::forget_menu(self.history, row)),
            _ => {
                screen.copy_to_clipboard(&escape_controls(&row.key.id))?;
                self.show_notice(format!("Copied {}", row.key.id));
            }
        }
        Ok(())
    }

    /// Closes the browser, so that the caller runs `command`.
    fn exit_to_run(&mut self, command: PendingCommand) {
        let is_labelling = command.changes_labels();
        let open_session = self
            .current_session()
            .filter(|_| self.is_reading && is_labelling);
        self.state.session_to_reopen = open_session.map(|row| row.key.clone());
        self.exit = Some(Exit::Run(command));
    }

    fn handle_list_key(&mut self, key: KeyEvent, has_control: bool) {
        let has_shift = key.modifiers.contains(KeyModifiers::SHIFT);
        let (page, filter) = (self.entries_per_page as isize, &mut self.state.filter);
        let is_query_empty = self.state.input.text().is_empty();
        match (key.code, has_control) {
            (KeyCode::Esc, _) => self.exit = Some(Exit::Quit),
            (KeyCode::Char('d'), true) if is_query_empty => self.exit = Some(Exit::Quit),
            (KeyCode::Up, _) if has_shift => self.scroll_preview(-PREVIEW_SCROLL_LINES),
            (KeyCode::Down, _) if has_shift => self.scroll_preview(PREVIEW_SCROLL_LINES),
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => self.move_selection(-1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.move_selection(1),
            (KeyCode::PageUp, _) => self.move_selection(-page),
            (KeyCode::PageDown, _) => self.move_selection(page),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                self.refresh();
                self.is_reading = self.pager.is_some();
            }
            (KeyCode::Tab, _) if self.current_project.is_none() => {
                self.show_notice("This directory has no history yet")
            }
            (KeyCode::Tab, _) => {
                self.state.shows_all_projects ^= true;
                self.invalidate_listing();
            }
            (KeyCode::Char('s'), true) => {
                filter.include_subagents ^= true;
                self.invalidate_listing();
            }
            (KeyCode::Char('g'), true) => {
                self.menu = Some(menus::agent_filter_menu(
                    self.history,
                    filter.agent.as_deref(),
                ));
            }
            (KeyCode::Char('t'), true) => {
                self.menu = Some(menus::machine_filter_menu(
                    self.history,
                    filter.machine.as_deref(),
                ));
            }
            (KeyCode::F(1), _) => self.menu = Some(menus::key_help_menu(LIST_KEYS)),
            (KeyCode::Char('?'), false) if is_query_empty => {
                self.menu = Some(menus::key_help_menu(LIST_KEYS))
            }
            // At the end of the query, the right arrow accepts the suggested completion.
            (KeyCode::Right, false) if self.state.input.split_at_cursor().1.is_empty() => {
                self.refresh();
                self.insert_into_query(&self.listing.completion.clone());
            }
            _ => {
                if self.state.input.handle_key(key) {
                    self.invalidate_listing();
                }
            }
        }
    }

    fn scroll_preview(&mut self, lines: isize) {
        if let Some(pager) = &mut self.pager {
            pager.scroll(lines);
        }
    }

    /// Moves the selection. The next refresh loads more entries or pulls it back within the list.
    fn move_selection(&mut self, offset: isize) {
        self.state.selected = self.state.selected.saturating_add_signed(offset);
    }

    fn handle_pager_key(&mut self, code: KeyCode) {
        let Some(pager) = &mut self.pager else {
            self.is_reading = false;
            return;
        };
        let page = pager.height().saturating_sub(1).max(1) as isize;
        match code {
            KeyCode::Esc | KeyCode::Char('q' | '/') => self.is_reading = false,
            KeyCode::Up | KeyCode::Char('k') => pager.scroll(-1),
            KeyCode::Down | KeyCode::Enter | KeyCode::Char('j') => pager.scroll(1),
            KeyCode::PageUp | KeyCode::Char('b') => pager.scroll(-page),
            KeyCode::PageDown | KeyCode::Char(' ' | 'f') => pager.scroll(page),
            KeyCode::Char('u') => pager.scroll(-page / 2),
            KeyCode::Char('d') => pager.scroll(page / 2),
            KeyCode::Home | KeyCode::Char('g') => pager.go_to_start(),
            KeyCode::End | KeyCode::Char('G') => pager.go_to_end(),
            KeyCode::Left | KeyCode::Char('[') => pager.go_to_turn(Direction::Backward),
            KeyCode::Right | KeyCode::Char(']') => pager.go_to_turn(Direction::Forward),
            KeyCode::Tab | KeyCode::Char('t') => pager.toggle_expanded(),
            KeyCode::Char(letter @ ('n' | 'N')) => {
                let direction = if letter == 'n' {
                    Direction::Forward
                } else {
                    Direction::Backward
                };
                let has_moved = pager.has_matched_words() && pager.go_to_match(direction);
                if !has_moved {
                    self.show_notice("No further match");
                }
            }
            KeyCode::Char('l') => match menus::linked_sessions_menu(self.history, pager.row) {
                Some(menu) => self.menu = Some(menu),
                None => self.show_notice("No parent, fork or sub-agent"),
            },
            KeyCode::F(1) | KeyCode::Char('?') => {
                self.menu = Some(menus::key_help_menu(PAGER_KEYS))
            }
            _ => {}
        }
    }

    fn handle_menu_key(&mut self, key: KeyEvent, has_control: bool) {
        let Some(menu) = &mut self.menu else { return };
        let is_for_menu = match key.code {
            KeyCode::Up | KeyCode::Down | KeyCode::Tab | KeyCode::BackTab => true,
            KeyCode::Enter | KeyCode::Esc => true,
            KeyCode::Char('p' | 'n') => has_control,
            _ => false,
        };
        if let Some(field) = menu.field.as_mut().filter(|_| !is_for_menu) {
            if field.input.handle_key(key) {
                field.error = None;
            }
            return;
        }
        let action = match key.code {
            // A user who is still typing a query has not seen the menu, so letters must not move it.
            KeyCode::Char('a'..='p') if !has_control && !self.is_reading => return,
            KeyCode::Up | KeyCode::BackTab | KeyCode::Char('k' | 'p') => {
                return menu.move_selection(-1);
            }
            KeyCode::Down | KeyCode::Tab | KeyCode::Char('j' | 'n') => {
                return menu.move_selection(1);
            }
            KeyCode::Enter => match menu.choose() {
                Some(action) => action,
                None => return,
            },
            KeyCode::Esc | KeyCode::Char('q' | '?') => MenuAction::Close,
            _ => return,
        };
        self.menu = None;
        self.apply_menu_action(action);
    }

    fn apply_menu_action(&mut self, action: MenuAction) {
        match action {
            MenuAction::Close => {}
            MenuAction::FilterByAgent(id) => {
                self.state.filter.agent = id;
                self.invalidate_listing();
            }
            MenuAction::FilterByMachine(name) => {
                self.state.filter.machine = name;
                self.invalidate_listing();
            }
            MenuAction::FilterByDate(period) => {
                self.state.period = period;
                self.invalidate_listing();
            }
            MenuAction::OpenSession(key) => {
                let outcome = self.open_session(&key);
                self.state.report_outcome(outcome.map(|()| None));
            }
            MenuAction::Run(command) => self.exit_to_run(command),
        }
    }
}
