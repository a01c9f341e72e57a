//! Classifies the `exec` tool of the agents in which it runs a shell command. The shared table of
//! tools cannot list it, because Codex uses that name for a tool that runs a script.

use super::tool_calls;
use crate::agents::api::Event;
use crate::model::ToolClass;

const TOOL: &str = "exec";

/// Makes each call of `exec` a command, or an edit if it applies a patch.
pub fn classify_as_shell(events: &mut [Event]) {
    for event in events {
        if let Event::Message(call) = event
            && call.tool.as_deref() == Some(TOOL)
            && let Some(args) = call.args.take()
        {
            let id = call.call_id.as_deref();
            *call =
                tool_calls::call_message_with_class(ToolClass::Command, TOOL, id, args, call.time);
        }
    }
}
