//! The block of guidance that deja-vu put in instruction files. The skill replaces it.

use std::path::Path;

use super::text;

const START: &str = "<!-- deja guidance:start -->";
const END: &str = "<!-- deja guidance:end -->";

/// Looks at bytes, so that a file without the block may be in any encoding.
pub fn is_in(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, START.as_bytes()).is_some())
}

pub fn remove(text: &str) -> String {
    let mut text = text.to_owned();
    while let Some((first, last)) = find(&text) {
        text::remove_block(&mut text, first, last);
    }
    text
}

/// The first pair of markers on lines of their own. What follows an unclosed one is the user's.
fn find(text: &str) -> Option<(usize, usize)> {
    let mut start = None;
    for (at, line) in text::lines(text) {
        match (line.trim(), start) {
            (START, _) => start = Some(at),
            (END, Some(start)) => return Some((start, at)),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closed_block_goes() {
        let mine = format!("{START}\nMine, and {END} in passing.\n");
        assert_eq!(remove(&mine), mine);
        assert_eq!(remove(&format!("{mine}\n{START}\nOld.\n{END}\n")), mine);
    }
}
