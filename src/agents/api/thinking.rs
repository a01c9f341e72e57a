//! Finds the model's thinking in a record. Readers leave thinking out of the turns, so it is looked
//! up in the native records when someone wants to read it.
//!
//! Agents store thinking in the few shapes that the model providers use, so one search serves them
//! all. What the agent's reader made of a record says whether it belongs to the conversation.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::events::Event;
use crate::model::Role;

/// The keys whose value says what kind of block an object is.
const KIND_KEYS: &[&str] = &[
    "type",
    "kind",
    "role",
    "say",
    "channel",
    "sessionUpdate",
    "operationType",
];
/// The kinds of block that hold a whole thought.
const WHOLE_KINDS: &[&str] = &["thinking", "reasoning", "assistant.reasoning", "analysis"];
/// The kinds of block that hold a piece of a streamed thought.
const FRAGMENT_KINDS: &[&str] = &["think", "agent_thought_chunk"];
/// The kinds of block whose thought only the provider can decrypt.
const ENCRYPTED_KINDS: &[&str] = &[
    "redacted_thinking",
    "redactedThinking",
    "redacted-reasoning",
];
/// The keys that are `true` in a block of text that is a thought.
const THOUGHT_FLAGS: &[&str] = &["thought", "isThought"];
/// The keys under which a message has its thinking.
const THINKING_KEYS: &[&str] = &[
    "thinking",
    "thoughts",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoningText",
];
/// The keys under which a block has its text. The fullest form comes first.
const TEXT_KEYS: &[&str] = &[
    "think",
    "thinking",
    "text",
    "description",
    "value",
    "content",
    "rawContent",
    "raw_content",
    "summary",
    "summary_text",
];
/// The keys of objects that only wrap a block.
const WRAPPER_KEYS: &[&str] = &["data", "row", "event", "agentEvent"];
/// The keys of a tool's data, which can have any shape, and of edits to earlier records.
const SKIPPED_KEYS: &[&str] = &[
    "args",
    "arguments",
    "input",
    "rawInput",
    "output",
    "rawOutput",
    "toolCalls",
    "tool_calls",
    "toolUseResult",
    "tool_results",
    "toolCallResults",
    "toolFormerData",
    "functionResponse",
    "action",
    "$patch",
];
/// Settings such as the effort use the same keys as thinking does, with one of these values.
const SETTING_VALUES: &str = "on off none auto minimal low medium high xhigh max enabled disabled \
    adaptive concise detailed";

/// A thought, or a piece of one.
#[derive(Debug, PartialEq)]
pub struct Thought {
    /// This is empty if the agent stored the thought encrypted, or without its text.
    pub text: String,
    /// The text continues that of the previous thought, with nothing between them.
    pub is_fragment: bool,
    /// The id of the message that has the thought. Agents can write a message more than once.
    pub message_id: Option<String>,
}

impl Thought {
    fn whole(text: impl Into<String>, message_id: Option<&str>) -> Self {
        Self {
            text: text.into(),
            is_fragment: false,
            message_id: message_id.map(str::to_owned),
        }
    }
}

impl Event {
    /// Returns whether the reader has left out thinking here. The names of such rules end in that word.
    fn is_thinking(&self) -> bool {
        matches!(self, Self::Ignored(rule) if rule.ends_with("thinking"))
    }
}

/// Returns the thought in a line of a plain text log, from which the reader made `events`.
pub fn thought_in_line(line: &str, events: &[Event]) -> Option<Thought> {
    let is_thinking = events.iter().any(Event::is_thinking);
    is_thinking.then(|| Thought {
        is_fragment: true,
        ..Thought::whole(format!("{line}\n"), None)
    })
}

/// Returns the thoughts in a JSON record, from which the reader made `events`.
pub fn thoughts_in_record(record: &str, events: &[Event]) -> Vec<Thought> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[Tt]hink|[Tt]hought|[Rr]easoning|"analysis""#).expect("valid")
    });
    let has_thinking = events.iter().any(Event::is_thinking);
    if !(has_thinking || is_from_model(events) && MENTION.is_match(record)) {
        return Vec::new();
    }
    let record: Value = serde_json::from_str(record).unwrap_or_default();
    let mut thoughts = Vec::new();
    search(&record, None, &mut thoughts);
    let messages = Vec::from_iter(events.iter().filter_map(|event| match event {
        Event::Message(message) => Some(message),
        _ => None,
    }));
    if has_thinking && thoughts.is_empty() {
        // The record's own type can be what marks it as thinking.
        let texts = messages.is_empty().then(|| texts_of(&record));
        add_block(texts.unwrap_or_default(), None, &mut thoughts);
    }
    // A message that only quotes a `<think>` element already shows it.
    thoughts.retain(|thought| {
        let element = format!(">{}</think", thought.text);
        !messages
            .iter()
            .any(|message| message.text.contains(&element))
    });
    thoughts
}

/// Returns false for a record that holds only someone else's message, and for one that the reader
/// ignores, such as a subagent's progress or a second copy of a reply.
fn is_from_model(events: &[Event]) -> bool {
    let is_models = |event: &Event| match event {
        Event::Message(message) => Some(matches!(message.role, Role::Assistant | Role::ToolCall)),
        Event::Ignored(rule) => Some(rule.contains("thinking")),
        Event::Unknown(_) => Some(false),
        _ => None,
    };
    let verdicts = events.iter().filter_map(is_models);
    verdicts.reduce(|a, b| a || b).unwrap_or(true)
}

/// Adds the thoughts in `value`. `id` is that of the nearest object around it that has one.
fn search(value: &Value, id: Option<&str>, thoughts: &mut Vec<Thought>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| search(item, id, thoughts)),
        Value::Object(object) => {
            let own_id = ["uuid", "id"]
                .iter()
                .find_map(|key| object.get(*key)?.as_str());
            search_object(value, object, own_id.or(id), thoughts);
        }
        Value::String(text) if text.contains("</think") => {
            static ELEMENT: LazyLock<Regex> = LazyLock::new(|| {
                Regex::new("(?s)<think(?:ing)?>(.+?)</think(?:ing)?>").expect("valid")
            });
            let elements = ELEMENT.captures_iter(text);
            thoughts.extend(elements.map(|element| Thought::whole(&element[1], id)));
        }
        _ => {}
    }
}

fn search_object(
    value: &Value,
    object: &Map<String, Value>,
    id: Option<&str>,
    thoughts: &mut Vec<Thought>,
) {
    let is_among = |word: &str, words: &[&str]| words.iter().any(|w| w.eq_ignore_ascii_case(word));
    let has_kind = |kinds: &[&str]| {
        let mut own_kinds = KIND_KEYS
            .iter()
            .filter_map(|key| object.get(*key)?.as_str());
        own_kinds.any(|kind| is_among(kind, kinds))
    };
    let is_flagged = |key: &&str| object.get(*key) == Some(&Value::Bool(true));
    if has_kind(ENCRYPTED_KINDS) || has_kind(WHOLE_KINDS) && is_flagged(&"redacted") {
        return add_block(Vec::new(), id, thoughts);
    }
    if has_kind(FRAGMENT_KINDS) {
        // White space is kept, since a fragment can be nothing else.
        let fragment = object
            .get("think")
            .or_else(|| value.pointer("/content/text"));
        return thoughts.push(Thought {
            is_fragment: true,
            ..Thought::whole(fragment.and_then(Value::as_str).unwrap_or_default(), id)
        });
    }
    if has_kind(WHOLE_KINDS) || THOUGHT_FLAGS.iter().any(is_flagged) {
        return add_block(texts_of(value), id, thoughts);
    }
    for (key, field) in object {
        if is_among(key, THINKING_KEYS) || key == "thought" && field.is_string() {
            let mut texts = texts_of(field);
            texts.retain(|text| !SETTING_VALUES.split(' ').any(|setting| setting == text));
            thoughts.extend(texts.into_iter().map(|text| Thought::whole(text, id)));
        } else if !SKIPPED_KEYS.contains(&key.as_str()) {
            search(field, id, thoughts);
        }
    }
}

/// Adds a thought for each text of a block, or one without text if the block has none.
fn add_block(mut texts: Vec<String>, id: Option<&str>, thoughts: &mut Vec<Thought>) {
    if texts.is_empty() {
        texts.push(String::new());
    }
    thoughts.extend(texts.into_iter().map(|text| Thought::whole(text, id)));
}

/// Returns the paragraphs of a block that is known to be thinking.
fn texts_of(block: &Value) -> Vec<String> {
    match block {
        Value::String(text) if !text.trim().is_empty() => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts_of).collect(),
        Value::Object(object) => {
            let fields = TEXT_KEYS.iter().filter_map(|key| object.get(*key));
            let wrapped = WRAPPER_KEYS.iter().filter_map(|key| object.get(*key));
            let candidates = fields.chain(wrapped.filter(|inner| inner.is_object()));
            let body = candidates.map(texts_of).find(|texts| !texts.is_empty());
            let subject = object.get("subject").map(texts_of);
            subject.into_iter().chain(body).flatten().collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Message;

    fn texts(record: Value, event: Event) -> Vec<String> {
        let thoughts = thoughts_in_record(&record.to_string(), &[event]);
        thoughts.into_iter().map(|thought| thought.text).collect()
    }

    fn reply(text: &str) -> Event {
        Event::Message(Message::new(Role::Assistant, text, None))
    }

    #[test]
    fn what_only_looks_like_thinking_is_left_alone() {
        let block = json!({"type": "thinking", "thinking": "hm"});
        let quoting = "Use <think>hm</think> here";
        for (record, event) in [
            (json!({"content": [{"input": block}]}), reply("a")),
            (json!({"reasoning": {"summary": "auto"}}), reply("a")),
            (json!({"tokens": {"thoughts": 10}}), reply("a")),
            (json!({"content": quoting}), reply(quoting)),
            (json!({"content": [block]}), Event::Ignored("progress")),
        ] {
            assert_eq!(texts(record.clone(), event), [""; 0], "{record}");
        }
        assert_eq!(texts(json!({"content": [block]}), reply("a")), ["hm"]);
    }

    #[test]
    fn encrypted_thinking_is_a_thought_without_text() {
        for block in [
            json!({"type": "redacted_thinking", "data": "c2VjcmV0"}),
            json!({"type": "thinking", "thinking": "", "signature": "c2VjcmV0"}),
            json!({"type": "reasoning", "summary": [], "encrypted_content": "c2VjcmV0"}),
            json!({"type": "think", "think": "", "encrypted": "c2VjcmV0"}),
            json!({"shape": "unheard of"}),
        ] {
            assert_eq!(texts(block, Event::Ignored("thinking")), [""]);
        }
    }
}
