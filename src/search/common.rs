//! What is known about English words before any history is seen.

use std::collections::HashSet;
use std::sync::LazyLock;

/// Words that hold a sentence together and say nothing about its subject.
const FUNCTION_WORDS: &str = "a about after again all also am an and any are as at be been before \
    being both but by can could d did didn do does doesn doing don during each for from had has \
    have having he her here hers him his how i if in into is isn it its just ll m many may me might \
    more most much my of on or our ours re s shall she should so some such t than that the their \
    them then there these they this those to too us ve very was wasn we were weren what when where \
    whether which while who whom whose why will with would you your";

pub fn is_function_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| FUNCTION_WORDS.split(' ').collect());
    WORDS.contains(word.to_ascii_lowercase().as_str())
}
