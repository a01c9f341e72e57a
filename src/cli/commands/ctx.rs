//! `deja ctx`, which prints the digest of one session.

use std::io::Write;

use anyhow::{Context, Result};

use crate::app::App;
use crate::cli::args::FilterArgs;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::recall;
use crate::util::env::Env;

/// Print a session summary to give to an agent as context
#[derive(clap::Args, Debug)]
pub struct CtxArgs {
    /// A session ID, or a search query whose best match is used
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: CtxArgs) -> Result<()> {
    let query = args.query.join(" ");
    let digest = App::open(env)?.query_history(&TerminalProgress::new(), |history| {
        recall::digest_of_best_match(history, &query, &args.filters.to_filter(history))
    })?;
    let digest = digest.with_context(|| {
        format!("no session matches {query:?}; try other words, or an id from `deja log`")
    })?;
    Ok(writeln!(ui, "{}", digest.text)?)
}
