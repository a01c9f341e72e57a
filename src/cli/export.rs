//! `deja share` and `deja export`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::filters::harness_id;
use super::output;
use super::ui::{Bar, Ui};
use crate::app::App;
use crate::export;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Print a session's conversation as Markdown, redacted, to paste somewhere
///
/// It has the prompts, replies, commands and errors. Read it first: redaction knows secrets, not
/// what is private.
#[derive(clap::Args, Debug)]
pub struct ShareArgs {
    /// The session's id, or its first characters
    id: String,
    /// The agent, if two have a session with this id
    #[arg(long, visible_alias = "agent", value_name = "ID")]
    harness: Option<String>,
    /// Write it to this file
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "out")]
    force: bool,
}

/// Print all of a session, redacted, as JSON lines or Markdown
#[derive(clap::Args, Debug)]
pub struct ExportArgs {
    #[command(flatten)]
    session: ShareArgs,
    /// By default JSON lines, unless --out ends in .md
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// What `deja import` takes
    #[value(alias = "json")]
    Jsonl,
    #[value(alias = "md")]
    Markdown,
}

pub fn share(ui: &mut Ui, env: &Env, args: ShareArgs) -> Result<()> {
    write(ui, env, &args, Format::Markdown, false)
}

pub fn export(ui: &mut Ui, env: &Env, args: ExportArgs) -> Result<()> {
    let ends_in_md = args
        .session
        .out
        .as_ref()
        .and_then(|out| out.extension())
        .is_some_and(|end| end.eq_ignore_ascii_case("md"));
    write(
        ui,
        env,
        &args.session,
        args.format.unwrap_or(if ends_in_md {
            Format::Markdown
        } else {
            Format::Jsonl
        }),
        true,
    )
}

fn write(ui: &mut Ui, env: &Env, args: &ShareArgs, format: Format, full: bool) -> Result<()> {
    let deja = App::open(env)?;
    let history = deja.fresh_history(&Bar::new())?;
    let row = history.find(&args.id, args.harness.as_deref().map(harness_id).as_deref())?;
    let fill = |out: &mut dyn Write| match format {
        Format::Jsonl => export::json_lines(&history, row, out),
        Format::Markdown => export::markdown(&history, row, full, out),
    };
    match &args.out {
        Some(path) => output::write_file(&env.absolute_path(path), args.force, fill),
        None if std::io::stdout().is_terminal() => {
            ui.page(env);
            fill(&mut Harmless(ui))
        }
        None => fill(&mut std::io::stdout().lock()),
    }
}

/// Takes whole strings only, as `write!` gives them.
struct Harmless<'a>(&'a mut Ui);

impl Write for Harmless<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0
            .write_all(escape_controls(&String::from_utf8_lossy(bytes)).as_bytes())
            .map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
