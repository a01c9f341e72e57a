//! Makes a larger corpus from copies of one. Each copy has other ids and times, so that no archive
//! can deduplicate it.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use regex::bytes::Regex;
use tempfile::TempDir;

use super::corpus::Corpus;

/// How many characters of each id differ between copies.
const CHANGED_CHARACTERS: usize = 6;

/// Matches the start of a time, of a UUID, of a subagent's id, or of an id that the API assigned.
static ID_OR_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d",
        r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}",
        r#"(?:agent-|"agentId": ?")a[0-9a-f]{6}"#,
        r#""(?:msg|toolu|req)_\w{16}"#,
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the pattern is valid")
});

/// Writes `copies` copies of the corpus into a temporary folder. The first is unchanged.
pub fn multiply_corpus(corpus: &Corpus, copies: u32) -> Result<Corpus> {
    eprintln!("Making {copies} copies of the corpus");
    let projects = TempDir::new()?;
    for copy in 0..copies {
        for path in &corpus.files {
            let name = path.strip_prefix(&corpus.projects)?;
            let name = rewrite_ids_and_times(name.as_os_str().as_encoded_bytes(), copy);
            let target = projects.path().join(str::from_utf8(&name)?);
            write_copy(path, &target, copy)
                .with_context(|| format!("cannot copy {} under a new id", path.display()))?;
        }
    }
    Corpus::from_temp_dir(projects)
}

fn write_copy(source: &Path, target: &Path, copy: u32) -> Result<()> {
    fs::create_dir_all(target.parent().context("it has no folder")?)?;
    let mut source = BufReader::new(File::open(source)?);
    let mut target = BufWriter::new(File::create_new(target)?);
    let mut line = Vec::new();
    while source.read_until(b'\n', &mut line)? > 0 {
        target.write_all(&rewrite_ids_and_times(&line, copy))?;
        line.clear();
    }
    Ok(target.flush()?)
}

/// Rewrites text for the copy with the given number. The length stays the same, and equal ids get
/// equal replacements, so records still refer to each other.
fn rewrite_ids_and_times(text: &[u8], copy: u32) -> Cow<'_, [u8]> {
    let mut rewritten = Cow::Borrowed(text);
    if copy == 0 {
        return rewritten;
    }
    for found in ID_OR_TIME.find_iter(text) {
        let part = &mut rewritten.to_mut()[found.range()];
        match days_earlier(part, copy) {
            Some(time) => part.copy_from_slice(time.as_bytes()),
            None => {
                // A UUID changes at its start, which is the part that short ids show. Other ids
                // must keep their prefix, so they change at the end.
                let is_uuid = part.get(8) == Some(&b'-');
                let start = if is_uuid {
                    0
                } else {
                    part.len() - CHANGED_CHARACTERS
                };
                part[start..start + CHANGED_CHARACTERS]
                    .iter_mut()
                    .for_each(|character| rotate_character(character, copy));
            }
        }
    }
    rewritten
}

/// Moves a time back by some days. Returns `None` if the bytes are not a time that can be moved.
fn days_earlier(time: &[u8], days: u32) -> Option<String> {
    let time: DateTime = str::from_utf8(time).ok()?.parse().ok()?;
    let shifted = time
        .checked_sub(SignedDuration::from_hours(24 * i64::from(days)))
        .ok()?;
    (shifted.year() >= 0).then(|| shifted.to_string())
}

/// Advances a character within its alphabet, so that a hexadecimal digit stays one.
fn rotate_character(character: &mut u8, by: u32) {
    const ALPHABETS: [&[u8]; 3] = [
        b"0123456789abcdef",
        b"ghijklmnopqrstuvwxyz",
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    ];
    for alphabet in ALPHABETS {
        if let Some(at) = alphabet.iter().position(|letter| letter == character) {
            *character = alphabet[(at + by as usize) % alphabet.len()];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_other_ids_and_times_and_the_same_words() {
        let original = br#"0123abcf-1111-4222-8333-444455556666/agent-a012345 "toolu_01ABCDEFGHIJKLMz" 2024-03-01T10:00:00.500Z faded"#;
        let expected = r#"1234bccf-1111-4222-8333-444455556666/agent-a123456 "toolu_01ABCDEFGHJKLMNg" 2024-02-29T10:00:00.500Z faded"#;
        assert_eq!(
            str::from_utf8(&rewrite_ids_and_times(original, 1)),
            Ok(expected)
        );
        assert_eq!(*rewrite_ids_and_times(original, 0), *original);
    }
}
