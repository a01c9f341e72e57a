//! `deja tag` and `deja untag`, which put sessions into the groups that `--tag` selects.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::LabelFlags;
use crate::app::App;
use crate::cli::output::json::SCHEMA_VERSION;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{DIM, NAME};
use crate::cli::output::table::print_table;
use crate::cli::ui::Ui;
use crate::labels::LabelEdit;
use crate::model::Labels;
use crate::util::env::Env;
use crate::util::text::pluralize;

/// Tag a session or a note, so that --tag finds it
///
/// Without TAG, it prints the session's tags. Tags are kept in the archive, and are synced.
#[derive(clap::Args, Debug)]
pub struct TagArgs {
    /// The session's ID, a unique prefix of it, or its name
    #[arg(required_unless_present = "list")]
    id: Option<String>,
    /// The tags to add
    #[arg(value_name = "TAG")]
    tags: Vec<String>,
    /// List every tag, with the number of sessions that have it
    #[arg(long, conflicts_with = "id")]
    list: bool,
    #[command(flatten)]
    flags: LabelFlags,
}

/// Remove tags from a session or a note
#[derive(clap::Args, Debug)]
pub struct UntagArgs {
    /// The session's ID, a unique prefix of it, or its name
    id: String,
    /// The tags to remove
    #[arg(value_name = "TAG", required = true)]
    tags: Vec<String>,
    #[command(flatten)]
    flags: LabelFlags,
}

pub fn tag(ui: &mut Ui, env: &Env, args: TagArgs) -> Result<()> {
    let app = App::open(env)?;
    let Some(id) = args.id else {
        return list_tags(ui, &app, &args.flags);
    };
    if args.tags.is_empty() {
        return args.flags.show(ui, &app, &id, "tag", |labels| &labels.tags);
    }
    let edit = LabelEdit::AddTags(&args.tags);
    args.flags
        .edit(ui, &app, &[id], edit, describe_tags)
        .map(drop)
}

pub fn untag(ui: &mut Ui, env: &Env, args: UntagArgs) -> Result<()> {
    let edit = LabelEdit::RemoveTags(&args.tags);
    args.flags
        .edit(ui, &App::open(env)?, &[args.id], edit, describe_tags)
        .map(drop)
}

fn describe_tags(labels: &Labels) -> String {
    match labels.tags.is_empty() {
        true => "has no tags".to_owned(),
        false => format!("is tagged #{}", labels.tags.join(" #")),
    }
}

fn list_tags(ui: &mut Ui, app: &App, flags: &LabelFlags) -> Result<()> {
    let history = app.fresh_history(&TerminalProgress::new())?;
    let rows = flags.select(&history, |labels| !labels.tags.is_empty())?;
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for tag in rows.iter().flat_map(|row| &row.labels.tags) {
        *counts.entry(tag).or_default() += 1;
    }
    if flags.json {
        let to_json = |(tag, count)| json!({"tag": tag, "sessions": count});
        let tags: Vec<_> = counts.into_iter().map(to_json).collect();
        return ui.print_json(&json!({"schema_version": SCHEMA_VERSION, "tags": tags}));
    }
    if counts.is_empty() {
        ui.note("No session has a tag. `deja tag ID TAG` adds one.");
    }
    let cells = counts
        .into_iter()
        .map(|(tag, count)| [tag.clone(), pluralize(count, "session")]);
    print_table(ui, [NAME, DIM], cells.collect())
}
