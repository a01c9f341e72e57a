//! Extracts the searchable text of a message, and splits it into passages.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::origin::TextOrigin;
use super::terminal_escapes::strip_escapes;
use crate::model::{Message, Role, ToolClass};
use crate::util::text::{strip_recall_blocks, truncate_bytes};

// These limit the text indexed per message, so that one pasted log does not match every query.
const MAX_CONVERSATION_BYTES: usize = 32 << 10;
const MAX_CALL_BYTES: usize = 4 << 10;
const MAX_OUTPUT_BYTES: usize = 3 << 10;
const MAX_FILE_READ_BYTES: usize = 512;
const MAX_REPORT_BYTES: usize = 8 << 10;

/// Beyond those limits, this much of the end of a reply or a result is kept, for its conclusion.
const CONCLUSION_BYTES: usize = 1536;
/// The error lines that are kept from the middle of such a text add up to about this much.
const MAX_RESULT_ERROR_BYTES: usize = 512;

/// An error line from the middle of a long log is cut to this length.
const MAX_ERROR_LINE_BYTES: usize = 320;
/// Long conversation text is split into passages of about this size, at the end of a line.
const PASSAGE_BYTES: usize = 1 << 10;

/// Returns all the text of a message that a search may match. For a tool call, that includes its
/// file changes or its arguments. Text that deja recalled into the session is left out, and so
/// are the terminal escape sequences in a tool's output.
pub fn full_text(message: &Message) -> Cow<'_, str> {
    let text = text_with_arguments(message);
    match message.role == Role::ToolOutput && text.contains('\x1b') {
        true => strip_escapes(&text).into(),
        false => text,
    }
}

fn text_with_arguments(message: &Message) -> Cow<'_, str> {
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
        (TextOrigin::OtherOutput, _) if is_subagent_report(message) => MAX_REPORT_BYTES,
        (TextOrigin::CommandOutput | TextOrigin::OtherOutput, _) => MAX_OUTPUT_BYTES,
        _ => MAX_CALL_BYTES,
    };
    let text = full_text(message);
    if text.len() <= limit {
        return text;
    }
    let excerpt = match origin {
        // A prompt this long is usually a pasted log.
        TextOrigin::CommandOutput | TextOrigin::User => Excerpt {
            head_bytes: limit / 2,
            error_bytes: MAX_OUTPUT_BYTES,
            tail_bytes: limit / 2,
        },
        TextOrigin::Assistant | TextOrigin::Summary | TextOrigin::OtherOutput
            if message.class != Some(ToolClass::Read) =>
        {
            Excerpt {
                head_bytes: limit,
                error_bytes: MAX_RESULT_ERROR_BYTES,
                tail_bytes: CONCLUSION_BYTES,
            }
        }
        _ => return truncate_bytes(&text, limit).to_owned().into(),
    };
    excerpt.of(text)
}

/// Returns whether an output comes from a tool that runs a subagent, judging by the tool's name.
fn is_subagent_report(output: &Message) -> bool {
    let tool = output.tool.as_deref().unwrap_or_default();
    tool.eq_ignore_ascii_case("task") || tool.to_ascii_lowercase().ends_with("agent")
}

/// How much to keep of a long text: its start, its end, and the error lines between them.
struct Excerpt {
    head_bytes: usize,
    error_bytes: usize,
    tail_bytes: usize,
}

impl Excerpt {
    fn of<'t>(&self, text: Cow<'t, str>) -> Cow<'t, str> {
        if text.len() <= self.head_bytes + self.tail_bytes {
            return text;
        }
        let head = truncate_bytes(&text, self.head_bytes);
        let tail_start = text.ceil_char_boundary(text.len() - self.tail_bytes);
        let errors = lines_with_error_words(&text[head.len()..tail_start], self.error_bytes);
        [head, &errors, &text[tail_start..]].join("\n").into()
    }
}

/// Returns the lines that mention an error or a warning, up to about `max_bytes`.
fn lines_with_error_words(log: &str, max_bytes: usize) -> String {
    static ERROR_WORD: LazyLock<Regex> = LazyLock::new(|| {
        let words = "rror|ERROR|FAIL|[Ff]ailed|[Ff]atal|FATAL|panic|Exception|[Ww]arning";
        Regex::new(words).expect("valid")
    });
    let mut kept = String::new();
    let mut cursor = 0;
    while kept.len() < max_bytes
        && let Some(word) = ERROR_WORD.find_at(log, cursor)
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
