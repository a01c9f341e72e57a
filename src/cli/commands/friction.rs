//! `deja friction`, which lists the errors that several sessions have run into.

use anyhow::Result;

use crate::answers;
use crate::cli::args::QuestionArgs;
use crate::cli::question::Question;
use crate::cli::ui::Ui;
use crate::util::env::Env;

const DEFAULT_LIMIT: usize = 10;
const QUESTION: Question = Question {
    json_key: "errors",
    empty_message: "No error has come up in more than one session.",
};

/// List recurring errors across all projects
#[derive(clap::Args, Debug)]
pub struct FrictionArgs {
    #[command(flatten)]
    question: QuestionArgs,
}

pub fn run(ui: &mut Ui, env: &Env, mut args: FrictionArgs) -> Result<()> {
    args.question.all_projects = true;
    let limit = args.question.limit_or(DEFAULT_LIMIT);
    QUESTION.ask(ui, env, &args.question, |history, filter| {
        answers::recurring_errors(history, filter, limit)
    })
}
