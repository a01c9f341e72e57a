//! Divides the screen among the parts of the browser.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::widgets::Borders;

/// On a screen at least this wide, the preview is beside the list.
const MIN_WIDTH_FOR_SIDE_PREVIEW: u16 = 100;
/// On a narrower screen, the preview is below the list if there are this many rows for both.
const MIN_HEIGHT_FOR_BOTTOM_PREVIEW: u16 = 19;
/// Beside the preview, the list takes two fifths of the screen, up to this width.
const MAX_LIST_WIDTH: u16 = 72;

/// The rectangle of each part of the browser, from top to bottom.
pub struct ScreenAreas {
    pub query: Rect,
    pub filters: Rect,
    /// The horizontal line under the filters.
    pub rule: Rect,
    pub list: Rect,
    /// The preview's area and the side that borders the list. A small screen has no preview.
    pub preview: Option<(Rect, Borders)>,
    pub footer: Rect,
}

impl ScreenAreas {
    pub fn of(screen: Rect) -> Self {
        use Constraint::{Fill, Length};
        let rows = Layout::vertical([Length(1), Length(1), Length(1), Fill(1), Length(1)]);
        let [query, filters, rule, body, footer] = screen.layout(&rows);
        let (list, preview) = if body.width >= MIN_WIDTH_FOR_SIDE_PREVIEW {
            let width = (body.width / 5 * 2).min(MAX_LIST_WIDTH);
            let [list, preview] = body.layout(&Layout::horizontal([Length(width), Fill(1)]));
            (list, Some((preview, Borders::LEFT)))
        } else if body.height >= MIN_HEIGHT_FOR_BOTTOM_PREVIEW {
            // The list gets about half of the rows, rounded down to whole entries of three rows.
            let height = body.height / 6 * 3;
            let [list, preview] = body.layout(&Layout::vertical([Length(height), Fill(1)]));
            (list, Some((preview, Borders::TOP)))
        } else {
            (body, None)
        };
        let [query, filters, footer] = [query, filters, footer].map(padded);
        Self {
            query,
            filters,
            rule,
            list,
            preview,
            footer,
        }
    }
}

/// Removes one column from each side of an area.
pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}
