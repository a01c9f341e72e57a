//! `deja export`, which prints all of a session as JSON Lines or Markdown.

use std::path::Path;

use anyhow::Result;

use crate::cli::args::SessionExportArgs;
use crate::cli::ui::Ui;
use crate::export::{MarkdownDetail, write_json_lines, write_markdown};
use crate::util::env::Env;

/// Export a complete session as JSON Lines or Markdown
///
/// Unlike `deja share`, this includes all tool output and undone turns. Secrets are redacted.
#[derive(clap::Args, Debug)]
pub struct ExportArgs {
    #[command(flatten)]
    export: SessionExportArgs,
    /// The output format [default: markdown if --out ends in .md, otherwise jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<ExportFormat>,
}

/// The values of `--format`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ExportFormat {
    /// JSON Lines, which `deja import` reads
    #[value(alias = "json")]
    Jsonl,
    /// Markdown, for people to read
    #[value(alias = "md")]
    Markdown,
}

impl ExportFormat {
    /// Chooses the format by the extension of the output file, if there is one.
    fn default_for(path: Option<&Path>) -> Self {
        match path.and_then(Path::extension) {
            Some(extension) if extension.eq_ignore_ascii_case("md") => Self::Markdown,
            _ => Self::Jsonl,
        }
    }
}

pub fn run(ui: &mut Ui, env: &Env, args: ExportArgs) -> Result<()> {
    let default_format = ExportFormat::default_for(args.export.out.as_deref());
    let format = args.format.unwrap_or(default_format);
    args.export
        .write_with(ui, env, |history, row, out| match format {
            ExportFormat::Jsonl => write_json_lines(history, row, out),
            ExportFormat::Markdown => write_markdown(history, row, MarkdownDetail::Full, out),
        })
}
