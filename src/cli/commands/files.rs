//! `deja files`, which finds the files that sessions on a topic have touched.

use anyhow::Result;

use crate::answers;
use crate::cli::args::QuestionArgs;
use crate::cli::question::Question;
use crate::cli::ui::Ui;
use crate::util::env::Env;

const DEFAULT_LIMIT: usize = 10;
const QUESTION: Question = Question {
    json_key: "files",
    empty_message: "No session on that topic touched a file. Try other words.",
};

/// List the files that sessions about a topic worked on
#[derive(clap::Args, Debug)]
pub struct FilesArgs {
    /// The topic, such as `rate limiting`
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    question: QuestionArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: FilesArgs) -> Result<()> {
    let topic = args.query.join(" ");
    let limit = args.question.limit_or(DEFAULT_LIMIT);
    QUESTION.ask(ui, env, &args.question, |history, filter| {
        answers::files_for_topic(history, &topic, filter, limit)
    })
}
