//! Recognises the messages in which an agent calls deja itself.

use std::collections::HashSet;

use super::origin::TextOrigin;
use crate::model::Message;

/// Detects an agent's calls to deja and their outputs. They are kept out of search and recall,
/// because recalled text would otherwise be recalled again as if it were new history.
#[derive(Default)]
pub struct DejaCallDetector {
    /// The ids of the shell commands seen so far that run deja.
    call_ids: HashSet<String>,
}

impl DejaCallDetector {
    /// Returns whether the message is a call to deja or the output of one. Pass the messages in
    /// order, because a command's output is recognised by the id of its call.
    pub fn is_deja_activity(&mut self, message: &Message) -> bool {
        if TextOrigin::of(message) == TextOrigin::Command && runs_deja(&message.text) {
            self.call_ids.extend(message.call_id.clone());
        }
        let call_id = message.call_id.as_ref();
        message.tool.as_deref().is_some_and(is_deja_tool)
            || call_id.is_some_and(|id| self.call_ids.contains(id))
    }
}

/// Matches deja's MCP tool under whatever prefix an agent gives it, as in `mcp__deja__deja`.
fn is_deja_tool(name: &str) -> bool {
    name.split(['_', '-', '.', ':']).any(|word| word == "deja")
}

fn runs_deja(command: &str) -> bool {
    command.split(['&', ';', '\n']).any(|step| {
        let program = step.split_whitespace().next().unwrap_or_default();
        matches!(
            program.rsplit(['/', '\\']).next(),
            Some("deja" | "deja.exe")
        )
    })
}
