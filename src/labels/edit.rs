//! Turns what the user asked for into label changes, and saves them.

use anyhow::{Context, Result, bail, ensure};

use super::validate::{MAX_TAGS, checked_name, checked_tags};
use super::writer::{PendingChange, write_changes};
use crate::app::App;
use crate::history::History;
use crate::index::{Index, SessionRow};
use crate::model::{SessionKey, normalize_tag};
use crate::redact::Redactor;
use crate::util::progress::Progress;

/// What to do to the labels of a session.
#[derive(Clone, Copy)]
pub enum LabelEdit<'a> {
    /// Gives it a name. One that another session has is refused, unless `may_take` is set.
    SetName {
        name: &'a str,
        may_take: bool,
    },
    RemoveName,
    SetStarred(bool),
    SetPinned(bool),
    AddTags(&'a [String]),
    RemoveTags(&'a [String]),
}

/// What an edit did besides the obvious.
#[derive(Default)]
pub struct EditReport {
    /// The short ids of the sessions that lost the name to the edited one.
    pub previous_owners: Vec<String>,
    /// A secret was removed from the name or from a tag.
    pub is_redacted: bool,
}

/// Applies an edit to each of the listed sessions, or to none if one of them is refused.
///
/// An edit that changes nothing here is saved too, since it may overrule another machine's.
pub fn edit_labels(
    app: &App,
    keys: &[SessionKey],
    edit: LabelEdit,
    progress: &dyn Progress,
) -> Result<EditReport> {
    // The labels are read under the lock, so that two commands cannot both take a free name.
    let lock = app.lock(progress)?;
    app.update_index(&lock, false, progress)?;
    let history = History::new(app, Index::open(&app.index_dir())?)?;
    let rules = app.archive.removal_rules()?;
    let mut planner = EditPlanner {
        history: &history,
        redactor: app.config.redactor(&rules.scrubs)?,
        changes: Vec::new(),
        report: EditReport::default(),
    };
    for key in keys {
        let row = history.row_of(key);
        planner.plan(row.with_context(|| format!("{key} is gone"))?, edit)?;
    }
    write_changes(&history, &lock, &planner.changes)?;
    app.update_index(&lock, false, progress)?;
    Ok(planner.report)
}

/// Checks an edit, and collects the changes that it needs.
struct EditPlanner<'h> {
    history: &'h History<'h>,
    redactor: Redactor,
    changes: Vec<PendingChange<'h>>,
    report: EditReport,
}

impl<'h> EditPlanner<'h> {
    fn plan(&mut self, row: &'h SessionRow, edit: LabelEdit) -> Result<()> {
        let mut pending = PendingChange::new(row);
        let change = &mut pending.change;
        match edit {
            LabelEdit::SetName { name, may_take } => {
                change.name = Some(self.claim_name(row, name, may_take)?);
            }
            LabelEdit::RemoveName => change.name = Some(String::new()),
            LabelEdit::SetStarred(is_starred) => change.starred = Some(is_starred),
            LabelEdit::SetPinned(is_pinned) => {
                self.ensure_pinnable(row, is_pinned)?;
                change.pinned = Some(is_pinned);
            }
            LabelEdit::AddTags(typed) => change.added_tags = self.tags_to_add(row, typed)?,
            LabelEdit::RemoveTags(typed) => {
                change.removed_tags = self.tags_to_remove(row, typed)?;
            }
        }
        self.changes.push(pending);
        Ok(())
    }

    /// Returns the name to store, and takes it from the sessions that have it if that is allowed.
    fn claim_name(&mut self, row: &SessionRow, typed: &str, may_take: bool) -> Result<String> {
        let history = self.history;
        let checked = checked_name(history, typed)?;
        let name = self.redactor.redact_str(&checked).into_owned();
        self.report.is_redacted = name != checked;
        for owner in history.sessions_named(&name) {
            if owner.key == row.key {
                continue;
            }
            let id = history.short_id(owner);
            ensure!(
                may_take,
                "session {id} has the name {name:?}; choose another, or add --force to move it"
            );
            let mut removal = PendingChange::new(owner);
            removal.change.name = Some(String::new());
            self.changes.push(removal);
            self.report.previous_owners.push(id);
        }
        Ok(name)
    }

    fn ensure_pinnable(&self, row: &SessionRow, is_pinned: bool) -> Result<()> {
        let id = self.history.short_id(row);
        match row.note_state {
            None => bail!(
                "{id} is a session, and only notes are pinned; `deja promote {id}` makes a note of it"
            ),
            Some(state) if is_pinned && state.is_outdated() => bail!(
                "note {id} is {state}, so it is not recalled; `deja promote {id}` accepts it again"
            ),
            Some(_) => Ok(()),
        }
    }

    fn tags_to_add(&mut self, row: &SessionRow, typed: &[String]) -> Result<Vec<String>> {
        let tags = checked_tags(typed, &self.redactor)?;
        let is_changed = |text: &String| self.redactor.redact_str(text) != text.as_str();
        self.report.is_redacted = typed.iter().any(is_changed);
        let new_count = tags.iter().filter(|tag| !row.labels.has_tag(tag)).count();
        ensure!(
            row.labels.tags.len() + new_count <= MAX_TAGS,
            "a session can have at most {MAX_TAGS} tags; `deja untag` removes some"
        );
        Ok(tags)
    }

    /// Fails for a tag that the session lacks, since that is probably a typing mistake.
    fn tags_to_remove(&self, row: &SessionRow, typed: &[String]) -> Result<Vec<String>> {
        if let Some(missing) = typed.iter().find(|tag| !row.labels.has_tag(tag)) {
            let id = self.history.short_id(row);
            bail!(
                "{id} has no tag {missing:?}, so nothing was changed; `deja tag {id}` lists its tags"
            );
        }
        Ok(typed.iter().map(|tag| normalize_tag(tag)).collect())
    }
}
