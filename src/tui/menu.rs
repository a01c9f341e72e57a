//! The pop-up menu widget. The `menus` module builds the individual menus.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};

use super::command::PendingCommand;
use super::date_filter::DateFilter;
use super::input::QueryInput;
use super::text::{self, ACCENT, BAD, BOLD, DIM, PLAIN, Spans, safe_span};
use crate::model::SessionKey;

// The width of a menu's content stays within these limits if the screen allows.
const MIN_WIDTH: usize = 28;
const MAX_WIDTH: usize = 72;
/// The width of the `❯ ` before the selected item.
const POINTER_WIDTH: usize = 2;
const HORIZONTAL_PADDING: u16 = 2;
/// The columns that the border and the padding take on both sides together.
const FRAME_COLUMNS: u16 = 2 * (1 + HORIZONTAL_PADDING);
const BORDER_ROWS: usize = 2;

/// The effect of choosing a menu item.
#[derive(Clone)]
pub enum MenuAction {
    Close,
    /// Lists only the sessions of the agent with this id, or of all agents for `None`.
    FilterByAgent(Option<String>),
    /// Lists only the sessions of this machine, or of all machines for `None`.
    FilterByMachine(Option<String>),
    /// Lists only the sessions that were active in this period, or at any time for `None`.
    FilterByDate(Option<DateFilter>),
    OpenSession(SessionKey),
    Run(PendingCommand),
}

/// A line at the bottom of a menu, in which the user can type instead of choosing an item.
pub struct MenuField {
    pub input: QueryInput,
    /// Turns the text into an action, or says what is wrong with it.
    parse: Box<ParseField>,
    /// Why the text was last refused. It is shown until the text changes.
    pub error: Option<String>,
}

type ParseField = dyn Fn(&str) -> Result<MenuAction, String>;

impl MenuField {
    pub fn new(parse: impl Fn(&str) -> Result<MenuAction, String> + 'static) -> Self {
        Self {
            input: QueryInput::default(),
            parse: Box::new(parse),
            error: None,
        }
    }

    /// Returns the text with a bar at the cursor, followed by any error.
    fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let (before, after) = self.input.split_at_cursor();
        let before = text::last_columns(before, width.saturating_sub(POINTER_WIDTH + 1));
        let pointer = if self.input.text().is_empty() {
            "  "
        } else {
            "❯ "
        };
        let spans = vec![
            safe_span(pointer, ACCENT),
            safe_span(before, BOLD),
            safe_span("▏", ACCENT),
            safe_span(after, BOLD),
        ];
        let mut lines = vec![text::truncate_to_width(spans, width).into()];
        if let Some(error) = &self.error {
            lines.extend(text::wrap(&[safe_span(error, BAD)], &[], &[], width));
        }
        lines
    }
}

/// A box over the screen with some text and a list of items. A menu without items is only a
/// message.
pub struct Menu {
    title: &'static str,
    /// The text above the items.
    pub paragraphs: Vec<Spans>,
    /// Each item's label and action.
    items: Vec<(String, MenuAction)>,
    /// The index of the selected item.
    pub selected: usize,
    /// While this has any text, that text is chosen in place of the selected item.
    pub field: Option<MenuField>,
}

impl Menu {
    pub fn new(title: &'static str, paragraphs: &[&str], items: Vec<(String, MenuAction)>) -> Self {
        Self {
            title,
            paragraphs: paragraphs
                .iter()
                .map(|text| vec![safe_span(text, PLAIN)])
                .collect(),
            items,
            selected: 0,
            field: None,
        }
    }

    /// Moves the selection, wrapping around at either end.
    pub fn move_selection(&mut self, offset: isize) {
        let length = self.items.len().max(1) as isize;
        self.selected = (self.selected as isize + offset).rem_euclid(length) as usize;
    }

    fn has_typed_text(&self) -> bool {
        let field = self.field.as_ref();
        field.is_some_and(|field| !field.input.text().is_empty())
    }

    /// Returns the action for the typed text, or else for the selected item. If the text is not
    /// valid, it returns `None` and shows why.
    pub fn choose(&mut self) -> Option<MenuAction> {
        let has_typed_text = self.has_typed_text();
        if let Some(field) = self.field.as_mut().filter(|_| has_typed_text) {
            let action = (field.parse)(field.input.text());
            field.error = action.as_ref().err().cloned();
            return action.ok();
        }
        let item = self.items.get(self.selected);
        Some(item.map_or(MenuAction::Close, |(_, action)| action.clone()))
    }

    /// Draws the menu in the centre of `area`, and dims the rest of it.
    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        let width = self.content_width(area);
        let mut lines = self.content_lines(width);
        let first_item_line = lines.len() - self.items.len();
        lines.extend(self.field.iter().flat_map(|field| field.lines(width)));
        let has_room_for_padding = lines.len() + BORDER_ROWS + 2 <= area.height.into();
        let vertical_padding = u16::from(has_room_for_padding);
        let height = lines.len() + BORDER_ROWS + 2 * usize::from(vertical_padding);
        let popup = area.centered(
            Constraint::Length(width as u16 + FRAME_COLUMNS),
            Constraint::Length(height.min(area.height.into()) as u16),
        );
        let block = self.border(vertical_padding);
        if !self.items.is_empty() || self.has_typed_text() {
            // A menu that is too tall scrolls, so that the selected item or the field is visible.
            let selected_line = match self.has_typed_text() {
                true => lines.len() - 1,
                false => first_item_line + self.selected,
            };
            let scrolled = (selected_line + 1).saturating_sub(block.inner(popup).height.into());
            lines.drain(..scrolled.min(lines.len()));
        }
        frame.buffer_mut().set_style(area, DIM);
        frame.render_widget(Clear, popup);
        frame.render_widget(Paragraph::new(lines).block(block), popup);
    }

    /// Returns the width inside the border and the padding.
    fn content_width(&self, area: Rect) -> usize {
        let item_widths = self
            .items
            .iter()
            .map(|(label, _)| safe_span(label, PLAIN).width() + POINTER_WIDTH);
        let paragraph_widths = self.paragraphs.iter().map(|spans| text::total_width(spans));
        let widest = item_widths.chain(paragraph_widths).max().unwrap_or(0);
        let available = usize::from(area.width.saturating_sub(FRAME_COLUMNS));
        widest.clamp(MIN_WIDTH, MAX_WIDTH).min(available)
    }

    /// Returns the wrapped paragraphs, followed by one line for each item.
    fn content_lines(&self, width: usize) -> Vec<Line<'static>> {
        let wrap = |paragraph: &Spans| text::wrap(paragraph, &[], &[], width);
        let mut lines: Vec<Line> = self.paragraphs.iter().flat_map(wrap).collect();
        for (index, (label, _)) in self.items.iter().enumerate() {
            let spans = match index == self.selected && !self.has_typed_text() {
                true => vec![safe_span("❯ ", ACCENT), safe_span(label, BOLD)],
                false => vec!["  ".into(), safe_span(label, PLAIN)],
            };
            lines.push(text::truncate_to_width(spans, width).into());
        }
        lines
    }

    fn border(&self, vertical_padding: u16) -> Block<'static> {
        let key_hints = if self.items.is_empty() && self.field.is_none() {
            " esc close "
        } else {
            " enter choose · esc close "
        };
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(ACCENT)
            .title(safe_span(&format!(" {} ", self.title), BOLD))
            .title_bottom(Line::from(safe_span(key_hints, DIM)).right_aligned())
            .padding(Padding::symmetric(HORIZONTAL_PADDING, vertical_padding))
    }
}
