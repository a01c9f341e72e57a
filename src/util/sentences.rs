//! Finds where the sentences of a prompt or a reply end.
//!
//! Unicode's sentence rules do not suit such text. They split `x?.y` and "e.g. Redis", and they
//! miss a sentence that starts with a lowercase letter.

/// A full stop after one of these does not end a sentence.
const ABBREVIATIONS: &[&str] = &[
    "e.g", "i.e", "eg", "ie", "vs", "cf", "approx", "incl", "resp", "mr", "mrs", "dr", "a.k.a",
];

/// These may stand between a sentence's punctuation and the space after it.
const CLOSING_MARKS: &[char] = &[
    '"', '\'', ')', ']', '*', '_', '”', '’', '»', '」', '』', '）',
];

/// Returns the offset just after each sentence of `text`, in order. A list item and a whole code
/// block count as sentences. A heading, or a line that ends with a colon, belongs to what follows.
pub fn sentence_ends(text: &str) -> Vec<usize> {
    let mut ends = Vec::new();
    let mut line_start = 0;
    let mut is_in_code_block = false;
    for full_line in text.split_inclusive('\n') {
        let line = full_line.trim_end();
        let next_start = line_start + full_line.len();
        let is_fence = line.trim_start().starts_with("```") && line.matches("```").count() == 1;
        is_in_code_block ^= is_fence;
        if !is_in_code_block {
            if !line.starts_with('#') {
                let inner_ends = ends_within_line(line).into_iter();
                ends.extend(inner_ends.map(|end| line_start + end));
            }
            if is_complete_line(line, &text[next_start..]) {
                ends.push(line_start + line.len());
            }
        }
        line_start = next_start;
    }
    ends.dedup();
    ends
}

/// Returns whether a line break ends a sentence that has no punctuation of its own.
fn is_complete_line(line: &str, following_text: &str) -> bool {
    let words = line.trim_end_matches(CLOSING_MARKS).trim_start();
    let is_title = words.starts_with('#') || words.starts_with("**") && line.ends_with("**");
    let is_wrapped = following_text.starts_with(char::is_lowercase);
    let has_content = words.contains(char::is_alphanumeric) || words == "```";
    has_content && !is_title && !is_wrapped && !words.ends_with([':', '：', ','])
}

fn ends_within_line(line: &str) -> Vec<usize> {
    let mut ends = Vec::new();
    let last_backtick = line.rfind('`');
    let mut is_in_code = false;
    let mut word_start = 0;
    for (offset, character) in line.char_indices() {
        let next = offset + character.len_utf8();
        match character {
            // A backtick that nothing closes is ordinary text.
            '`' => is_in_code = !is_in_code && Some(offset) != last_backtick,
            _ if character.is_whitespace() => word_start = next,
            '.' | '!' | '?' | '。' | '！' | '？' | '।' if !is_in_code => {
                let rest = line[next..].trim_start_matches(CLOSING_MARKS);
                let is_end = if character.is_ascii() {
                    // In a list that was put on one line, each number follows a colon or a sentence.
                    let before = line[..word_start].trim_end();
                    let starts_sentence =
                        before.is_empty() || before.ends_with([':', '.', '!', '?']);
                    rest.chars().next().is_none_or(char::is_whitespace)
                        && can_end_sentence(&line[word_start..offset], character, starts_sentence)
                } else {
                    !rest.starts_with(['。', '！', '？'])
                };
                if is_end {
                    ends.push(line.len() - rest.len());
                }
            }
            _ => {}
        }
    }
    ends
}

/// Returns whether `mark` ends a sentence when it comes between `word` and a space.
fn can_end_sentence(word: &str, mark: char, starts_sentence: bool) -> bool {
    if mark != '.' {
        return !word.is_empty();
    }
    let word = word.trim_start_matches(['(', '*', '"']);
    // A lone or repeated dot is a path, as in `git add .` or `go test ./...`, or else a pause.
    let is_path_or_pause = word.is_empty() || word.ends_with(['.', '/']);
    let is_list_number = starts_sentence && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_abbreviation = ABBREVIATIONS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(word));
    !is_path_or_pause && !is_list_number && !is_abbreviation
}
