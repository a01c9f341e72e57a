//! `deja share`, which prints the conversation of a session as Markdown.

use anyhow::Result;

use crate::cli::args::SessionExportArgs;
use crate::cli::ui::Ui;
use crate::export::{MarkdownDetail, write_markdown};
use crate::util::env::Env;

/// Print a session as redacted Markdown for sharing
///
/// The output contains the prompts, replies, commands and errors. Review it before you share it:
/// redaction removes secrets such as API keys, but not other private information.
#[derive(clap::Args, Debug)]
pub struct ShareArgs {
    #[command(flatten)]
    export: SessionExportArgs,
}

pub fn run(ui: &mut Ui, env: &Env, args: ShareArgs) -> Result<()> {
    args.export.write_with(ui, env, |history, row, out| {
        write_markdown(history, row, MarkdownDetail::Brief, out)
    })
}
