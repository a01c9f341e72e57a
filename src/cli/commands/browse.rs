//! `deja browse`, which is also what `deja` without arguments runs on a terminal.

use std::ffi::OsString;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::{self, Ui};
use crate::tui::{self, BrowserState};
use crate::util::env::Env;

/// A function that parses and runs a deja command line, without the program's name.
pub type RunCommandLine = fn(&mut Ui, Vec<OsString>) -> Result<()>;

/// Search and read sessions in an interactive terminal UI
///
/// Running `deja` without arguments in a terminal does the same.
#[derive(clap::Args, Debug, Default)]
pub struct BrowseArgs {
    /// The initial search query
    query: Vec<String>,
}

/// Shows the terminal UI until the user quits. The UI changes nothing itself: for an action such
/// as resuming a session, it closes and returns a command line, which is run here before it reopens.
pub fn run(
    ui: &mut Ui,
    env: &Env,
    args: BrowseArgs,
    run_command_line: RunCommandLine,
) -> Result<()> {
    ensure!(
        ui::is_interactive(),
        "the screen needs a terminal; in a script, use `deja search` or `deja log`"
    );
    let is_first_run = App::open(env)?.archive.tips()?.is_empty();
    if is_first_run {
        ui.note("Archiving your agents' history for the first time.");
    }
    let mut should_offer_install = is_first_run;
    let mut state = BrowserState::new(&args.query.join(" "));
    loop {
        let app = App::open(env)?;
        let history = app.fresh_history(&TerminalProgress::new())?;
        let Some(command) = tui::run(&history, &mut state, should_offer_install)? else {
            return Ok(());
        };
        should_offer_install = false;
        drop(history);
        let outcome = run_command_line(ui, command.args.iter().map(Into::into).collect());
        ui.finish()?;
        state.report_outcome(outcome.map(|()| command.success_message));
    }
}
