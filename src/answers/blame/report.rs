//! The result of `blame`, and the conversation that is quoted with each of its answers.

use anyhow::Result;
use serde_json::json;

use crate::answers::answer::Answer;
use crate::answers::message_finder::MessageHit;
use crate::history::History;
use crate::model::{Message, Role};
use crate::search::MatchTier;
use crate::util::text::{strip_recall_blocks, to_single_line};

/// Each quoted prompt or reply is cut to this length.
const QUOTE_BYTES: usize = 400;

/// The sessions that `blame` found, and what it could not explain.
#[derive(Default)]
pub struct BlameReport<'h> {
    pub answers: Vec<Answer<'h>>,
    /// Sentences for the user about what no recorded session accounts for.
    pub caveats: Vec<String>,
}

/// How strongly the evidence points at a session.
pub struct Attribution {
    /// The number of edits or lines that are attributed to the session.
    pub count: usize,
    pub score: f32,
    pub tier: MatchTier,
}

/// Builds an answer that points at `source`. It quotes the prompt of that turn, the assistant's
/// last message before `source`, and the turn's final reply.
pub fn answer_with_context<'h>(
    history: &History,
    source: &MessageHit<'h>,
    headline: String,
    attribution: Attribution,
) -> Result<Answer<'h>> {
    let stored = history.open_session(source.row)?;
    let conversation = stored.conversation_messages(&stored.turn(source.position.turn)?)?;
    let messages_from = |role: Role| {
        let messages = conversation.iter();
        messages.filter(move |(_, message)| message.role == role && !message.is_error)
    };
    let quote = |found: Option<&(usize, Message)>| match found {
        Some((_, message)) => to_single_line(&strip_recall_blocks(&message.text), QUOTE_BYTES),
        None => String::new(),
    };
    let source_position = source.position.message;
    let prompt = quote(messages_from(Role::User).next());
    let reasoning =
        quote(messages_from(Role::Assistant).rfind(|(position, _)| *position < source_position));
    let reply =
        quote(messages_from(Role::Assistant).rfind(|(position, _)| *position > source_position));

    let snippets: Vec<_> = [&prompt, &reasoning, &reply]
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect();
    let fields = json!({
        "title": source.row.title,
        "count": attribution.count,
        "snippets": snippets,
        "score": (f64::from(attribution.score) * 1000.0).round() / 1000.0,
        "tier": attribution.tier,
        "prompt": prompt,
        "reasoning": reasoning,
        "reply": reply,
    });
    Ok(Answer::new(source, headline, fields)
        .with_detail("prompt", prompt)
        .with_detail("before", reasoning)
        .with_detail("after", reply))
}
