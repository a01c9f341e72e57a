//! Which text of a message is searchable, and the passages into which it is cut.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::config::IndexSettings;
use crate::model::{Message, Role, ToolClass};
use crate::util::text::{strip_recall_blocks, truncate_bytes};

/// Limits on the text indexed per message, so that one pasted log does not match every query.
const MAX_SPEECH: usize = 32 << 10;
const MAX_CALL: usize = 4 << 10;
const MAX_OUTPUT: usize = 3 << 10;
const MAX_FILE_READ: usize = 512;
/// Long speech is cut into passages of about this size, at the end of a line.
const PASSAGE: usize = 1 << 10;

/// Where a passage's text came from. It decides the passage's weight, and `--role` selects by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextOrigin {
    Title,
    User,
    Assistant,
    Summary,
    Command,
    Edit,
    FileRead,
    OtherCall,
    CommandOutput,
    OtherOutput,
}

impl TextOrigin {
    pub const ALL: [Self; 10] = [
        Self::Title,
        Self::User,
        Self::Assistant,
        Self::Summary,
        Self::Command,
        Self::Edit,
        Self::FileRead,
        Self::OtherCall,
        Self::CommandOutput,
        Self::OtherOutput,
    ];

    pub fn of(message: &Message) -> Self {
        match (message.role, message.class) {
            (Role::User, _) => Self::User,
            (Role::Assistant, _) => Self::Assistant,
            (Role::Summary, _) => Self::Summary,
            (Role::ToolCall, Some(ToolClass::Command)) => Self::Command,
            (Role::ToolCall, Some(ToolClass::Edit | ToolClass::Write)) => Self::Edit,
            (Role::ToolCall, Some(ToolClass::Read)) => Self::FileRead,
            (Role::ToolCall, _) => Self::OtherCall,
            (Role::ToolOutput, Some(ToolClass::Command)) => Self::CommandOutput,
            (Role::ToolOutput, _) if message.is_error => Self::CommandOutput,
            (Role::ToolOutput, _) => Self::OtherOutput,
        }
    }

    pub fn is_conversation(self) -> bool {
        matches!(
            self,
            Self::Title | Self::User | Self::Assistant | Self::Summary
        )
    }

    pub(super) fn is_indexed(self, settings: IndexSettings) -> bool {
        match self {
            Self::Command => settings.commands,
            Self::Edit => settings.edits,
            Self::FileRead => settings.paths,
            Self::CommandOutput | Self::OtherOutput => settings.tool_output,
            _ => true,
        }
    }
}

/// All of a message that a search may match: for a call, its arguments too.
pub fn full_text(message: &Message) -> Cow<'_, str> {
    let mut pieces = vec![message.text.as_str()];
    if !message.changes.is_empty() {
        pieces.extend(message.changes.iter().map(|change| change.new.as_str()));
        pieces.extend(
            message
                .changes
                .iter()
                .filter_map(|change| change.old.as_deref()),
        );
    } else if let Some(args) = &message.args {
        strings(args, &mut |text| {
            pieces.extend((text != message.text).then_some(text))
        });
    }
    match pieces[..] {
        [text] => strip_recall_blocks(text),
        _ => strip_recall_blocks(&pieces.join("\n")).into_owned().into(),
    }
}

fn strings<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, visit)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, visit)),
        _ => {}
    }
}

/// Recognises an agent's questions to deja and their answers, or recall would feed on itself.
#[derive(Default)]
pub struct DejaCallDetector {
    calls: HashSet<String>,
}

impl DejaCallDetector {
    pub fn is_deja_activity(&mut self, message: &Message) -> bool {
        let names_deja = |name: &str| name.split(['_', '-', '.', ':']).any(|word| word == "deja");
        let runs_deja = |command: &str| {
            let program = command.split_whitespace().next().unwrap_or_default();
            program.rsplit('/').next() == Some("deja")
        };
        if TextOrigin::of(message) == TextOrigin::Command
            && message.text.split(['&', ';', '\n']).any(runs_deja)
        {
            self.calls.extend(message.call_id.clone());
        }
        message.tool.as_deref().is_some_and(names_deja)
            || message
                .call_id
                .as_ref()
                .is_some_and(|id| self.calls.contains(id))
    }
}

/// The text of a message that is indexed.
pub fn indexed_text(message: &Message) -> Cow<'_, str> {
    let limit = match (TextOrigin::of(message), message.class) {
        (origin, _) if origin.is_conversation() => MAX_SPEECH,
        (TextOrigin::OtherOutput, Some(ToolClass::Read)) => MAX_FILE_READ,
        // It only confirms the change, which is indexed with the call.
        (TextOrigin::OtherOutput, Some(ToolClass::Edit | ToolClass::Write)) => return "".into(),
        (TextOrigin::CommandOutput | TextOrigin::OtherOutput, _) => MAX_OUTPUT,
        _ => MAX_CALL,
    };
    let text = full_text(message);
    if text.len() <= limit {
        return text;
    }
    if !matches!(
        TextOrigin::of(message),
        TextOrigin::CommandOutput | TextOrigin::User
    ) {
        return truncate_bytes(&text, limit).to_owned().into();
    }
    // What matters in a long log is how it starts, how it ends, and its complaints.
    let head = truncate_bytes(&text, limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    let complaints = complaints(&text[head.len()..tail]);
    [head, &complaints, &text[tail..]].join("\n").into()
}

fn complaints(log: &str) -> String {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        let words = "rror|ERROR|FAIL|[Ff]ailed|[Ff]atal|FATAL|panic|Exception|[Ww]arning";
        Regex::new(words).expect("valid")
    });
    let (mut kept, mut from) = (String::new(), 0);
    while let Some(found) = COMPLAINT
        .find_at(log, from)
        .filter(|_| kept.len() < MAX_OUTPUT)
    {
        let start = log[from..found.start()]
            .rfind('\n')
            .map_or(from, |at| from + at + 1);
        from = log[found.end()..]
            .find('\n')
            .map_or(log.len(), |at| found.end() + at);
        let start = log.ceil_char_boundary(start.max(found.start().saturating_sub(160)));
        kept.extend([truncate_bytes(&log[start..from], 320), "\n"]);
    }
    kept
}

pub fn passages(mut text: &str, origin: TextOrigin) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut end = text.len();
        if origin.is_conversation() && end > PASSAGE * 3 / 2 {
            // Phrases do not span passages, and seldom span lines.
            let from = text.ceil_char_boundary(PASSAGE);
            end = text[from..].find('\n').map_or(end, |at| from + at + 1);
        }
        let passage;
        (passage, text) = text.split_at(end);
        (!passage.is_empty()).then_some(passage)
    })
}
