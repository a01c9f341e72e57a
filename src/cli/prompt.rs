//! Asks the user at the terminal for a confirmation or a secret.

use std::fmt;
use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};

use super::ui::Ui;
use crate::redact::MAX_SCRUB_BYTES;

/// The error of [`confirm`] when the user answers no.
#[derive(Debug)]
pub struct Declined;

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("nothing was changed")
    }
}

/// Asks a yes-or-no question. It fails unless there is a terminal and the answer is yes.
pub fn confirm(ui: &mut Ui, question: &str) -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was changed; pass --yes to go ahead without being asked"
    );
    ui.flush()?;
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        Declined
    );
    Ok(())
}

/// Reads one line from the terminal without echoing it. If standard input is piped, it reads all
/// of that instead, and trims it.
pub fn read_secret(prompt: &str) -> Result<String> {
    if io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(prompt)?);
    }
    let limit = 2 * MAX_SCRUB_BYTES;
    let mut bytes = Vec::new();
    io::stdin().take(limit as u64).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() < limit,
        "standard input is longer than {} KiB",
        MAX_SCRUB_BYTES >> 10
    );
    let text = String::from_utf8(bytes).context("standard input is not UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
