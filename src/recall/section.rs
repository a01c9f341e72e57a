//! Fits one section of a digest, a text or a list, into the room that it is given.

use crate::util::text::{cut_at_sentence, escape_controls};

/// This much room is set aside for the line that counts the entries that were left out.
const OMISSION_BYTES: usize = 24;
/// A section is left out if its text would have less room than this.
const MIN_BODY_BYTES: usize = 60;

/// One section of a digest.
pub struct Section {
    heading: &'static str,
    body: Body,
    max_bytes: usize,
    /// An essential section does not shrink to make room for the others.
    pub is_essential: bool,
}

pub enum Body {
    Text(String),
    /// The entries are in the order in which they deserve room.
    List(Vec<Entry>),
}

pub struct Entry {
    /// The entries that fit are shown in the order of this number.
    pub position: usize,
    pub text: String,
}

impl Section {
    pub fn text(heading: &'static str, text: String, max_bytes: usize) -> Self {
        Self::new(heading, Body::Text(text), max_bytes)
    }

    /// Makes a list that keeps its first entries if not all fit.
    pub fn list(
        heading: &'static str,
        texts: impl Iterator<Item = String>,
        max_bytes: usize,
    ) -> Self {
        let entries = texts
            .enumerate()
            .map(|(position, text)| Entry { position, text });
        Self::new(heading, Body::List(entries.collect()), max_bytes)
    }

    pub fn new(heading: &'static str, body: Body, max_bytes: usize) -> Self {
        Self {
            heading,
            body,
            max_bytes,
            is_essential: false,
        }
    }

    pub fn essential(mut self) -> Self {
        self.is_essential = true;
        self
    }

    /// Returns the section with its heading in at most `room` bytes, or nothing if it is empty.
    pub fn render(&self, room: usize) -> String {
        let heading = format!("\n## {}\n", self.heading);
        let room = room.saturating_sub(heading.len()).min(self.max_bytes);
        let body = match &self.body {
            _ if room < MIN_BODY_BYTES => String::new(),
            // Escaping makes text longer, so it comes before the cut.
            Body::Text(text) => cut_markdown(&escape_controls(text), room),
            Body::List(entries) => render_list(entries, room),
        };
        if body.is_empty() {
            body
        } else {
            heading + &body
        }
    }
}

fn render_list(entries: &[Entry], room: usize) -> String {
    let mut used_bytes = OMISSION_BYTES;
    let mut shown = Vec::from_iter(entries.iter().take_while(|entry| {
        used_bytes += escape_controls(&entry.text).len() + "- \n".len();
        used_bytes <= room
    }));
    shown.sort_by_key(|entry| entry.position);
    let mut lines = Vec::from_iter(
        shown
            .iter()
            .map(|entry| format!("- {}", escape_controls(&entry.text))),
    );
    if !shown.is_empty() && shown.len() < entries.len() {
        lines.push(format!("({} more not shown)", entries.len() - shown.len()));
    }
    lines.join("\n")
}

/// Shortens Markdown at a sentence's end, and leaves no code block open.
fn cut_markdown(text: &str, max_bytes: usize) -> String {
    let cut = cut_at_sentence(text, max_bytes);
    match cut.rfind("```") {
        Some(fence) if cut.matches("```").count() % 2 == 1 && fence > 0 => {
            cut[..fence].trim_end().to_owned()
        }
        _ => cut.into_owned(),
    }
}

/// Shortens quoted Markdown, and makes its headings bold so that they do not pass for the digest's.
pub fn quote_markdown(text: &str, max_bytes: usize) -> String {
    let mut is_in_code_block = false;
    let cut = cut_markdown(text, max_bytes);
    let lines = cut
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| {
            is_in_code_block ^= line.trim_start().starts_with("```");
            match line.trim_start_matches('#').strip_prefix(' ') {
                Some(title) if line.starts_with('#') && !is_in_code_block => {
                    format!("**{}**", title.replace("**", "").trim())
                }
                _ => line.to_owned(),
            }
        });
    Vec::from_iter(lines).join("\n")
}
