//! The browser's state, and the code that keeps its list and preview up to date. The `draw`, `list`
//! and `keys` modules add the methods that draw it and handle its keys.

use anyhow::Result;

use super::command::PendingCommand;
use super::date_filter::DateFilter;
use super::input::QueryInput;
use super::menu::Menu;
use super::pager::SessionPager;
use super::text::MatchedWords;
use crate::history::{History, SessionFilter};
use crate::index::{ProjectNumber, SessionRow};
use crate::model::SessionKey;
use crate::view::{self, ListingEntry, SessionListing};

/// The query, filters and selection. The caller keeps them while the browser is closed to run a
/// command, so that it reopens where it was.
#[derive(Default)]
pub struct BrowserState {
    pub(super) input: QueryInput,
    pub(super) shows_all_projects: bool,
    /// The filters other than the period and the project. A project's number is valid for only one
    /// [`History`].
    pub(super) filter: SessionFilter,
    pub(super) period: Option<DateFilter>,
    /// The index of the selected entry in the listing.
    pub(super) selected: usize,
    /// The session that was on the whole screen when the browser closed to label it.
    pub(super) session_to_reopen: Option<SessionKey>,
    /// A message or an error to show in the footer until the next key press.
    pub(super) notice: Option<Result<String, String>>,
}

impl BrowserState {
    pub fn new(query: &str) -> Self {
        let mut state = Self::default();
        state.input.insert(query);
        state
    }

    /// Sets the notice to an action's success message, if it has one, or to its error.
    pub fn report_outcome(&mut self, outcome: Result<Option<String>>) {
        self.notice = outcome.map_err(|error| format!("{error:#}")).transpose();
    }

    /// Removes the notice and returns its text, if it is an error.
    pub(super) fn take_error(&mut self) -> Option<String> {
        self.notice.take_if(|notice| notice.is_err())?.err()
    }
}

/// The reason why the browser is closing.
pub(super) enum Exit {
    Quit,
    Run(PendingCommand),
}

/// The browser while it is on the screen.
pub(super) struct Browser<'a> {
    pub(super) history: &'a History<'a>,
    pub(super) state: &'a mut BrowserState,
    /// The current directory's project, if it has any history.
    pub(super) current_project: Option<ProjectNumber>,
    pub(super) listing: SessionListing<'a>,
    /// The limit that `listing` was loaded with, or 0 if the listing is out of date.
    requested_entries: usize,
    /// The index of the first entry on the screen.
    pub(super) first_visible: usize,
    /// The number of entries that fit on the screen.
    pub(super) entries_per_page: usize,
    /// The session that is shown, either as the preview or on the whole screen.
    pub(super) pager: Option<SessionPager<'a>>,
    /// Whether the pager fills the screen and receives the keys.
    pub(super) is_reading: bool,
    /// The open menu, which receives the keys before the list or the pager.
    pub(super) menu: Option<Menu>,
    /// A key sets this to make the event loop return.
    pub(super) exit: Option<Exit>,
}

impl<'a> Browser<'a> {
    pub(super) fn new(
        history: &'a History<'a>,
        state: &'a mut BrowserState,
        menu: Option<Menu>,
    ) -> Self {
        Self {
            history,
            state,
            current_project: history.project_at(&history.app.env.cwd),
            listing: SessionListing::default(),
            requested_entries: 0,
            first_visible: 0,
            entries_per_page: 1,
            pager: None,
            is_reading: false,
            menu,
            exit: None,
        }
    }

    fn selected_entry(&self) -> Option<&ListingEntry<'a>> {
        self.listing.entries.get(self.state.selected)
    }

    /// Returns the session that keys such as "resume" act on.
    pub(super) fn current_session(&self) -> Option<&'a SessionRow> {
        self.pager.as_ref().map(|pager| pager.row)
    }

    /// Returns the project to which the list is limited, if any.
    pub(super) fn project_filter(&self) -> Option<ProjectNumber> {
        self.current_project
            .filter(|_| !self.state.shows_all_projects)
    }

    /// Makes the next refresh search again from the top. It is called when the query or a filter
    /// changes.
    pub(super) fn invalidate_listing(&mut self) {
        self.requested_entries = 0;
        self.first_visible = 0;
        self.state.selected = 0;
    }

    /// Updates the listing and the preview after key presses. An error becomes the notice.
    pub(super) fn refresh(&mut self) {
        if let Err(error) = self.refresh_listing().and_then(|()| self.refresh_preview()) {
            self.pager = None;
            self.state.notice = Some(Err(format!("{error:#}")));
        }
    }

    /// Searches again if the listing is out of date or the selection nears its end. Snippets cost
    /// more than ranking does, so it loads about one screen of entries at first, and then doubles
    /// that.
    fn refresh_listing(&mut self) -> Result<()> {
        let wanted = (self.state.selected + 2).max(self.first_visible + self.entries_per_page);
        let may_have_more = self.listing.entries.len() == self.requested_entries;
        let is_stale = self.requested_entries == 0;
        if is_stale || (wanted > self.requested_entries && may_have_more) {
            self.requested_entries = wanted.max(2 * self.requested_entries);
            let period = self.state.period.as_ref();
            let filter = SessionFilter {
                since: period.and_then(|period| period.since),
                until: period.and_then(|period| period.until),
                projects: self.project_filter().map(|project| vec![project]),
                ..self.state.filter.clone()
            };
            // If the search fails, the old results must not stay on the screen.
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

    /// Opens the selected session in the pager at its best match, unless it is already shown.
    fn refresh_preview(&mut self) -> Result<()> {
        if self.is_reading {
            return Ok(());
        }
        let Some(entry) = self.selected_entry() else {
            self.pager = None;
            return Ok(());
        };
        let (row, words) = (entry.row, entry.matched_words());
        let focus = entry.snippets.first().map(|best| best.position);
        let is_current = self
            .pager
            .as_ref()
            .is_some_and(|pager| pager.is_showing(row, focus, &words));
        if !is_current {
            self.pager = Some(SessionPager::open(
                self.history,
                row,
                focus,
                MatchedWords::new(words),
            )?);
        }
        Ok(())
    }

    /// Shows a session on the whole screen, whether or not it is in the listing.
    pub(super) fn open_session(&mut self, key: &SessionKey) -> Result<()> {
        let row = self.history.find_session(&key.id, Some(&key.agent))?;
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
