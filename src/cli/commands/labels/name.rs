//! `deja name`, which gives a session a name that works wherever its id does.

use std::collections::BTreeMap;

use anyhow::Result;

use super::LabelFlags;
use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::labels::LabelEdit;
use crate::model::Labels;
use crate::util::env::Env;

/// Give a session a name that works wherever its ID does
///
/// Without NAME, it prints the session's name. Names are kept in the archive, and are synced.
#[derive(clap::Args, Debug)]
pub struct NameArgs {
    /// The session's ID, a unique prefix of it, or its present name
    #[arg(required_unless_present = "list")]
    id: Option<String>,
    /// The new name
    name: Vec<String>,
    /// Take the name even if another session has it
    #[arg(long, requires = "name")]
    force: bool,
    /// Remove the session's name
    #[arg(long, conflicts_with = "name")]
    remove: bool,
    /// List the named sessions of all projects
    #[arg(long, conflicts_with_all = ["id", "remove"])]
    list: bool,
    #[command(flatten)]
    flags: LabelFlags,
}

pub fn run(ui: &mut Ui, env: &Env, args: NameArgs) -> Result<()> {
    let app = App::open(env)?;
    let Some(id) = args.id else {
        return list_names(ui, &app, &args.flags);
    };
    let name = args.name.join(" ");
    let edit = if args.remove {
        LabelEdit::RemoveName
    } else if args.name.is_empty() {
        return args
            .flags
            .show(ui, &app, &id, "name", |labels| labels.name.as_slice());
    } else {
        LabelEdit::SetName {
            name: &name,
            may_take: args.force,
        }
    };
    let describe = |labels: &Labels| match &labels.name {
        Some(name) => format!("is named {name}"),
        None => "has no name".to_owned(),
    };
    args.flags.edit(ui, &app, &[id], edit, describe).map(drop)
}

fn list_names(ui: &mut Ui, app: &App, flags: &LabelFlags) -> Result<()> {
    let history = app.fresh_history(&TerminalProgress::new())?;
    let rows = flags.select(&history, |labels| labels.name.is_some())?;
    let advice = "No session has a name. `deja name ID NAME` gives one.";
    flags.print_list(ui, &history, &rows, advice)?;

    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for name in rows.iter().filter_map(|row| row.labels.name.as_ref()) {
        *counts.entry(name.to_lowercase()).or_default() += 1;
    }
    for (name, count) in counts.into_iter().filter(|(_, count)| *count > 1) {
        ui.note(format!(
            "{count} sessions are named {name:?}. `deja name ID {name:?} --force` leaves it with one."
        ));
    }
    Ok(())
}
