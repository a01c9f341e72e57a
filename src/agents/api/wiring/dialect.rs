//! How an agent's hook events and replies differ from Claude Code's.
//!
//! A hook tells its agent from the event and not from a flag, because several agents also run the
//! hooks that were installed for Claude Code.

use serde_json::{Value, json};

/// The conventions of one agent's hooks.
#[derive(Clone, Copy)]
pub struct HookDialect {
    /// A field that all of this agent's events have, and no other agent's.
    pub marker_field: &'static str,
    /// The JSON pointer to the session's id, if it is not under a usual name.
    pub session_id: Option<&'static str>,
    /// The JSON pointer to the session's directory, if it is not `cwd`.
    pub directory: Option<&'static str>,
    /// Finds the user's prompt, for an agent whose events do not have it.
    pub find_prompt: Option<fn(&Value) -> Option<String>>,
    /// The format of a reply, unless a flag asks for another.
    pub reply: ReplyFormat,
    /// The events on which the agent discards what a hook prints.
    pub discards_reply_on: &'static [&'static str],
}

impl HookDialect {
    /// Claude Code's conventions, which apply unless an event has another agent's marker.
    pub const STANDARD: Self = Self {
        marker_field: "",
        session_id: None,
        directory: None,
        find_prompt: None,
        reply: ReplyFormat::NestedJson,
        discards_reply_on: &[],
    };

    /// Returns the format of the reply to an event. `flagged` is the one that the hook's command
    /// asks for.
    pub fn reply_format(
        &self,
        flagged: Option<ReplyFormat>,
        event_name: Option<&str>,
    ) -> ReplyFormat {
        match flagged.unwrap_or(self.reply) {
            // VS Code runs Copilot CLI's hooks but takes Claude Code's replies. It has no marker
            // field, but of those two agents only VS Code names the event.
            ReplyFormat::FlatJson if event_name.is_some() => ReplyFormat::NestedJson,
            format => format,
        }
    }
}

impl Default for HookDialect {
    fn default() -> Self {
        Self::STANDARD
    }
}

/// How an agent expects a hook to print the context that it adds.
#[derive(Clone, Copy, PartialEq)]
pub enum ReplyFormat {
    /// Only the text.
    Plain,
    /// A JSON object with `additionalContext`.
    FlatJson,
    /// The same field inside `hookSpecificOutput`.
    NestedJson,
    /// A JSON object with `additional_context`.
    SnakeCaseJson,
    /// A JSON object with `injectSteps`. A hook with nothing to add prints an empty object.
    InjectedSteps,
}

impl ReplyFormat {
    /// Returns the reply that gives `context` to the agent.
    pub fn render(self, event_name: &str, context: &str) -> String {
        match self {
            Self::Plain => context.to_owned(),
            Self::FlatJson => json!({"additionalContext": context}).to_string(),
            Self::NestedJson => {
                let output = json!({"hookEventName": event_name, "additionalContext": context});
                json!({"hookSpecificOutput": output}).to_string()
            }
            Self::SnakeCaseJson => {
                json!({"continue": true, "additional_context": context}).to_string()
            }
            Self::InjectedSteps => {
                json!({"injectSteps": [{"ephemeralMessage": context}]}).to_string()
            }
        }
    }
}
