//! Groups a turn's messages for the agents that store a reply, its tool calls and their results as
//! one record.

use jiff::Timestamp;

use crate::model::{Message, Role};

/// What the user said, or one response of the model.
pub enum Step<'a> {
    Prompt(&'a Message),
    Reply(Reply<'a>),
}

/// The model's text, and the tools that it called after it.
pub struct Reply<'a> {
    pub time: Option<Timestamp>,
    pub text: String,
    pub calls: Vec<AnsweredCall<'a>>,
}

/// A tool call with its result.
pub struct AnsweredCall<'a> {
    pub call: &'a Message,
    pub output: &'a Message,
}

impl AnsweredCall<'_> {
    /// Returns the call's arguments as an object, since providers accept nothing else.
    pub fn arguments(&self) -> serde_json::Value {
        let arguments = self.call.args.clone().filter(serde_json::Value::is_object);
        arguments.unwrap_or_else(|| serde_json::json!({}))
    }
}

impl Step<'_> {
    pub fn time(&self) -> Option<Timestamp> {
        match self {
            Self::Prompt(prompt) => prompt.time,
            Self::Reply(reply) => reply.time,
        }
    }
}

/// Groups the messages of one turn. Summaries are left out, and so is a call without a result.
pub fn group_into_steps(messages: &[Message]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    // Whether the last step is a reply that no result has followed yet.
    let mut is_reply_open = false;
    for (position, message) in messages.iter().enumerate() {
        let (text, call) = match message.role {
            Role::Assistant => (message.text.as_str(), None),
            Role::ToolCall => match pair_with_output(message, &messages[position..]) {
                Some(call) => ("", Some(call)),
                None => continue,
            },
            Role::User | Role::ToolOutput => {
                steps.extend((message.role == Role::User).then_some(Step::Prompt(message)));
                is_reply_open = false;
                continue;
            }
            Role::Summary => continue,
        };
        match steps.last_mut() {
            Some(Step::Reply(reply)) if is_reply_open => {
                if !reply.text.is_empty() && !text.is_empty() {
                    reply.text += "\n\n";
                }
                reply.text += text;
                reply.calls.extend(call);
            }
            _ => steps.push(Step::Reply(Reply {
                time: message.time,
                text: text.to_owned(),
                calls: Vec::from_iter(call),
            })),
        }
        is_reply_open = true;
    }
    steps
}

fn pair_with_output<'a>(call: &'a Message, later: &'a [Message]) -> Option<AnsweredCall<'a>> {
    let id = call.call_id.as_ref()?;
    let mut outputs = later.iter().filter(|other| other.role == Role::ToolOutput);
    let output = outputs.find(|output| output.call_id.as_ref() == Some(id))?;
    Some(AnsweredCall { call, output })
}
