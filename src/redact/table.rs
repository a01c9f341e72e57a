//! Finds secrets in tables, in the row or the column that a secret's name heads. Tables may be in
//! Markdown, drawn by a database client, or comma-separated.

use std::ops::Range;

use memchr::{memchr, memmem, memrchr};

use super::bytes::{LOOKAHEAD, is_quote, run_end, run_start};
use super::literal::ValueSyntax;
use super::matches::SecretMatch;
use super::name::{SecretClass, SecretName};
use super::sentence::{syntax_in_prose, value_at};

const CELL_BORDERS: [&str; 4] = ["|", "│", "\t", ","];
/// A longer line is not taken for a row.
const MAX_ROW_LEN: usize = 1024;
/// A longer cell is a description and not a heading.
const MAX_HEADING_LEN: usize = 48;

/// One line of a table.
struct Row {
    line: Range<usize>,
    /// The cells, without the blanks around them.
    cells: Vec<Range<usize>>,
}

/// Returns the secrets in the row or the column that `name` heads.
pub fn find_secrets_in_table(text: &[u8], name: &SecretName) -> Vec<SecretMatch> {
    let Some(border) = border_near(text, name) else {
        return Vec::new();
    };
    let Some(row) = Row::around(text, name.range.start, border) else {
        return Vec::new();
    };
    let is_heading =
        |cell: &Range<usize>| cell.contains(&name.range.start) && cell.len() <= MAX_HEADING_LEN;
    let Some(column) = row.cells.iter().position(is_heading) else {
        return Vec::new();
    };
    let is_drawn = !matches!(border, "," | "\t");
    if is_drawn && let Some(secret) = find_in_row(text, name, &row, column) {
        return vec![secret];
    }
    let is_header = row.is_first(text, border)
        && if is_drawn {
            row.next(text, border)
                .is_some_and(|next| next.is_rule(text))
        } else {
            name.class == SecretClass::Password && row.has_only_names(text)
        };
    if !is_header {
        return Vec::new();
    }
    let width = row.cells.len();
    std::iter::successors(row.next(text, border), |row| row.next(text, border))
        .filter(|row| !row.is_rule(text))
        .take_while(|row| row.cells.len() == width)
        .filter_map(|row| find_in_cell(text, name, &row.cells[column]))
        .collect()
}

/// Returns the border that follows the name or, in a last column, the one that precedes it.
fn border_near(text: &[u8], name: &SecretName) -> Option<&'static str> {
    let is_padding = |b| is_quote(b) || b" *:\r".contains(&b);
    let mut end = name.range.end;
    // A heading may have a remark, as in "Password (staging)".
    if text[end..].starts_with(b" (") {
        end = text
            .len()
            .min(run_end(text, end, MAX_HEADING_LEN, |b| b != b')') + 1);
    }
    let after = &text[run_end(text, end, MAX_ROW_LEN, is_padding)..];
    let before = &text[..run_start(text, name.range.start, MAX_ROW_LEN, is_padding)];
    CELL_BORDERS.into_iter().find(|border| {
        after.starts_with(border.as_bytes())
            || (after.starts_with(b"\n") && before.ends_with(border.as_bytes()))
    })
}

/// Finds a secret in the cells after the heading in `column`.
fn find_in_row(text: &[u8], name: &SecretName, row: &Row, column: usize) -> Option<SecretMatch> {
    // Without a border at its end, a longer line may be a pipeline or a union of types.
    let is_closed = row.cells.last().is_some_and(Range::is_empty)
        || (row.cells.len() == 2 && row.cells[0] == name.range);
    let cells = row.cells[column + 1..].iter();
    cells
        .filter(|_| is_closed)
        .find_map(|cell| find_in_cell(text, name, cell))
}

/// Finds a secret that is all of a cell, apart from quotes, emphasis and a remark in brackets.
fn find_in_cell(text: &[u8], name: &SecretName, cell: &Range<usize>) -> Option<SecretMatch> {
    let value = value_at(&text[..cell.end], cell.start)?;
    let rest = &text[run_end(&text[..cell.end], value.end, 2, |b| {
        is_quote(b) || b == b'*'
    })..cell.end];
    let syntax = if name.class == SecretClass::Password {
        syntax_in_prose(text, &value)
    } else {
        ValueSyntax::Prose
    };
    let is_whole_cell = rest.is_empty() || rest.starts_with(b" (") || value.len() == LOOKAHEAD;
    is_whole_cell.then(|| name.find_in(text, value, syntax))?
}

impl Row {
    /// Splits the line that contains `position`. Returns `None` if it is too long for a row.
    fn around(text: &[u8], position: usize, border: &str) -> Option<Self> {
        let window_start = position.saturating_sub(MAX_ROW_LEN);
        let window_end = text.len().min(position + MAX_ROW_LEN);
        let start = memrchr(b'\n', &text[window_start..position])
            .map_or(window_start, |newline| window_start + newline + 1);
        let end = memchr(b'\n', &text[position..window_end]).map_or(window_end, |n| position + n);
        if end - start >= MAX_ROW_LEN {
            return None;
        }
        let borders = memmem::find_iter(&text[start..end], border).map(|offset| start + offset);
        let mut cell_start = start;
        let mut cells = Vec::new();
        for cell_end in borders.chain([end]) {
            let content_start = run_end(text, cell_start, cell_end - cell_start, |b| b <= b' ');
            let content_end = run_start(text, cell_end, cell_end - content_start, |b| b <= b' ');
            cells.push(content_start..content_end);
            cell_start = cell_end + border.len();
        }
        Some(Self {
            line: start..end,
            cells,
        })
    }

    fn next(&self, text: &[u8], border: &str) -> Option<Self> {
        let start = self.line.end + 1;
        (start < text.len()).then(|| Self::around(text, start, border))?
    }

    /// Returns whether no row of the same table comes before this one.
    fn is_first(&self, text: &[u8], border: &str) -> bool {
        let previous = |row: &Self| Self::around(text, row.line.start.checked_sub(1)?, border);
        std::iter::successors(previous(self), previous)
            .take(2)
            .find(|row| !row.is_rule(text))
            .is_none_or(|row| row.cells.len() != self.cells.len())
    }

    /// Returns whether the line is drawn between rows, as `|---|---|` is.
    fn is_rule(&self, text: &[u8]) -> bool {
        let line = &text[self.line.clone()];
        let has_stroke = ["--", ":-", "|-|", "| - | - |", "──", "══"]
            .iter()
            .any(|stroke| memmem::find(line, stroke.as_bytes()).is_some());
        has_stroke && !String::from_utf8_lossy(line).contains(char::is_alphabetic)
    }

    /// Returns whether the line could be the header of comma-separated values, and is not a list in
    /// code or prose.
    fn has_only_names(&self, text: &[u8]) -> bool {
        let line = text[self.line.clone()].trim_ascii_end();
        memmem::find(line, b", ").is_none()
            && !line.ends_with(b",")
            && !line.starts_with(b"\t")
            && !line.iter().any(|b| b"()[]{}=:;".contains(b))
    }
}
