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

use crate::history::{Filter, History};
use crate::index::{ProjectNumber, Row};
use crate::model::SessionKey;
use crate::view::{self, Entry, Listing};
use input::Input;
use menu::Menu;
use reader::Reader;
use terminal::Screen;
use text::Marks;

/// A deja command that needs the terminal, or changes the history.
#[derive(Clone)]
pub struct Command {
    pub args: Vec<String>,
    /// What to say if it succeeds.
    pub done: Option<String>,
}

impl Command {
    fn new(args: &[&str]) -> Self {
        Self {
            args: args.iter().map(|arg| (*arg).to_owned()).collect(),
            done: None,
        }
    }
}

/// What outlasts one opening of the screen.
#[derive(Default)]
pub struct State {
    input: Input,
    all_projects: bool,
    /// Without the project, which is a number that only holds for one [`History`].
    filter: Filter,
    selected: usize,
    notice: Option<Result<String, String>>,
}

impl State {
    pub fn new(query: &str) -> Self {
        let mut state = Self::default();
        state.input.insert(query);
        state
    }

    pub fn report(&mut self, outcome: Result<Option<String>>) {
        self.notice = outcome.map_err(|error| format!("{error:#}")).transpose();
    }
}

enum Exit {
    Quit,
    Run(Command),
}

struct App<'a> {
    history: &'a History<'a>,
    state: &'a mut State,
    /// The current directory's project, if it has any history.
    here: Option<ProjectNumber>,
    listing: Listing<'a>,
    /// How many entries were asked for, or 0 if the listing is out of date.
    asked: usize,
    /// The first entry on the screen, and how many fit.
    first: usize,
    page: usize,
    reader: Option<Reader<'a>>,
    is_reading: bool,
    menu: Option<Menu>,
    exit: Option<Exit>,
}

/// Shows the screen until the user leaves it, perhaps to run a command.
pub fn run(history: &History, state: &mut State, offer_wiring: bool) -> Result<Option<Command>> {
    let failure = state.notice.take_if(|notice| notice.is_err());
    let failure = failure.and_then(Result::err).map(|e| menu::failure(&e));
    let mut app = App {
        history,
        state,
        here: history.project_at(&history.deja.env.cwd),
        listing: Listing::default(),
        asked: 0,
        first: 0,
        page: 1,
        reader: None,
        is_reading: false,
        menu: failure.or_else(|| offer_wiring.then(|| menu::wiring(history)).flatten()),
        exit: None,
    };
    let mut screen = Screen::open(history.deja.env.var("NO_COLOR").is_none())?;
    loop {
        app.page = app.capacity(screen.area()?);
        app.catch_up();
        screen.draw(|frame| app.draw(frame))?;
        // Keys that came while the last search ran share the next one.
        let mut is_first = true;
        while app.exit.is_none() && (std::mem::take(&mut is_first) || event::poll(Duration::ZERO)?)
        {
            match event::read()? {
                Event::Key(key) if key.kind != KeyEventKind::Release => {
                    app.key(key, &mut screen)?
                }
                Event::Paste(text) => app.paste(&text),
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

impl<'a> App<'a> {
    fn entry(&self) -> Option<&Entry<'a>> {
        self.listing.entries.get(self.state.selected)
    }

    /// The session that keys act on.
    fn row(&self) -> Option<&'a Row> {
        self.reader.as_ref().map(|reader| reader.row)
    }

    fn project(&self) -> Option<ProjectNumber> {
        self.here.filter(|_| !self.state.all_projects)
    }

    /// The query or a filter has changed.
    fn start_over(&mut self) {
        (self.asked, self.first, self.state.selected) = (0, 0, 0);
    }

    /// Brings the listing and the preview up to what the keys have asked for.
    fn catch_up(&mut self) {
        if let Err(error) = self.search().and_then(|()| self.preview()) {
            self.reader = None;
            self.state.notice = Some(Err(format!("{error:#}")));
        }
    }

    /// Snippets cost more than ranking does, so only those of about one screen are loaded.
    fn search(&mut self) -> Result<()> {
        let wanted = (self.state.selected + 2).max(self.first + self.page);
        let may_have_more = self.listing.entries.len() == self.asked;
        if self.asked == 0 || wanted > self.asked && may_have_more {
            self.asked = wanted.max(2 * self.asked);
            let filter = Filter {
                projects: self.project().map(|project| vec![project]),
                ..self.state.filter.clone()
            };
            self.listing = Listing::default();
            self.listing = view::find(self.history, self.state.input.text(), &filter, self.asked)?;
        }
        let last = self.listing.entries.len().saturating_sub(1);
        self.state.selected = self.state.selected.min(last);
        Ok(())
    }

    fn preview(&mut self) -> Result<()> {
        if self.is_reading {
            return Ok(());
        }
        let Some(entry) = self.entry() else {
            self.reader = None;
            return Ok(());
        };
        let (row, words) = (entry.row, entry.words());
        let focus = entry.snippets.first().map(|best| best.passage.into());
        if !(self.reader.as_ref()).is_some_and(|reader| reader.shows(row, focus, &words)) {
            self.reader = Some(Reader::open(self.history, row, focus, Marks::new(words))?);
        }
        Ok(())
    }

    fn read(&mut self, key: &SessionKey) -> Result<()> {
        let row = self.history.find(&key.id, Some(&key.harness))?;
        self.reader = Some(Reader::open(self.history, row, None, Marks::default())?);
        self.is_reading = true;
        Ok(())
    }
}
