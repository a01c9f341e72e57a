//! `deja blame`, which finds the sessions behind a file, some of its lines or a commit.

use anyhow::{Result, ensure};

use crate::answers::blame::blame;
use crate::app::App;
use crate::cli::args::QuestionArgs;
use crate::cli::output::answers::{answers_to_json, format_answers, print_formatted};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::util::env::Env;

const DEFAULT_LIMIT: usize = 10;

/// Show which sessions wrote a file, line or commit, and why
///
/// deja compares the edits recorded in sessions with the code and its git history, so this also
/// works for sessions from before you installed deja.
#[derive(clap::Args, Debug)]
pub struct BlameArgs {
    /// A file (PATH), a line (PATH:LINE), a range of lines (PATH:LINE-LINE), or a commit
    target: String,
    /// Show all matching sessions instead of the first 10
    #[arg(long)]
    all: bool,
    /// Ignored, for compatibility with deja-vu; lines are always attributed
    #[arg(long, hide = true)]
    attribution: bool,
    /// Not supported; deja-vu wrote a git note with this flag
    #[arg(long, hide = true)]
    git_note: bool,
    #[command(flatten)]
    question: QuestionArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: BlameArgs) -> Result<()> {
    ensure!(
        !args.git_note,
        "deja does not write to your repository; for a note, run `deja blame HEAD | git notes add -F -`"
    );
    let question = &args.question;
    let limit = if args.all {
        usize::MAX
    } else {
        question.limit_or(DEFAULT_LIMIT)
    };
    let width = ui.width();
    let query = |history: &History| {
        let mut result = blame(history, &args.target, &question.to_filter(history), limit)?;
        // Without an answer, the last caveat says that nothing was found.
        if result.answers.is_empty()
            && let Some(caveat) = result.caveats.last_mut()
        {
            *caveat = question.explain_empty(history, caveat)?;
        }
        let output = if question.json {
            serde_json::to_string_pretty(&answers_to_json(history, &result.answers)?)? + "\n"
        } else {
            format_answers(history, &result.answers, width)
        };
        Ok((output, result.caveats))
    };
    let (output, caveats) = App::open(env)?.query_history(&TerminalProgress::new(), query)?;
    for caveat in caveats {
        ui.note(caveat);
    }
    print_formatted(ui, env, &output, question.json)
}
