//! `deja how`, which finds shell commands that have worked for a task.

use anyhow::Result;

use crate::answers;
use crate::cli::args::QuestionArgs;
use crate::cli::question::Question;
use crate::cli::ui::Ui;
use crate::util::env::Env;

const DEFAULT_LIMIT: usize = 8;
const QUESTION: Question = Question {
    json_key: "commands",
    empty_message: "No command that worked matches. Try other words, or the program's name.",
};

/// Find shell commands that worked for a task, most used first
#[derive(clap::Args, Debug)]
pub struct HowArgs {
    /// The task, such as `run the integration tests`
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    question: QuestionArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: HowArgs) -> Result<()> {
    let task = args.query.join(" ");
    let limit = args.question.limit_or(DEFAULT_LIMIT);
    QUESTION.ask(ui, env, &args.question, |history, filter| {
        answers::working_commands(history, &task, filter, limit)
    })
}
