//! Keeps the archive's label changes in the session table, and works out the labels they add up to.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::numbers::ProjectNumber;
use super::table::{IndexedCopy, SessionTable};
use crate::archive::{Archive, Oid, Repo, StoredSession};
use crate::model::{Labels, SessionKey};
use crate::util::text::to_single_line;

/// Another machine may have written anything, so a name or a tag is cut to this length.
const MAX_LABEL_BYTES: usize = 512;

/// An archived `LabelChange`, in a form that the table's encoding can hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct IndexedLabelChange {
    project: ProjectNumber,
    tree: Oid,
    /// The key under which the labelled session is listed.
    session: SessionKey,
    time: Timestamp,
    /// The change's own id, which orders changes that have the same time.
    id: String,
    name: Option<String>,
    starred: Option<bool>,
    pinned: Option<bool>,
    added_tags: Vec<String>,
    removed_tags: Vec<String>,
}

impl IndexedLabelChange {
    fn read(repo: Repo, copy: &IndexedCopy) -> Result<Self> {
        let record = StoredSession::open(repo, copy.tree)?.session()?;
        let change = record.labels.context("it has no labels")?;
        let clean = |text: &String| to_single_line(text, MAX_LABEL_BYTES);
        Ok(Self {
            project: copy.project,
            tree: copy.tree,
            session: change.listed_key(),
            time: record.started,
            id: record.id,
            name: change.name.as_ref().map(clean),
            starred: change.starred,
            pinned: change.pinned,
            added_tags: change.added_tags.iter().map(clean).collect(),
            removed_tags: change.removed_tags.iter().map(clean).collect(),
        })
    }

    /// Applies the change. The changes of a session must be applied in the table's order.
    pub(super) fn apply_to(&self, labels: &mut Labels) {
        if let Some(name) = &self.name {
            labels.name = (!name.is_empty()).then(|| name.clone());
        }
        labels.is_starred = self.starred.unwrap_or(labels.is_starred);
        labels.is_pinned = self.pinned.unwrap_or(labels.is_pinned);
        labels.tags.retain(|tag| !self.removed_tags.contains(tag));
        for tag in &self.added_tags {
            if !labels.tags.contains(tag) {
                labels.tags.push(tag.clone());
            }
        }
    }
}

impl SessionTable {
    /// Returns a session's label changes, oldest first. Every machine has them in this order.
    pub(super) fn label_changes_of(&self, key: &SessionKey) -> &[IndexedLabelChange] {
        let all = &self.label_changes;
        let start = all.partition_point(|change| change.session < *key);
        let end = all.partition_point(|change| change.session <= *key);
        &all[start..end]
    }

    /// Returns the time of a session's last label change, if it has one.
    pub fn last_label_time(&self, key: &SessionKey) -> Option<Timestamp> {
        self.label_changes_of(key).last().map(|change| change.time)
    }

    /// Replaces the label changes of `projects` with `copies`, and reads only those that are new.
    /// Returns the sessions that have gained or lost a change.
    pub(super) fn replace_label_changes(
        &mut self,
        archive: &Archive,
        projects: &HashSet<ProjectNumber>,
        copies: &[IndexedCopy],
    ) -> HashSet<SessionKey> {
        let mut outdated: HashMap<_, _> = self
            .label_changes
            .extract_if(.., |change| projects.contains(&change.project))
            .map(|change| ((change.project, change.tree), change))
            .collect();
        let mut relabelled = HashSet::new();
        let mut seen = HashSet::new();
        for copies in copies.chunk_by(|a, b| a.project == b.project) {
            let mut repo = None;
            for copy in copies {
                let place = (copy.project, copy.tree);
                if !seen.insert(place) {
                    continue;
                }
                if let Some(known) = outdated.remove(&place) {
                    self.label_changes.push(known);
                    continue;
                }
                let opened = repo
                    .take()
                    .map_or_else(|| archive.open_repo(&self.project(copy.project).id), Ok);
                let change = opened
                    .and_then(|opened| IndexedLabelChange::read(repo.insert(opened).clone(), copy));
                match change {
                    Ok(change) => {
                        relabelled.insert(change.session.clone());
                        self.label_changes.push(change);
                    }
                    Err(error) => {
                        let key = &copy.location.key;
                        self.read_errors
                            .push(format!("label change {key}: {error:#}"));
                    }
                }
            }
        }
        relabelled.extend(outdated.into_values().map(|change| change.session));
        self.label_changes.sort_by(|a, b| {
            (&a.session, a.time, &a.id, a.tree).cmp(&(&b.session, b.time, &b.id, b.tree))
        });
        relabelled
    }
}
