//! Pairs tool calls with results in a log that is otherwise left as it is. Providers refuse a
//! conversation that has a call without a result, or a result without a call.

use std::collections::{HashMap, HashSet};

use super::fit_context::KeyedTurn;
use crate::model::{Message, Role};

const MISSING_RESULT: &str = "(no result was recorded; the call may have been interrupted)";

/// Gives each call a result within its own turn. A result that arrived after the next prompt is
/// moved back to its call, and one that has no call is dropped.
pub fn answer_every_call(turns: &mut [KeyedTurn]) {
    let mut late_results = HashMap::new();
    for (_, messages) in turns.iter_mut().rev() {
        let calls = call_ids(messages, Role::ToolCall);
        let is_stray = |message: &mut Message| {
            let lacks_call = |id: &String| !calls.contains(id);
            message.role == Role::ToolOutput && message.call_id.as_ref().is_some_and(lacks_call)
        };
        let strays = messages.extract_if(.., is_stray);
        late_results.extend(strays.map(|result| (result.call_id.clone(), result)));
        *messages = with_missing_results(std::mem::take(messages), &mut late_results);
    }
}

fn call_ids(messages: &[Message], role: Role) -> HashSet<String> {
    let with_role = messages.iter().filter(|message| message.role == role);
    with_role
        .filter_map(|message| message.call_id.clone())
        .collect()
}

/// Adds each missing result at the first place where it separates no other call from its result.
fn with_missing_results(
    messages: Vec<Message>,
    late_results: &mut HashMap<Option<String>, Message>,
) -> Vec<Message> {
    let answered = call_ids(&messages, Role::ToolOutput);
    let mut awaited = HashSet::new();
    let mut missing = Vec::new();
    let mut turn = Vec::new();
    for message in messages {
        if message.role != Role::ToolCall && awaited.is_empty() {
            turn.append(&mut missing);
        }
        match (message.role, &message.call_id) {
            (Role::ToolCall, Some(id)) if answered.contains(id) => {
                awaited.insert(id.clone());
            }
            (Role::ToolCall, Some(_)) => {
                let late_result = late_results.remove(&message.call_id);
                missing.push(late_result.unwrap_or_else(|| stand_in_result(&message)));
            }
            (Role::ToolOutput, Some(id)) => {
                awaited.remove(id);
            }
            _ => {}
        }
        turn.push(message);
    }
    turn.append(&mut missing);
    turn
}

fn stand_in_result(call: &Message) -> Message {
    Message {
        call_id: call.call_id.clone(),
        tool: call.tool.clone(),
        is_error: true,
        ..Message::new(Role::ToolOutput, MISSING_RESULT, call.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repairs turns that are written as words: `a(` is a call, `a)` is its result, and any other
    /// word is text. A stand-in result is shown as `a?`.
    fn repair(turns: &[&str]) -> Vec<String> {
        let parse = |word: &str| {
            let role = match word.chars().last() {
                Some('(') => Role::ToolCall,
                Some(')') => Role::ToolOutput,
                _ => return Message::new(Role::Assistant, word, None),
            };
            Message {
                call_id: Some(word[..1].to_owned()),
                ..Message::new(role, word, None)
            }
        };
        let show = |message: &Message| match &message.call_id {
            Some(id) if message.is_error => format!("{id}?"),
            _ => message.text.clone(),
        };
        let parse_turn = |turn: &&str| (String::new(), turn.split(' ').map(parse).collect());
        let mut turns: Vec<KeyedTurn> = turns.iter().map(parse_turn).collect();
        answer_every_call(&mut turns);
        let show_turn = |turn: &KeyedTurn| Vec::from_iter(turn.1.iter().map(show)).join(" ");
        turns.iter().map(show_turn).collect()
    }

    #[test]
    fn each_call_gets_one_result_and_complete_turns_stay_as_they_are() {
        assert_eq!(repair(&["hi a( b( b) a) ok"]), ["hi a( b( b) a) ok"]);
        assert_eq!(repair(&["hi a( ok", "hi b("]), ["hi a( a? ok", "hi b( b?"]);
        assert_eq!(repair(&["hi a( b( so a) ok"]), ["hi a( b( so a) b? ok"]);
        assert_eq!(repair(&["hi a(", "hi a) z) ok"]), ["hi a( a)", "hi ok"]);
    }
}
