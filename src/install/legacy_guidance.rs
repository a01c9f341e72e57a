//! Removes the block of guidance that deja-vu, deja's predecessor, put in instruction files such
//! as `AGENTS.md`. The skill replaces it.

use std::path::Path;

use super::text;

const START_MARKER: &str = "<!-- deja guidance:start -->";
const END_MARKER: &str = "<!-- deja guidance:end -->";

/// Returns whether the file has the start marker. It searches bytes, so that a file without the
/// block may be in any encoding.
pub fn file_has_block(path: &Path) -> bool {
    std::fs::read(path)
        .is_ok_and(|bytes| memchr::memmem::find(&bytes, START_MARKER.as_bytes()).is_some())
}

/// Returns the text without its guidance blocks.
pub fn remove_blocks(text: &str) -> String {
    let mut text = text.to_owned();
    while let Some((first, last)) = find_block(&text) {
        text::remove_block(&mut text, first, last);
    }
    text
}

/// Returns the offsets of the first start and end markers that are on lines of their own. The text
/// after a start marker that is never closed is the user's.
fn find_block(text: &str) -> Option<(usize, usize)> {
    let mut start = None;
    for (at, line) in text::lines_with_offsets(text) {
        match (line.trim(), start) {
            (START_MARKER, _) => start = Some(at),
            (END_MARKER, Some(start)) => return Some((start, at)),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closed_block_is_removed() {
        let mine = format!("{START_MARKER}\nMine, and {END_MARKER} in passing.\n");
        assert_eq!(remove_blocks(&mine), mine);
        assert_eq!(
            remove_blocks(&format!("{mine}\n{START_MARKER}\nOld.\n{END_MARKER}\n")),
            mine
        );
    }
}
