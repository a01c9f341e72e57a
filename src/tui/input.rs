//! The line in which the user types the query, with the usual readline editing keys.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::util::text::{escape_controls, truncate_bytes};

/// The search reads no more of a query than this, so further input is dropped.
const MAX_QUERY_BYTES: usize = 16 << 10;

/// A single-line text field.
#[derive(Default)]
pub struct QueryInput {
    text: String,
    /// The cursor's byte offset in `text`.
    cursor: usize,
}

impl QueryInput {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn split_at_cursor(&self) -> (&str, &str) {
        self.text.split_at(self.cursor)
    }

    /// Inserts text at the cursor. Line breaks and tabs become spaces.
    pub fn insert(&mut self, text: &str) {
        let text = escape_controls(&text.replace(['\r', '\n', '\t'], " ")).into_owned();
        let text = truncate_bytes(&text, MAX_QUERY_BYTES - self.text.len());
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    /// Applies an editing key, and returns whether the text changed.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        let (before, after) = self.split_at_cursor();
        let byte_length = |grapheme: Option<&str>| grapheme.map_or(0, str::len);
        let left = self.cursor - byte_length(before.graphemes(true).next_back());
        let right = self.cursor + byte_length(after.graphemes(true).next());
        let word_left = before.trim_end().trim_end_matches(|c| c != ' ').len();
        let end = self.text.len();
        let word_right = end - after.trim_start().trim_start_matches(|c| c != ' ').len();

        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let has_alt = key.modifiers.contains(KeyModifiers::ALT);
        match (key.code, has_control, has_alt) {
            // Windows reports AltGr as Ctrl and Alt together, and that types a character.
            (KeyCode::Char(c), ..) if has_control == has_alt => self.insert(&c.to_string()),
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, _) => self.cursor = left,
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, _) => self.cursor = right,
            (KeyCode::Left | KeyCode::Char('b'), ..) => self.cursor = word_left,
            (KeyCode::Right | KeyCode::Char('f'), ..) => self.cursor = word_right,
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => self.cursor = 0,
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => self.cursor = end,
            (KeyCode::Backspace, false, false) | (KeyCode::Char('h'), true, _) => {
                self.delete_to(left)
            }
            (KeyCode::Backspace, ..) | (KeyCode::Char('w'), true, _) => self.delete_to(word_left),
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, _) => self.delete_to(right),
            (KeyCode::Char('u'), true, _) => self.delete_to(0),
            (KeyCode::Char('k'), true, _) => self.delete_to(end),
            _ => {}
        }
        self.text.len() != end
    }

    /// Deletes the text between the cursor and the byte offset `other`, in either direction.
    fn delete_to(&mut self, other: usize) {
        let range = self.cursor.min(other)..self.cursor.max(other);
        self.cursor = range.start;
        self.text.replace_range(range, "");
    }
}
