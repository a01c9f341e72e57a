//! `deja scrub`, which removes one string from all archived and future history.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::prompt::read_secret;
use crate::cli::purge_remote::purge_remote;
use crate::cli::ui::Ui;
use crate::forget;
use crate::util::env::Env;
use crate::util::text::pluralize;

/// Remove a leaked secret from all past and future history
///
/// Reads the string from standard input and redacts it on this machine, on the sync remote and on
/// your other machines. deja stores only a salted hash of it. You should still revoke the secret.
#[derive(clap::Args, Debug)]
pub struct ScrubArgs {
    /// Ignored, for symmetry with `forget`; scrub never asks for confirmation
    #[arg(long, short, hide = true)]
    yes: bool,
}

pub fn run(ui: &mut Ui, env: &Env, _: ScrubArgs) -> Result<()> {
    let app = App::open(env)?;
    let progress = TerminalProgress::new();
    let secret = read_secret("The string to scrub: ")?;
    ensure!(
        !secret.is_empty(),
        "give the string on standard input, where the shell's history does not see it"
    );
    let scrubbed_sessions = forget::scrub(&app, &app.lock(&progress)?, &secret, &progress)?;
    if scrubbed_sessions == 0 {
        writeln!(
            ui,
            "No archived session holds that string. It is removed from whatever comes later."
        )?;
    } else {
        writeln!(
            ui,
            "Scrubbed it from {}, and from whatever comes later. The agents' own files still hold it.",
            pluralize(scrubbed_sessions, "session")
        )?;
    }
    purge_remote(ui, env)
}
