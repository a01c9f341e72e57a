//! `deja browse`, and plain `deja` on a terminal.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::ui::{Bar, Ui};
use crate::app::App;
use crate::tui::{self, BrowserState};
use crate::util::env::Env;

/// Search and read the history on an interactive screen, as `deja` alone does
#[derive(clap::Args, Debug, Default)]
pub struct BrowseArgs {
    /// What to look for at first
    query: Vec<String>,
}

pub fn is_possible() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

/// The screen changes nothing itself. It closes with a command for us to run, and then reopens.
pub fn run(ui: &mut Ui, env: &Env, args: BrowseArgs) -> Result<()> {
    ensure!(
        is_possible(),
        "the screen needs a terminal; in a script, use `deja search` or `deja log`"
    );
    let mut is_first_run = App::open(env)?.archive.tips()?.is_empty();
    if is_first_run {
        ui.note("Archiving your agents' history for the first time.");
    }
    let mut state = BrowserState::new(&args.query.join(" "));
    loop {
        let deja = App::open(env)?;
        let history = deja.fresh_history(&Bar::new())?;
        let offer_wiring = std::mem::take(&mut is_first_run);
        let Some(command) = tui::run(&history, &mut state, offer_wiring)? else {
            return Ok(());
        };
        drop(history);
        let outcome = super::dispatch(ui, command.args.iter().map(Into::into).collect());
        ui.finish()?;
        state.report_outcome(outcome.map(|()| command.success_message));
    }
}
