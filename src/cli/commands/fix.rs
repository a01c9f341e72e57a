//! `deja fix`, which finds what earlier sessions did about an error.

use std::io::{self, IsTerminal, Read};

use anyhow::{Result, ensure};

use crate::answers;
use crate::cli::args::QuestionArgs;
use crate::cli::question::Question;
use crate::cli::ui::Ui;
use crate::util::env::Env;

const DEFAULT_LIMIT: usize = 3;
const MAX_INPUT_BYTES: u64 = 32 << 20;
const QUESTION: Question = Question {
    json_key: "fixes",
    empty_message: "No earlier session met this error and did something about it. `deja search` looks at all text.",
};

/// Show how an error was fixed before
///
/// Shows what earlier sessions did after the same error, and whether the failing command then
/// passed. It always searches all projects. Paths, line numbers, timestamps and IDs in the error
/// are ignored when matching.
#[derive(clap::Args, Debug)]
pub struct FixArgs {
    /// The error message; omit it to read standard input, as in `make 2>&1 | deja fix`
    query: Vec<String>,
    #[command(flatten)]
    question: QuestionArgs,
}

pub fn run(ui: &mut Ui, env: &Env, mut args: FixArgs) -> Result<()> {
    let mut error = args.query.join(" ");
    if matches!(error.as_str(), "" | "-") && !io::stdin().is_terminal() {
        error = read_piped_output()?;
    }
    ensure!(
        !error.trim().is_empty(),
        "give the error, or pipe it in: `make 2>&1 | deja fix`"
    );
    args.question.all_projects = true;
    let limit = args.question.limit_or(DEFAULT_LIMIT);
    QUESTION.ask(ui, env, &args.question, |history, filter| {
        answers::past_fixes(history, &error, filter, limit, false)
    })
}

/// Reads a command's output from standard input, without a byte order mark or ANSI escapes.
fn read_piped_output() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "the input is longer than {} MiB; pipe in its end",
        MAX_INPUT_BYTES >> 20
    );
    let text = String::from_utf8_lossy(&bytes);
    Ok(anstream::adapter::strip_str(text.trim_start_matches('\u{feff}')).to_string())
}
