//! Lines and line endings of text that is edited in place.

pub const BOM: &str = "\u{feff}";

/// The line ending that `text` starts with.
pub fn line_ending(text: &str) -> &'static str {
    match text.find('\n') {
        Some(at) if text[..at].ends_with('\r') => "\r\n",
        _ => "\n",
    }
}

/// Counted from 1.
pub fn line_number(text: &str, at: usize) -> usize {
    text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1
}

/// Each line without its ending, and where it starts.
pub fn lines_with_offsets(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let start = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
    text.lines().map(move |line| (start(line), line))
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |found| found + 1)
}

/// Just past the line ending.
pub fn line_end(text: &str, at: usize) -> usize {
    text[at..]
        .find('\n')
        .map_or(text.len(), |found| at + found + 1)
}

/// The spaces and tabs that open the line holding `at`.
pub fn indent_at(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Adds lines after a blank one. A text with no final line ending keeps that trait.
pub fn append_block(text: &mut String, block: &str) {
    let newline = line_ending(text);
    let block = block.replace('\n', newline);
    *text += &if text.is_empty() {
        format!("{block}{newline}")
    } else if text.ends_with('\n') {
        format!("{newline}{block}{newline}")
    } else {
        format!("{newline}{newline}{block}")
    };
}

/// Undoes `append_block`: removes the lines from `first` to `last` and a blank one above.
pub fn remove_block(text: &mut String, first: usize, last: usize) {
    let mut start = line_start(text, first);
    let end = line_end(text, last);
    if start > 0 {
        let above = line_start(text, start - 1);
        if text[above..start].trim().is_empty() {
            start = above;
        }
    }
    if !text[..end].ends_with('\n') {
        let kept = &text[..start];
        let kept = kept.strip_suffix('\n').unwrap_or(kept);
        start = kept.strip_suffix('\r').unwrap_or(kept).len();
    }
    text.replace_range(start..end, "");
}
