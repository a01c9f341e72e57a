//! Knows the common words of English, so that one of them is never taken for a typo.

/// About 40,000 words of four or more letters, from SCOWL. See `english_words.LICENSE`.
const WORDS: &[u8] = include_bytes!("english_words.txt");

/// Returns whether a word in lower case is in the list.
pub fn is_english_word(word: &str) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_whitespace);
    memchr::memmem::find_iter(WORDS, word)
        .any(|start| is_edge(WORDS[..start].last()) && is_edge(WORDS.get(start + word.len())))
}
