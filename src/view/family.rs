//! The sessions that one came from and gave rise to.

use anyhow::Result;

use crate::history::History;
use crate::index::Row;
use crate::model::{Kind, Role};

pub struct Family<'h> {
    pub parent: Option<&'h Row>,
    /// Forks and sub-agents, oldest first.
    pub children: Vec<&'h Row>,
}

impl<'h> Family<'h> {
    pub fn of(history: &'h History, row: &Row) -> Self {
        let rows = || {
            let all = history.rows().map(|(_, other)| other);
            all.filter(|other| other.key.harness == row.key.harness)
        };
        let is_child = |other: &&Row| other.parent.as_ref() == Some(&row.key.id);
        let mut children: Vec<_> = rows().filter(is_child).collect();
        children.sort_by_key(|child| (child.started, &child.key));
        Self {
            parent: rows().find(|other| row.parent.as_ref() == Some(&other.key.id)),
            children,
        }
    }

    /// Each relative, with what it is to this session.
    pub fn members(&self) -> impl Iterator<Item = (&'static str, &'h Row)> {
        let children = self.children.iter().map(|child| match child.kind {
            Kind::Subagent => ("sub-agent", *child),
            _ => ("fork", *child),
        });
        let parent = self.parent.map(|parent| ("parent", parent));
        parent.into_iter().chain(children)
    }

    /// Each sub-agent with the task that it was given, by which the call that started it is known.
    pub fn tasks(&self, history: &History) -> Result<Vec<(String, &'h Row)>> {
        let mut tasks = Vec::new();
        for &child in self.children.iter().filter(|c| c.kind == Kind::Subagent) {
            let stored = history.open(child)?;
            let turns = stored.turns()?;
            let own = turns.iter().find(|turn| !turn.flags.inherited);
            if let Some(part) = own.and_then(|turn| turn.parts.first()) {
                let first = stored.message(part, 0)?;
                tasks.extend((first.role == Role::User).then_some((first.text, child)));
            }
        }
        Ok(tasks)
    }
}
