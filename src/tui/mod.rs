//! The full-screen session browser: it searches as the user types, previews the selected session,
//! and opens it in a pager. This file holds the event loop.

mod areas;
mod browser;
mod command;
mod date_filter;
mod draw;
mod input;
mod keys;
mod labels;
mod list;
mod markdown;
mod menu;
mod menus;
mod pager;
mod steps;
mod terminal;
mod text;

use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyEventKind};

pub use browser::BrowserState;
pub use command::PendingCommand;

use crate::history::History;
use browser::{Browser, Exit};
use terminal::Screen;

/// Shows the browser until the user quits, or chooses a command for the caller to run.
///
/// With `offer_wiring`, it starts with an offer to connect deja to the installed agents.
pub fn run(
    history: &History,
    state: &mut BrowserState,
    offer_wiring: bool,
) -> Result<Option<PendingCommand>> {
    let first_menu = match state.take_error() {
        Some(error) => Some(menus::error_menu(&error)),
        None if offer_wiring => menus::wiring_menu(history),
        None => None,
    };
    let mut browser = Browser::new(history, state, first_menu);
    if let Some(key) = browser.state.session_to_reopen.take() {
        // If the session has gone meanwhile, the list is shown instead.
        let _ = browser.open_session(&key);
    }
    let has_colour = history.app.env.var("NO_COLOR").is_none();
    let mut screen = Screen::open(has_colour)?;
    loop {
        browser.entries_per_page = browser.list_capacity(screen.area()?);
        browser.refresh();
        screen.draw(|frame| browser.draw(frame))?;
        handle_events(&mut browser, &mut screen)?;
        match browser.exit.take() {
            Some(Exit::Quit) => return Ok(None),
            Some(Exit::Run(command)) => return Ok(Some(command)),
            None => {}
        }
    }
}

/// Waits for one event, and then handles all that are queued. The keys that were typed during a
/// slow search therefore cause only one more search.
fn handle_events(browser: &mut Browser, screen: &mut Screen) -> Result<()> {
    loop {
        match event::read()? {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                browser.handle_key(key, screen)?
            }
            Event::Paste(text) => browser.paste(&text),
            _ => {}
        }
        if browser.exit.is_some() || !event::poll(Duration::ZERO)? {
            return Ok(());
        }
    }
}
