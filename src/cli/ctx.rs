//! `deja ctx`.

use std::io::Write;

use anyhow::{Context, Result};

use super::filters::FilterArgs;
use super::ui::{Bar, Ui};
use crate::app::App;
use crate::history::History;
use crate::recall;
use crate::util::env::Env;

/// Print a digest of one session, to give to an agent
#[derive(clap::Args, Debug)]
pub struct CtxArgs {
    /// A session's id, or words that find it
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: CtxArgs) -> Result<()> {
    let text = args.query.join(" ");
    let digest = |history: &History| {
        recall::digest_of_best_match(history, &text, &args.filters.resolve(history)?)
    };
    let digest = App::open(env)?.query_history(&Bar::new(), digest)?;
    let digest = digest.with_context(|| {
        format!("no session matches {text:?}; try other words, or an id from `deja log`")
    })?;
    Ok(writeln!(ui, "{}", digest.text)?)
}
