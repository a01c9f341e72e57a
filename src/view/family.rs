//! Finds the sessions that are linked to a session: its parent, its forks and its subagents.

use anyhow::Result;

use crate::history::History;
use crate::index::SessionRow;
use crate::model::{Role, SessionKind};

/// The parent and the direct children of one session.
pub struct SessionFamily<'h> {
    pub parent: Option<&'h SessionRow>,
    /// The session's forks and subagents, oldest first.
    pub children: Vec<&'h SessionRow>,
}

/// A subagent's session and the prompt that it was started with.
pub struct SubagentTask<'h> {
    pub prompt: String,
    pub session: &'h SessionRow,
}

impl<'h> SessionFamily<'h> {
    /// Finds the relatives of `row`. They can be of other agents, as after `deja resume --in`.
    pub fn of(history: &'h History, row: &SessionRow) -> Self {
        let is_child = |other: &&SessionRow| {
            other.parent.as_ref() == Some(&row.key.id)
                && other.parent_key().as_ref() == Some(&row.key)
                && !other.is_memory_file()
        };
        let rows = history.rows().map(|(_, other)| other);
        let mut children: Vec<_> = rows.filter(is_child).collect();
        children.sort_by_key(|child| (child.started, &child.key));
        Self {
            parent: row.parent_key().and_then(|key| history.row_of(&key)),
            children,
        }
    }

    /// Lists each relative with its label: `parent`, `fork`, `sub-agent` or `note`.
    pub fn members(&self) -> impl Iterator<Item = (&'static str, &'h SessionRow)> {
        let children = self.children.iter().map(|child| match child.kind {
            _ if child.note_state.is_some() => ("note", *child),
            SessionKind::Subagent => ("sub-agent", *child),
            _ => ("fork", *child),
        });
        let parent = self.parent.map(|parent| ("parent", parent));
        parent.into_iter().chain(children)
    }

    /// Reads each subagent's first prompt, which identifies the tool call that started it.
    pub fn subagent_tasks(&self, history: &History) -> Result<Vec<SubagentTask<'h>>> {
        let mut tasks = Vec::new();
        for &child in self
            .children
            .iter()
            .filter(|child| child.kind == SessionKind::Subagent)
        {
            let stored = history.open_session(child)?;
            let turns = stored.turns()?;
            let first_own_turn = turns.iter().find(|turn| !turn.flags.is_inherited);
            if let Some(part) = first_own_turn.and_then(|turn| turn.parts.first()) {
                let first = stored.first_message_in_part(part)?;
                if first.role == Role::User {
                    tasks.push(SubagentTask {
                        prompt: first.text,
                        session: child,
                    });
                }
            }
        }
        Ok(tasks)
    }
}
