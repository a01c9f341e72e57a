//! The interactive screen: results as one types, a preview, and a reader.

mod draw;
mod input;
mod keys;
mod layout;
mod list;
mod markdown;
mod menu;
mod reader;
mod terminal;
mod text;

use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyEventKind};

use crate::history::{History, SessionFilter};
use crate::index::{ProjectNumber, SessionRow};
use crate::model::SessionKey;
use crate::view::{self, ListingEntry, SessionListing};
use input::QueryInput;
use menu::Menu;
use reader::SessionPager;
use terminal::Screen;
use text::MatchedWords;

/// A deja command that needs the terminal, or changes the history.
#[derive(Clone)]
pub struct PendingCommand {
    pub args: Vec<String>,
    /// What to say if it succeeds.
    pub success_message: Option<String>,
}

impl PendingCommand {
    fn new(args: &[&str]) -> Self {
        Self {
            args: args.iter().map(|arg| (*arg).to_owned()).collect(),
            success_message: None,
        }
    }
}

/// What outlasts one opening of the screen.
#[derive(Default)]
pub struct BrowserState {
    input: QueryInput,
    shows_all_projects: bool,
    /// Without the project, which is a number that only holds for one [`History`].
    filter: SessionFilter,
    selected: usize,
    notice: Option<Result<String, String>>,
}

impl BrowserState {
    pub fn new(query: &str) -> Self {
        let mut state = Self::default();
        state.input.insert(query);
        state
    }

    pub fn report_outcome(&mut self, outcome: Result<Option<String>>) {
        self.notice = outcome.map_err(|error| format!("{error:#}")).transpose();
    }
}

enum Exit {
    Quit,
    Run(PendingCommand),
}

struct Browser<'a> {
    history: &'a History<'a>,
    state: &'a mut BrowserState,
    /// The current directory's project, if it has any history.
    current_project: Option<ProjectNumber>,
    listing: SessionListing<'a>,
    /// How many entries were asked for, or 0 if the listing is out of date.
    requested_entries: usize,
    /// The first entry on the screen, and how many fit.
    first_visible: usize,
    entries_per_page: usize,
    pager: Option<SessionPager<'a>>,
    is_reading: bool,
    menu: Option<Menu>,
    exit: Option<Exit>,
}

/// Shows the screen until the user leaves it, perhaps to run a command.
pub fn run(
    history: &History,
    state: &mut BrowserState,
    offer_wiring: bool,
) -> Result<Option<PendingCommand>> {
    let failure = state.notice.take_if(|notice| notice.is_err());
    let failure = failure.and_then(Result::err).map(|e| menu::error_menu(&e));
    let mut app = Browser {
        history,
        state,
        current_project: history.project_at(&history.app.env.cwd),
        listing: SessionListing::default(),
        requested_entries: 0,
        first_visible: 0,
        entries_per_page: 1,
        pager: None,
        is_reading: false,
        menu: failure.or_else(|| offer_wiring.then(|| menu::wiring_menu(history)).flatten()),
        exit: None,
    };
    let mut screen = Screen::open(history.app.env.var("NO_COLOR").is_none())?;
    loop {
        app.entries_per_page = app.list_capacity(screen.area()?);
        app.refresh();
        screen.draw(|frame| app.draw(frame))?;
        // Keys that came while the last search ran share the next one.
        let mut is_first = true;
        while app.exit.is_none() && (std::mem::take(&mut is_first) || event::poll(Duration::ZERO)?)
        {
            match event::read()? {
                Event::Key(key) if key.kind != KeyEventKind::Release => {
                    app.handle_key(key, &mut screen)?
                }
                Event::Paste(text) => app.insert_into_query(&text),
                _ => {}
            }
        }
        match app.exit.take() {
            Some(Exit::Quit) => return Ok(None),
            Some(Exit::Run(command)) => return Ok(Some(command)),
            None => {}
        }
    }
}

impl<'a> Browser<'a> {
    fn selected_entry(&self) -> Option<&ListingEntry<'a>> {
        self.listing.entries.get(self.state.selected)
    }

    /// The session that keys act on.
    fn current_session(&self) -> Option<&'a SessionRow> {
        self.pager.as_ref().map(|reader| reader.row)
    }

    fn project_filter(&self) -> Option<ProjectNumber> {
        self.current_project
            .filter(|_| !self.state.shows_all_projects)
    }

    /// The query or a filter has changed.
    fn invalidate_listing(&mut self) {
        (
            self.requested_entries,
            self.first_visible,
            self.state.selected,
        ) = (0, 0, 0);
    }

    /// Brings the listing and the preview up to what the keys have asked for.
    fn refresh(&mut self) {
        if let Err(error) = self.refresh_listing().and_then(|()| self.refresh_preview()) {
            self.pager = None;
            self.state.notice = Some(Err(format!("{error:#}")));
        }
    }

    /// Snippets cost more than ranking does, so only those of about one screen are loaded.
    fn refresh_listing(&mut self) -> Result<()> {
        let wanted = (self.state.selected + 2).max(self.first_visible + self.entries_per_page);
        let may_have_more = self.listing.entries.len() == self.requested_entries;
        if self.requested_entries == 0 || wanted > self.requested_entries && may_have_more {
            self.requested_entries = wanted.max(2 * self.requested_entries);
            let filter = SessionFilter {
                projects: self.project_filter().map(|project| vec![project]),
                ..self.state.filter.clone()
            };
            self.listing = SessionListing::default();
            self.listing = view::find_sessions(
                self.history,
                self.state.input.text(),
                &filter,
                self.requested_entries,
            )?;
        }
        let last = self.listing.entries.len().saturating_sub(1);
        self.state.selected = self.state.selected.min(last);
        Ok(())
    }

    fn refresh_preview(&mut self) -> Result<()> {
        if self.is_reading {
            return Ok(());
        }
        let Some(entry) = self.selected_entry() else {
            self.pager = None;
            return Ok(());
        };
        let (row, words) = (entry.row, entry.matched_words());
        let focus = entry.snippets.first().map(|best| best.position.into());
        if !(self.pager.as_ref()).is_some_and(|reader| reader.is_showing(row, focus, &words)) {
            self.pager = Some(SessionPager::open(
                self.history,
                row,
                focus,
                MatchedWords::new(words),
            )?);
        }
        Ok(())
    }

    fn open_session(&mut self, key: &SessionKey) -> Result<()> {
        let row = self.history.find(&key.id, Some(&key.agent))?;
        self.pager = Some(SessionPager::open(
            self.history,
            row,
            None,
            MatchedWords::default(),
        )?);
        self.is_reading = true;
        Ok(())
    }
}
