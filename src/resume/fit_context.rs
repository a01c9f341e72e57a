//! Shortens a session's turns to fit a model's context window, and puts them in a form that every
//! model provider accepts.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::tool_results::answer_every_call;
use crate::model::{Message, Role};
use crate::util::text::{ellipsize, pluralize};

/// This estimate is low, because code and tool output take more tokens than prose does.
const BYTES_PER_TOKEN: usize = 3;
/// The estimated cost of a message beyond its text.
const MESSAGE_OVERHEAD_BYTES: usize = 40;
/// When a session does not fit, each tool output and each string argument is cut to this length.
const MAX_TOOL_TEXT_BYTES: usize = 2000;
/// Providers refuse a longer tool name.
const MAX_TOOL_NAME_CHARS: usize = 64;

/// A turn's key and its messages.
pub type KeyedTurn = (String, Vec<Message>);

/// Counts what was left out to make a session fit.
#[derive(Debug, Default, PartialEq)]
pub struct Omissions {
    /// The number of turns dropped from the start of the session.
    dropped_turns: usize,
    /// The number of turns that kept their conversation text and lost their tool activity.
    turns_without_tools: usize,
    /// The number of messages that were cut short, or dropped from an oversized last turn.
    shortened_texts: usize,
}

impl Omissions {
    /// Lists the omissions in words, or returns `None` if there are none.
    pub fn describe(&self) -> Option<String> {
        let phrases: Vec<_> = [
            (self.dropped_turns, "the first ", "turn"),
            (self.turns_without_tools, "the tool calls of ", "turn"),
            (self.shortened_texts, "the ends of ", "long text"),
        ]
        .into_iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, prefix, noun)| format!("{prefix}{}", pluralize(count, noun)))
        .collect();
        (!phrases.is_empty()).then(|| phrases.join(", "))
    }
}

/// Returns the turns to give to an agent, oldest first, and what had to be left out of them.
///
/// `read_turn` reads the turn at a position below `turn_count`. `origin` names the agent that wrote
/// the turns, if that is another one. Turns that fit and stay in their own agent only get the tool
/// results that they lack.
pub fn fit_to_context(
    turn_count: usize,
    read_turn: impl Fn(usize) -> Result<KeyedTurn>,
    max_tokens: usize,
    origin: Option<&str>,
) -> Result<(Vec<KeyedTurn>, Omissions)> {
    let budget = max_tokens.saturating_mul(BYTES_PER_TOKEN);
    let mut omissions = Omissions::default();
    let mut recap = Vec::new();
    let mut turns = match read_all_within(turn_count, &read_turn, budget)? {
        Some(all_turns) => all_turns,
        None => {
            let recap_budget = budget / 10;
            let turn_budget = budget - recap_budget;
            let newest = keep_newest(turn_count, &read_turn, turn_budget, &mut omissions)?;
            recap = recap_dropped_turns(omissions.dropped_turns, &read_turn, recap_budget)?;
            newest
        }
    };
    turns.reverse();
    if origin.is_none() && omissions == Omissions::default() {
        answer_every_call(&mut turns);
        return Ok((turns, omissions));
    }

    let mut call_count = 0;
    for (_, messages) in &mut turns {
        *messages = normalize_turn(std::mem::take(messages), &mut call_count);
    }
    if let Some(first_prompt) = turns
        .first_mut()
        .and_then(|(_, messages)| messages.first_mut())
    {
        let preface = preface(origin, &omissions, recap);
        first_prompt.text = format!("[From deja: {preface}]\n\n{}", first_prompt.text);
    }
    Ok((turns, omissions))
}

/// Reads every turn, newest first. Returns `None` as soon as they exceed `budget` bytes.
fn read_all_within(
    turn_count: usize,
    read_turn: &impl Fn(usize) -> Result<KeyedTurn>,
    budget: usize,
) -> Result<Option<Vec<KeyedTurn>>> {
    let mut turns = Vec::new();
    let mut used = 0;
    for position in (0..turn_count).rev() {
        let (key, messages) = read_turn(position)?;
        used += estimated_bytes(&messages);
        if used > budget {
            return Ok(None);
        }
        turns.push((key, messages));
    }
    Ok(Some(turns))
}

/// Returns as many shortened turns as fit in `budget` bytes, newest first.
///
/// A turn keeps its tool activity only if that leaves a third of the budget free, so that older
/// turns can keep their conversation text.
fn keep_newest(
    turn_count: usize,
    read_turn: &impl Fn(usize) -> Result<KeyedTurn>,
    budget: usize,
    omissions: &mut Omissions,
) -> Result<Vec<KeyedTurn>> {
    let max_conversation_text_bytes = budget / 8;
    let mut kept = Vec::new();
    let mut used = 0;
    for position in (0..turn_count).rev() {
        let (key, mut messages) = read_turn(position)?;
        let (mut shortened_tool_texts, mut shortened_texts) = (0, 0);
        for message in &mut messages {
            if is_tool_activity(message) {
                shortened_tool_texts += usize::from(shorten_message(message, MAX_TOOL_TEXT_BYTES));
            } else {
                shortened_texts +=
                    usize::from(shorten_message(message, max_conversation_text_bytes));
            }
        }
        let drops_tools = used + estimated_bytes(&messages) > budget * 2 / 3
            && messages.iter().any(is_tool_activity);
        if drops_tools {
            messages.retain(|message| !is_tool_activity(message));
        } else {
            shortened_texts += shortened_tool_texts;
        }
        let excess = (used + estimated_bytes(&messages)).saturating_sub(budget);
        if excess > 0 && !kept.is_empty() {
            omissions.dropped_turns = position + 1;
            break;
        }
        // The newest turn is always kept, even if it is too long by itself.
        shortened_texts += drop_middle_messages(&mut messages, excess);
        omissions.shortened_texts += shortened_texts;
        omissions.turns_without_tools += usize::from(drops_tools);
        used += estimated_bytes(&messages);
        kept.push((key, messages));
    }
    Ok(kept)
}

/// Drops the messages after a turn's prompt until `excess` bytes are saved, but never the last
/// one. Returns how many were dropped.
fn drop_middle_messages(messages: &mut Vec<Message>, mut excess: usize) -> usize {
    let mut dropped = 0;
    while excess > 0 && dropped + 2 < messages.len() {
        dropped += 1;
        excess = excess.saturating_sub(estimated_bytes(&messages[dropped..=dropped]));
    }
    if dropped > 0 {
        messages.drain(1..=dropped);
    }
    dropped
}

/// Returns lines that stand in for the first `dropped_turns`: the session's first prompt, and the
/// agent's latest summary among those turns.
fn recap_dropped_turns(
    dropped_turns: usize,
    read_turn: &impl Fn(usize) -> Result<KeyedTurn>,
    budget: usize,
) -> Result<Vec<String>> {
    let find_message = |position: usize, role: Role| -> Result<Option<Message>> {
        let (_, messages) = read_turn(position)?;
        Ok(messages.into_iter().find(|message| message.role == role))
    };
    let mut lines = Vec::new();
    if dropped_turns > 0
        && let Some(prompt) = find_message(0, Role::User)?
    {
        let prompt = ellipsize(&prompt.text, budget / 4);
        lines.push(format!("The first prompt was: {prompt}"));
    }
    for position in (0..dropped_turns).rev() {
        if let Some(summary) = find_message(position, Role::Summary)? {
            let summary = ellipsize(&summary.text, budget * 2 / 3);
            lines.push(format!("An earlier summary: {summary}"));
            break;
        }
    }
    Ok(lines)
}

/// Returns the note that tells the model where the conversation came from and what it lacks.
fn preface(origin: Option<&str>, omissions: &Omissions, recap: Vec<String>) -> String {
    let mut lines = Vec::new();
    if let Some(agent) = origin {
        lines.push(format!(
            "This conversation began in {agent}, whose tools may differ from yours."
        ));
    }
    if let Some(omitted) = omissions.describe() {
        lines.push(format!("Left out to fit: {omitted}."));
    }
    lines.extend(recap);
    lines.join("\n")
}

fn is_tool_activity(message: &Message) -> bool {
    matches!(message.role, Role::ToolCall | Role::ToolOutput)
}

/// Estimates how much of the context window the messages take.
fn estimated_bytes(messages: &[Message]) -> usize {
    let content_bytes = |message: &Message| match &message.args {
        Some(args) => args.to_string().len(),
        None => message.text.len(),
    };
    messages
        .iter()
        .map(|message| MESSAGE_OVERHEAD_BYTES + content_bytes(message))
        .sum()
}

/// Cuts the message's text, and each string in its arguments, to `limit`. Returns whether any was
/// longer.
fn shorten_message(message: &mut Message, limit: usize) -> bool {
    let mut is_shortened = shorten_text(&mut message.text, limit);
    if let Some(args) = &mut message.args {
        is_shortened |= shorten_json_strings(args, limit);
    }
    is_shortened
}

fn shorten_text(text: &mut String, limit: usize) -> bool {
    let is_too_long = text.len() > limit;
    if is_too_long {
        *text = ellipsize(text, limit).into_owned();
    }
    is_too_long
}

fn shorten_json_strings(value: &mut Value, limit: usize) -> bool {
    let shorten_child =
        |is_shortened: bool, child: &mut Value| shorten_json_strings(child, limit) | is_shortened;
    match value {
        Value::String(text) => shorten_text(text, limit),
        Value::Array(items) => items.iter_mut().fold(false, shorten_child),
        Value::Object(fields) => fields.values_mut().fold(false, shorten_child),
        _ => false,
    }
}

/// Rearranges a turn as providers require: a prompt comes first, each call is followed by its
/// output, and there are no summaries. `call_count` numbers the calls across all turns.
fn normalize_turn(messages: Vec<Message>, call_count: &mut usize) -> Vec<Message> {
    let (outputs, messages): (Vec<_>, Vec<_>) = messages
        .into_iter()
        .partition(|message| message.role == Role::ToolOutput);
    // Each list is in reverse order, so that `pop` gives the earliest output.
    let mut outputs_by_call: HashMap<Option<String>, Vec<Message>> = HashMap::new();
    for output in outputs.into_iter().rev() {
        outputs_by_call
            .entry(output.call_id.clone())
            .or_default()
            .push(output);
    }
    let mut turn = Vec::new();
    for mut message in messages {
        if message.role == Role::Summary {
            continue;
        }
        if turn.is_empty() && message.role != Role::User {
            turn.push(Message::new(Role::User, "(no prompt)", message.time));
        }
        if message.role != Role::ToolCall {
            turn.push(message);
            continue;
        }
        let output = outputs_by_call.get_mut(&message.call_id).and_then(Vec::pop);
        let mut output = output.unwrap_or_else(|| Message::new(Role::ToolOutput, "", message.time));
        if output.text.trim().is_empty() {
            output.text = "(no output)".to_owned();
        }
        *call_count += 1;
        normalize_tool_call(&mut message, *call_count);
        output.call_id.clone_from(&message.call_id);
        turn.extend([message, output]);
    }
    turn
}

/// Gives a call an id, a tool name and arguments of the kinds that every provider accepts.
fn normalize_tool_call(call: &mut Message, number: usize) {
    call.call_id = Some(format!("call_deja_{number}"));
    let name = call.tool.as_deref().filter(|name| !name.is_empty());
    let safe_name = name
        .unwrap_or("tool")
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .take(MAX_TOOL_NAME_CHARS)
        .collect();
    call.tool = Some(safe_name);
    call.args = Some(match call.args.take() {
        Some(object @ Value::Object(_)) => object,
        Some(other) => json!({"input": other}),
        None => json!({"input": call.text}),
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_message() -> impl Strategy<Value = Message> {
        use Role::*;
        let role = prop::sample::select(vec![User, Assistant, ToolCall, ToolOutput, Summary]);
        (role, 1..6000_usize, prop::option::of("[ab]")).prop_map(|(role, length, call)| Message {
            call_id: call,
            tool: Some("a.b/c".into()),
            ..Message::new(role, "é".repeat(length), None)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(48))]

        #[test]
        fn any_turns_fit_and_every_call_has_its_result(
            turns in prop::collection::vec(prop::collection::vec(any_message(), 1..12), 1..10),
            tokens in 4000..40_000_usize,
        ) {
            let read = |at: usize| Ok((at.to_string(), turns[at].clone()));
            let (kept, omissions) = fit_to_context(turns.len(), read, tokens, Some("Codex")).unwrap();
            prop_assert_eq!(kept.len() + omissions.dropped_turns, turns.len());
            let messages = Vec::from_iter(kept.into_iter().flat_map(|(_, turn)| turn));
            prop_assert!(estimated_bytes(&messages) < tokens * BYTES_PER_TOKEN * 11 / 10);
            prop_assert!(messages.first().is_none_or(|first| first.role == Role::User));
            for pair in messages.windows(2) {
                let is_pair = pair[0].role == Role::ToolCall;
                prop_assert_eq!(is_pair, pair[1].role == Role::ToolOutput);
                prop_assert!(!is_pair || pair[0].call_id == pair[1].call_id);
                prop_assert!(!is_pair || pair[0].tool.as_deref() == Some("a_b_c"));
            }
        }
    }
}
