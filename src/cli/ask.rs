//! Questions to the person at the terminal.

use std::io::{IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};

use super::ui::Ui;
use crate::redact::MAX_SCRUB_BYTES;

/// Fails unless the answer is yes.
pub fn confirm(ui: &mut Ui, question: &str) -> Result<()> {
    ensure!(
        std::io::stdin().is_terminal(),
        "nothing was changed; pass --yes to go ahead without being asked"
    );
    ui.flush()?;
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was changed"
    );
    Ok(())
}

/// One line that is not echoed, or else all of standard input.
pub fn secret(prompt: &str) -> Result<String> {
    if std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(prompt)?);
    }
    let (mut bytes, limit) = (Vec::new(), 2 * MAX_SCRUB_BYTES);
    std::io::stdin()
        .take(limit as u64)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() < limit,
        "standard input is longer than {} KiB",
        MAX_SCRUB_BYTES >> 10
    );
    let text = String::from_utf8(bytes).context("standard input is not UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
