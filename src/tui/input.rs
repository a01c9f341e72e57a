//! The query line, with a shell's editing keys.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::util::text::{escape_controls, truncate_bytes};

/// The search reads no more than this.
const MAX_QUERY_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct QueryInput {
    text: String,
    cursor: usize,
}

impl QueryInput {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn split_at_cursor(&self) -> (&str, &str) {
        self.text.split_at(self.cursor)
    }

    pub fn insert(&mut self, text: &str) {
        let text = escape_controls(&text.replace(['\r', '\n', '\t'], " ")).into_owned();
        let text = truncate_bytes(&text, MAX_QUERY_BYTES - self.text.len());
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    /// Returns whether the text has changed.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        let (before, after) = self.split_at_cursor();
        let size = |grapheme: Option<&str>| grapheme.map_or(0, str::len);
        let left = self.cursor - size(before.graphemes(true).next_back());
        let right = self.cursor + size(after.graphemes(true).next());
        let word_left = before.trim_end().trim_end_matches(|c| c != ' ').len();
        let end = self.text.len();
        let word_right = end - after.trim_start().trim_start_matches(|c| c != ' ').len();

        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        match (key.code, control, alt) {
            // Both at once is AltGr, on Windows.
            (KeyCode::Char(c), ..) if control == alt => self.insert(&c.to_string()),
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

    fn delete_to(&mut self, other: usize) {
        let range = self.cursor.min(other)..self.cursor.max(other);
        self.cursor = range.start;
        self.text.replace_range(range, "");
    }
}
