//! `deja restore`, which lists or recovers the versions of a file that sessions have recorded.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::answers::TargetFile;
use crate::answers::restore::{FileVersionKind, file_versions};
use crate::app::App;
use crate::cli::args::QuestionArgs;
use crate::cli::output::file::write_file;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::question::Question;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::util::env::Env;
use crate::util::text::escape_controls;

const DEFAULT_LIST_LIMIT: usize = 20;
/// Without `--span`, this many of the latest versions are searched for one of the whole file.
const MAX_VERSIONS_SEARCHED: usize = 200;

/// List or recover earlier versions of a file from sessions
///
/// Sessions record what agents read from a file, wrote to it and removed from it, even if it was
/// never committed. Without --span or --out, this lists those versions, newest first.
#[derive(clap::Args, Debug)]
pub struct RestoreArgs {
    /// The path of the file, which may have been deleted
    path: String,
    /// Recover the version with this number in the list
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    span: Option<u16>,
    /// Write the version to this file; without --span, write the latest complete version
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Overwrite the output file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    question: QuestionArgs,
}

/// The version of the file that the user asked for.
struct RecoveredVersion {
    text: String,
    /// The version's first line in the list.
    headline: String,
    is_redacted: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: RestoreArgs) -> Result<()> {
    let file = TargetFile::new(env, &args.path);
    if args.span.is_none() && args.out.is_none() {
        return list_versions(ui, env, &file, &args.question);
    }
    let version = App::open(env)?.query_history(&TerminalProgress::new(), |history| {
        recover_version(history, &file, &args)
    })?;
    if let Some(path) = &args.out {
        write_file(&env.absolute_path(path), args.force, |out| {
            Ok(out.write_all(version.text.as_bytes())?)
        })?;
        ui.note(format!(
            "Wrote {} from span {}.",
            path.display(),
            version.headline
        ));
    } else if std::io::stdout().is_terminal() {
        write!(ui, "{}", escape_controls(&version.text))?;
    } else {
        ui.print_raw(&version.text)?;
    }
    if version.is_redacted {
        ui.note("deja: a secret in this text was redacted when it was archived; look for `[redacted:` and put it back");
    }
    Ok(())
}

/// Prints the versions, numbered from 1 as `--span` takes them.
fn list_versions(ui: &mut Ui, env: &Env, file: &TargetFile, args: &QuestionArgs) -> Result<()> {
    let question = Question {
        json_key: "versions",
        empty_message: &no_versions_message(file),
    };
    question.ask(ui, env, args, |history, filter| {
        let versions = file_versions(history, file, filter, args.limit_or(DEFAULT_LIST_LIMIT))?;
        let numbered = (1..).zip(&versions);
        Ok(numbered
            .map(|(span, version)| version.to_answer(span))
            .collect())
    })
}

/// Returns the version that `--span` names, or else the latest one that holds the whole file.
fn recover_version(
    history: &History,
    file: &TargetFile,
    args: &RestoreArgs,
) -> Result<RecoveredVersion> {
    let requested_span = args.span.map(usize::from);
    let filter = args.question.to_filter(history);
    let limit = requested_span.unwrap_or(MAX_VERSIONS_SEARCHED);
    let versions = file_versions(history, file, &filter, limit)?;
    ensure!(
        !versions.is_empty(),
        args.question
            .explain_empty(history, &no_versions_message(file))?
    );
    let latest_whole_span = versions
        .iter()
        .position(|version| version.kind != FileVersionKind::Replaced)
        .map(|index| index + 1);
    let span = requested_span
        .or(latest_whole_span)
        .context("only parts of that file are on record; choose one with --span")?;
    let last_span = versions.len();
    let version = versions
        .get(span - 1)
        .with_context(|| format!("there is no span {span}; the list ends at {last_span}"))?;
    Ok(RecoveredVersion {
        text: version.text.clone(),
        headline: version.to_answer(span).headline,
        is_redacted: version.is_redacted(),
    })
}

fn no_versions_message(file: &TargetFile) -> String {
    format!(
        "No agent is on record as having read or changed {}.",
        file.name
    )
}
