//! The words that views use for agents, speakers and turn flags.

use crate::agents;
use crate::index::SessionRow;
use crate::model::{Role, TurnFlags};
use crate::search::Snippet;

/// Returns an agent's display name. An unknown id is returned unchanged, because an archive can
/// hold sessions of an agent that only a later deja knows.
pub fn agent_name(id: &str) -> &str {
    agents::find(id).map_or(id, |agent| agent.name())
}

/// Says where a snippet is from, as in `turn 3, user`, or for a file `old version 2`.
pub fn snippet_label(row: &SessionRow, snippet: &Snippet, separator: &str) -> String {
    let turn = row.turn_label(snippet.position.turn);
    match row.is_memory_file() {
        true => turn,
        false => format!("{turn}{separator}{}", snippet_speaker(snippet)),
    }
}

/// Names the author of the message that a snippet quotes, such as `user` or `Bash output`.
fn snippet_speaker(snippet: &Snippet) -> String {
    let tool = snippet.tool.as_deref().unwrap_or("tool");
    match snippet.role {
        Role::User => "user".into(),
        Role::Assistant => "assistant".into(),
        Role::Summary => "summary".into(),
        Role::ToolCall => tool.into(),
        Role::ToolOutput => format!("{tool} output"),
    }
}

/// Lists a label for each flag that is set on a turn.
pub fn turn_flag_labels(flags: TurnFlags) -> impl Iterator<Item = &'static str> {
    let labels = [
        (flags.is_undone, "undone"),
        (flags.is_inherited, "inherited"),
        (flags.is_superseded, "dropped by the agent"),
    ];
    labels
        .into_iter()
        .filter_map(|(is_set, label)| is_set.then_some(label))
}
