//! Makes a session's turns fit a context window, and acceptable to any provider.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use crate::model::{Message, Role};
use crate::util::text::{ellipsize, pluralize};

/// Code and tool output take more tokens than prose does.
const BYTES_PER_TOKEN: usize = 3;
/// Of one tool's output, or one string among its arguments, once something has to go.
const BRIEF: usize = 2000;

pub type Turns = Vec<(String, Vec<Message>)>;

#[derive(Debug, Default, PartialEq)]
pub struct Omissions {
    /// The oldest.
    turns: usize,
    /// Given with their speech only.
    without_tools: usize,
    shortened: usize,
}

impl Omissions {
    pub fn describe(&self) -> Option<String> {
        let parts = [
            (self.turns, "the first ", "turn"),
            (self.without_tools, "the tool calls of ", "turn"),
            (self.shortened, "the ends of ", "long text"),
        ];
        let parts = parts.iter().filter(|(number, ..)| *number > 0);
        let parts = parts.map(|(number, lead, noun)| format!("{lead}{}", pluralize(*number, noun)));
        Some(Vec::from_iter(parts).join(", ")).filter(|text| !text.is_empty())
    }
}

/// `read` gives the turn at a position. `origin` names the agent that wrote it, if that is another.
pub fn fit_to_context(
    turns: usize,
    read: impl Fn(usize) -> Result<(String, Vec<Message>)>,
    tokens: usize,
    origin: Option<&str>,
) -> Result<(Turns, Omissions)> {
    let (budget, mut left_out) = (tokens.saturating_mul(BYTES_PER_TOKEN), Omissions::default());
    let (mut kept, mut used) = (Turns::new(), 0);
    for position in (0..turns).rev() {
        let turn = read(position)?;
        used += weight(&turn.1);
        kept.push(turn);
        if used > budget {
            break;
        }
    }
    let mut opening = Vec::new();
    if used > budget {
        // A tenth is for what stands in for the turns that are left out.
        let share = budget / 10;
        kept = newest(turns, &read, budget - share, &mut left_out)?;
        opening = recap(left_out.turns, &read, share)?;
    }
    kept.reverse();
    if origin.is_none() && left_out == Omissions::default() {
        return Ok((kept, left_out));
    }

    let mut calls = 0;
    for (_, messages) in &mut kept {
        *messages = paired(std::mem::take(messages), &mut calls);
    }
    let lead = [
        origin.map(|agent| {
            format!("This conversation began in {agent}, whose tools may differ from yours.")
        }),
        left_out
            .describe()
            .map(|what| format!("Left out to fit: {what}.")),
    ];
    let lead = Vec::from_iter(lead.into_iter().flatten().chain(opening)).join("\n");
    if let Some(prompt) = kept.first_mut().and_then(|(_, turn)| turn.first_mut()) {
        prompt.text = format!("[From deja: {lead}]\n\n{}", prompt.text);
    }
    Ok((kept, left_out))
}

/// Newest first. Tool calls may take up to two thirds; older turns keep what was said.
fn newest(
    turns: usize,
    read: &impl Fn(usize) -> Result<(String, Vec<Message>)>,
    budget: usize,
    left_out: &mut Omissions,
) -> Result<Turns> {
    let (mut kept, mut used) = (Turns::new(), 0);
    for position in (0..turns).rev() {
        let (key, mut messages) = read(position)?;
        let is_tool = |message: &Message| matches!(message.role, Role::ToolCall | Role::ToolOutput);
        let mut cut = |message: &mut Message| {
            cut_short(message, if is_tool(message) { BRIEF } else { budget / 8 })
        };
        let mut shortened = Vec::from_iter(messages.iter_mut().map(&mut cut));
        let strips = used + weight(&messages) > budget * 2 / 3 && messages.iter().any(is_tool);
        if strips {
            let speech = messages
                .into_iter()
                .zip(shortened)
                .filter(|(m, _)| !is_tool(m));
            (messages, shortened) = speech.unzip();
        }
        let mut excess = (used + weight(&messages)).saturating_sub(budget);
        if excess > 0 && !kept.is_empty() {
            left_out.turns = position + 1;
            break;
        }
        // The last turn alone is too long. It keeps its prompt and its end.
        let mut dropped = 0;
        while excess > 0 && dropped + 2 < messages.len() {
            dropped += 1;
            excess = excess.saturating_sub(weight(&messages[dropped..=dropped]));
        }
        if dropped > 0 {
            messages.drain(1..=dropped);
        }
        left_out.shortened += dropped + shortened.iter().filter(|cut| **cut).count();
        left_out.without_tools += usize::from(strips);
        used += weight(&messages);
        kept.push((key, messages));
    }
    Ok(kept)
}

/// The first prompt, and the agent's latest summary among the turns that are left out.
fn recap(
    turns: usize,
    read: &impl Fn(usize) -> Result<(String, Vec<Message>)>,
    budget: usize,
) -> Result<Vec<String>> {
    let find = |position: usize, role: Role| -> Result<Option<Message>> {
        Ok(read(position)?.1.into_iter().find(|m| m.role == role))
    };
    let mut lines = Vec::new();
    if let Some(goal) = (turns > 0)
        .then(|| find(0, Role::User))
        .transpose()?
        .flatten()
    {
        lines.push(format!(
            "The first prompt was: {}",
            ellipsize(&goal.text, budget / 4)
        ));
    }
    for position in (0..turns).rev() {
        if let Some(summary) = find(position, Role::Summary)? {
            let summary = ellipsize(&summary.text, budget * 2 / 3);
            lines.push(format!("An earlier summary: {summary}"));
            break;
        }
    }
    Ok(lines)
}

fn weight(messages: &[Message]) -> usize {
    let one = |message: &Message| match &message.args {
        Some(args) => args.to_string().len(),
        None => message.text.len(),
    };
    messages.iter().map(|message| 40 + one(message)).sum()
}

/// Returns whether anything was cut.
fn cut_short(message: &mut Message, limit: usize) -> bool {
    fn text(text: &mut String, limit: usize) -> bool {
        let is_long = text.len() > limit;
        if is_long {
            *text = ellipsize(text, limit).into_owned();
        }
        is_long
    }
    fn value(within: &mut Value, limit: usize) -> bool {
        let any = |cut: bool, item: &mut Value| value(item, limit) | cut;
        match within {
            Value::String(string) => text(string, limit),
            Value::Array(items) => items.iter_mut().fold(false, any),
            Value::Object(fields) => fields.values_mut().fold(false, any),
            _ => false,
        }
    }
    text(&mut message.text, limit) | message.args.as_mut().is_some_and(|args| value(args, limit))
}

/// Providers want a prompt first, each call followed by its result, and plain names and ids.
fn paired(messages: Vec<Message>, calls: &mut usize) -> Vec<Message> {
    let (outputs, messages): (Vec<_>, Vec<_>) = messages
        .into_iter()
        .partition(|m| m.role == Role::ToolOutput);
    let mut results: HashMap<Option<String>, Vec<Message>> = HashMap::new();
    for output in outputs.into_iter().rev() {
        results
            .entry(output.call_id.clone())
            .or_default()
            .push(output);
    }
    let mut turn = Vec::new();
    for mut message in messages.into_iter().filter(|m| m.role != Role::Summary) {
        if turn.is_empty() && message.role != Role::User {
            turn.push(Message::new(Role::User, "(no prompt)", message.time));
        }
        if message.role != Role::ToolCall {
            turn.push(message);
            continue;
        }
        let result = results.get_mut(&message.call_id).and_then(Vec::pop);
        let mut result = result.unwrap_or_else(|| Message::new(Role::ToolOutput, "", message.time));
        if result.text.trim().is_empty() {
            result.text = "(no output)".to_owned();
        }
        *calls += 1;
        message.call_id = Some(format!("call_deja_{calls}"));
        result.call_id.clone_from(&message.call_id);
        let name = message.tool.take().filter(|name| !name.is_empty());
        let plain = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        message.tool =
            Some(name.map_or("tool".into(), |n| n.chars().map(plain).take(64).collect()));
        message.args = Some(match message.args.take() {
            Some(object @ Value::Object(_)) => object,
            other => json!({"input": other.unwrap_or_else(|| json!(message.text))}),
        });
        turn.extend([message, result]);
    }
    turn
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn message() -> impl Strategy<Value = Message> {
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
            turns in prop::collection::vec(prop::collection::vec(message(), 1..12), 1..10),
            tokens in 4000..40_000_usize,
        ) {
            let read = |at: usize| Ok((at.to_string(), turns[at].clone()));
            let (kept, left_out) = fit_to_context(turns.len(), read, tokens, Some("Codex")).unwrap();
            prop_assert_eq!(kept.len() + left_out.turns, turns.len());
            let messages = Vec::from_iter(kept.into_iter().flat_map(|(_, turn)| turn));
            prop_assert!(weight(&messages) < tokens * BYTES_PER_TOKEN * 11 / 10);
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
