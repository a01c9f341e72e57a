//! Extracts the searchable text of a message, and splits it into passages.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::origin::TextOrigin;
use crate::model::{Message, ToolClass};
use crate::util::text::{strip_recall_blocks, truncate_bytes};

// These limit the text indexed per message, so that one pasted log does not match every query.
const MAX_CONVERSATION_BYTES: usize = 32 << 10;
const MAX_CALL_BYTES: usize = 4 << 10;
const MAX_OUTPUT_BYTES: usize = 3 << 10;
const MAX_FILE_READ_BYTES: usize = 512;

/// An error line from the middle of a long log is cut to this length.
const MAX_ERROR_LINE_BYTES: usize = 320;
/// Long conversation text is split into passages of about this size, at the end of a line.
const PASSAGE_BYTES: usize = 1 << 10;

/// Returns all the text of a message that a search may match. For a tool call, that includes its
/// file changes or its arguments. Text that deja recalled into the session is left out.
pub fn full_text(message: &Message) -> Cow<'_, str> {
    let mut texts = vec![message.text.as_str()];
    let changes = &message.changes;
    if !changes.is_empty() {
        texts.extend(changes.iter().map(|change| change.new.as_str()));
        texts.extend(changes.iter().filter_map(|change| change.old.as_deref()));
    } else if let Some(args) = &message.args {
        for_each_string(args, &mut |text| {
            if text != message.text {
                texts.push(text);
            }
        });
    }
    match texts[..] {
        [text] => strip_recall_blocks(text),
        _ => strip_recall_blocks(&texts.join("\n")).into_owned().into(),
    }
}

fn for_each_string<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| for_each_string(item, visit)),
        Value::Object(fields) => fields
            .values()
            .for_each(|field| for_each_string(field, visit)),
        _ => {}
    }
}

/// Returns the text of a message that is indexed: [`full_text`], shortened if it is long.
pub fn indexed_text(message: &Message) -> Cow<'_, str> {
    let origin = TextOrigin::of(message);
    let limit = match (origin, message.class) {
        _ if origin.is_conversation() => MAX_CONVERSATION_BYTES,
        (TextOrigin::OtherOutput, Some(ToolClass::Read)) => MAX_FILE_READ_BYTES,
        // The output of an edit only confirms the change, which is indexed with the call.
        (TextOrigin::OtherOutput, Some(ToolClass::Edit | ToolClass::Write)) => return "".into(),
        (TextOrigin::CommandOutput | TextOrigin::OtherOutput, _) => MAX_OUTPUT_BYTES,
        _ => MAX_CALL_BYTES,
    };
    let text = full_text(message);
    if text.len() <= limit {
        return text;
    }
    match origin {
        // A prompt this long is usually a pasted log.
        TextOrigin::CommandOutput | TextOrigin::User => shorten_log(&text, limit).into(),
        _ => truncate_bytes(&text, limit).to_owned().into(),
    }
}

/// Keeps `limit` bytes from the start and the end of a log, plus the error lines between them.
fn shorten_log(log: &str, limit: usize) -> String {
    let head = truncate_bytes(log, limit / 2);
    let tail_start = log.ceil_char_boundary(log.len() - limit / 2);
    let errors = lines_with_error_words(&log[head.len()..tail_start]);
    [head, &errors, &log[tail_start..]].join("\n")
}

/// Returns the lines that mention an error or a warning, up to about [`MAX_OUTPUT_BYTES`].
fn lines_with_error_words(log: &str) -> String {
    static ERROR_WORD: LazyLock<Regex> = LazyLock::new(|| {
        let words = "rror|ERROR|FAIL|[Ff]ailed|[Ff]atal|FATAL|panic|Exception|[Ww]arning";
        Regex::new(words).expect("valid")
    });
    let mut kept = String::new();
    let mut cursor = 0;
    while let Some(word) = ERROR_WORD.find_at(log, cursor)
        && kept.len() < MAX_OUTPUT_BYTES
    {
        let line_start = log[cursor..word.start()]
            .rfind('\n')
            .map_or(cursor, |newline| cursor + newline + 1);
        let line_end = log[word.end()..]
            .find('\n')
            .map_or(log.len(), |newline| word.end() + newline);
        // Of a long line, keep the stretch around the word.
        let earliest = word.start().saturating_sub(MAX_ERROR_LINE_BYTES / 2);
        let start = log.ceil_char_boundary(line_start.max(earliest));
        kept.extend([
            truncate_bytes(&log[start..line_end], MAX_ERROR_LINE_BYTES),
            "\n",
        ]);
        cursor = line_end;
    }
    kept
}

/// Splits long conversation text into passages. A tool call or output is never split.
pub fn split_into_passages(mut text: &str, origin: TextOrigin) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut end = text.len();
        if origin.is_conversation() && end > PASSAGE_BYTES * 3 / 2 {
            // A phrase cannot match across passages, so split at a newline, which few phrases span.
            let from = text.ceil_char_boundary(PASSAGE_BYTES);
            end = text[from..]
                .find('\n')
                .map_or(end, |newline| from + newline + 1);
        }
        let (passage, rest) = text.split_at(end);
        text = rest;
        (!passage.is_empty()).then_some(passage)
    })
}
