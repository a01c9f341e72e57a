//! Runs a question about past work and prints its answers. `deja how`, `files`, `fix`, `friction`
//! and `restore` differ only in the query that they pass in.

use anyhow::Result;
use serde_json::json;

use super::args::QuestionArgs;
use super::output::answers::{answers_to_json, format_answers, print_formatted};
use super::output::json::SCHEMA_VERSION;
use super::output::progress::TerminalProgress;
use super::ui::Ui;
use crate::answers::Answer;
use crate::app::App;
use crate::history::{History, SessionFilter};
use crate::util::env::Env;

/// The wording of one kind of question.
pub struct Question<'a> {
    /// The key of the list of answers in the `--json` output.
    pub json_key: &'a str,
    /// The note to print if there is no answer and the filters do not explain why.
    pub empty_message: &'a str,
}

impl Question<'_> {
    /// Calls `find_answers` on the up-to-date history, and prints what it returns.
    pub fn ask(
        &self,
        ui: &mut Ui,
        env: &Env,
        args: &QuestionArgs,
        find_answers: impl for<'h> Fn(&'h History, &SessionFilter) -> Result<Vec<Answer<'h>>>,
    ) -> Result<()> {
        let width = ui.width();
        // The query runs again if the index proves damaged, so it must not print anything.
        let query = |history: &History| {
            let answers = find_answers(history, &args.to_filter(history))?;
            let output = if args.json {
                let answers = answers_to_json(history, &answers)?;
                let object = json!({"schema_version": SCHEMA_VERSION, self.json_key: answers});
                serde_json::to_string_pretty(&object)? + "\n"
            } else {
                format_answers(history, &answers, width)
            };
            let note = if answers.is_empty() {
                Some(args.explain_empty(history, self.empty_message)?)
            } else {
                None
            };
            Ok((output, note))
        };
        let (output, note) = App::open(env)?.query_history(&TerminalProgress::new(), query)?;
        if let Some(note) = note {
            ui.note(note);
        }
        print_formatted(ui, env, &output, args.json)
    }
}
