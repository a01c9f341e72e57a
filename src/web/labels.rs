//! Shows a session's name, star and tags, and changes them at the request of `labels.js`.

use anyhow::{Context, Result, bail};
use maud::{Markup, html};

use super::document::SafeText;
use super::routes::{LABELS_PATH, PageReply};
use super::urls::{self, QueryParams};
use crate::app::App;
use crate::index::SessionRow;
use crate::labels::{LabelEdit, edit_labels};
use crate::util::progress::SilentProgress;

/// With this status, the page asks whether to take the name from the session that has it.
const NAME_TAKEN_STATUS: u16 = 409;

/// Renders a session's labels as badges.
pub fn render_badges(row: &SessionRow) -> Markup {
    let labels = &row.labels;
    html! {
        @if labels.is_starred { span.star role="img" aria-label="Starred" { "★" } }
        @if labels.is_pinned { span.badge { "pinned" } }
        @if let Some(name) = &labels.name { span.badge.name { (SafeText(name)) } }
        @for tag in &labels.tags { span.badge { "#" (SafeText(tag)) } }
    }
}

/// Renders the controls that change a session's labels, with a remark on the last change.
pub fn render_editor(row: &SessionRow, remark: &str) -> Markup {
    let labels = &row.labels;
    let url = urls::url_with_query(LABELS_PATH, &[("id", &row.key.to_string())]);
    html! {
        div #labels data-url=(url) {
            button #star data-do="label" data-edit=(if labels.is_starred { "unstar" } else { "star" })
                aria-pressed=(labels.is_starred) aria-label="Star" title="Star" {
                @if labels.is_starred { "★" } @else { "☆" }
            }
            form data-edit="name" {
                input #name name="value" value=[&labels.name] placeholder="Add a name" aria-label="Name"
                    autocomplete="off" enterkeyhint="done";
            }
            @if labels.is_pinned { span.tag { "pinned" } }
            @for tag in &labels.tags {
                span.tag {
                    a href=(urls::url_with_query("sessions", &[("tag", tag)])) { "#" (SafeText(tag)) }
                    button data-do="label" data-edit="untag" data-value=(tag)
                        aria-label={ "Remove the tag " (SafeText(tag)) } { "×" }
                }
            }
            form data-edit="tag" {
                input #tag name="value" placeholder="Add a tag" aria-label="New tag" autocomplete="off"
                    enterkeyhint="done";
            }
            p.note role="status" { (remark) }
        }
    }
}

/// Applies the `edit` that the parameters name, and replies with the session's new controls.
pub fn change_labels(app: &App, params: &QueryParams) -> Result<PageReply> {
    let history = app.indexed_history()?;
    let row = history.find_session(params.get("id").context("no session was named")?, None)?;
    let value = params.get("value").unwrap_or_default().trim();
    let tags = [value.to_owned()];
    let edit = match params.get("edit").unwrap_or_default() {
        "star" => LabelEdit::SetStarred(true),
        "unstar" => LabelEdit::SetStarred(false),
        "name" if value.is_empty() => LabelEdit::RemoveName,
        kind @ ("name" | "take-name") => {
            let may_take = kind == "take-name";
            let mut owners = history.sessions_named(value).into_iter();
            if let Some(owner) = owners.find(|owner| owner.key != row.key && !may_take) {
                let question = format!("“{}” has this name. Move it here?", owner.title);
                return Ok(PageReply::message(NAME_TAKEN_STATUS, &question));
            }
            LabelEdit::SetName {
                name: value,
                may_take,
            }
        }
        "tag" => LabelEdit::AddTags(&tags),
        "untag" => LabelEdit::RemoveTags(&tags),
        other => bail!("there is no edit called {other:?}"),
    };
    let keys = [row.key.clone()];
    drop(history);
    let remark = match edit_labels(app, &keys, edit, &SilentProgress)?.is_redacted {
        true => "A secret was removed from it.",
        false => "",
    };
    let history = app.indexed_history()?;
    let row = history.row_of(&keys[0]).context("the session is gone")?;
    Ok(PageReply {
        status: 200,
        body: render_editor(row, remark).into_string(),
    })
}
