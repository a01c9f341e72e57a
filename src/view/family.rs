//! The sessions that one came from and gave rise to.

use anyhow::Result;

use crate::history::History;
use crate::index::SessionRow;
use crate::model::{Role, SessionKind};

pub struct SessionFamily<'h> {
    pub parent: Option<&'h SessionRow>,
    /// Forks and sub-agents, oldest first.
    pub children: Vec<&'h SessionRow>,
}

impl<'h> SessionFamily<'h> {
    pub fn of(history: &'h History, row: &SessionRow) -> Self {
        let rows = || {
            let all = history.rows().map(|(_, other)| other);
            all.filter(|other| other.key.agent == row.key.agent)
        };
        let is_child = |other: &&SessionRow| other.parent.as_ref() == Some(&row.key.id);
        let mut children: Vec<_> = rows().filter(is_child).collect();
        children.sort_by_key(|child| (child.started, &child.key));
        Self {
            parent: rows().find(|other| row.parent.as_ref() == Some(&other.key.id)),
            children,
        }
    }

    /// Each relative, with what it is to this session.
    pub fn members(&self) -> impl Iterator<Item = (&'static str, &'h SessionRow)> {
        let children = self.children.iter().map(|child| match child.kind {
            SessionKind::Subagent => ("sub-agent", *child),
            _ => ("fork", *child),
        });
        let parent = self.parent.map(|parent| ("parent", parent));
        parent.into_iter().chain(children)
    }

    /// Each sub-agent with the task that it was given, by which the call that started it is known.
    pub fn subagent_tasks(&self, history: &History) -> Result<Vec<(String, &'h SessionRow)>> {
        let mut tasks = Vec::new();
        for &child in self
            .children
            .iter()
            .filter(|c| c.kind == SessionKind::Subagent)
        {
            let stored = history.open_session(child)?;
            let turns = stored.turns()?;
            let own = turns.iter().find(|turn| !turn.flags.is_inherited);
            if let Some(part) = own.and_then(|turn| turn.parts.first()) {
                let first = stored.message_in_part(part, 0)?;
                tasks.extend((first.role == Role::User).then_some((first.text, child)));
            }
        }
        Ok(tasks)
    }
}
