//! Puts text into Markdown so that it cannot change the structure of the document.

pub fn inline_code(text: &str) -> String {
    let delimiter = backtick_delimiter(text, 1);
    let padding = if text.contains('`') { " " } else { "" };
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}

pub fn code_block(language: &str, text: &str) -> String {
    let fence = backtick_delimiter(text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Returns more backticks than `text` has in a row, so that it cannot end its own code span.
fn backtick_delimiter(text: &str, min_length: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}

/// Escapes what would start a block, an HTML tag or a link in one line of text. Inline code is
/// kept, and so is other punctuation, because the result is also read as plain text.
pub fn escape_line(line: &str) -> String {
    let mut escaped = String::new();
    if line.starts_with(['#', '>', '-', '+', '*', '~']) {
        escaped.push('\\');
    }
    // Only single backticks in pairs are sure to be read as inline code.
    let may_have_code = !line.contains("``");
    let last_backtick = line.rfind('`');
    let mut is_in_code = false;
    for (offset, character) in line.char_indices() {
        let rest = &line[offset + character.len_utf8()..];
        let is_delimiter =
            character == '`' && may_have_code && (is_in_code || Some(offset) != last_backtick);
        is_in_code ^= is_delimiter;
        let is_markup = match character {
            '`' => !is_delimiter,
            '<' => rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)),
            ']' => rest.starts_with('('),
            '\\' => rest.starts_with(|c: char| c.is_ascii_punctuation()),
            _ => false,
        };
        if is_markup && !is_in_code {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
