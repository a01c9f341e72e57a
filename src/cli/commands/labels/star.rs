//! `deja star` and `deja unstar`, which mark the sessions that `--starred` selects.

use anyhow::Result;

use super::LabelFlags;
use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::labels::LabelEdit;
use crate::util::env::Env;

/// Star a session, so that --starred finds it
#[derive(clap::Args, Debug)]
pub struct StarArgs {
    /// The IDs, ID prefixes or names of the sessions
    #[arg(value_name = "ID", required_unless_present = "list")]
    ids: Vec<String>,
    /// List the starred sessions of all projects
    #[arg(long, conflicts_with = "ids")]
    list: bool,
    #[command(flatten)]
    flags: LabelFlags,
}

/// Remove a session's star
#[derive(clap::Args, Debug)]
pub struct UnstarArgs {
    /// The IDs, ID prefixes or names of the sessions
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    #[command(flatten)]
    flags: LabelFlags,
}

pub fn star(ui: &mut Ui, env: &Env, args: StarArgs) -> Result<()> {
    let app = App::open(env)?;
    if args.list {
        let history = app.fresh_history(&TerminalProgress::new())?;
        let rows = args.flags.select(&history, |labels| labels.is_starred)?;
        let advice = "No session is starred. `deja star ID` stars one.";
        return args.flags.print_list(ui, &history, &rows, advice);
    }
    let edit = LabelEdit::SetStarred(true);
    args.flags
        .edit(ui, &app, &args.ids, edit, |_| "is starred".to_owned())
        .map(drop)
}

pub fn unstar(ui: &mut Ui, env: &Env, args: UnstarArgs) -> Result<()> {
    let app = App::open(env)?;
    let edit = LabelEdit::SetStarred(false);
    args.flags
        .edit(ui, &app, &args.ids, edit, |_| "is not starred".to_owned())
        .map(drop)
}
