//! `deja restore`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::answers::{Scope, ask};
use super::output;
use super::ui::{Bar, Ui};
use crate::answers::TargetFile;
use crate::answers::restore::{FileVersionKind, file_versions};
use crate::app::App;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// How far back a whole file is looked for when no span is named.
const LOOKED_AT: usize = 200;

/// List, or recover, what agents wrote into a file or took out of it, committed or not
#[derive(clap::Args, Debug)]
pub struct RestoreArgs {
    /// The file. It need not exist any more
    path: String,
    /// Recover the version with this number in the list
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    span: Option<u16>,
    /// Write it to this file. Without --span, that is the latest whole version
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(ui: &mut Ui, env: &Env, args: RestoreArgs) -> Result<()> {
    let (file, scope) = (TargetFile::new(env, &args.path), &args.scope);
    let nothing = format!(
        "No agent is on record as having read or changed {}.",
        file.name
    );
    if args.span.is_none() && args.out.is_none() {
        return ask(ui, env, scope, ("versions", &nothing), |history, filter| {
            let versions = file_versions(history, &file, filter, scope.limit(20))?;
            Ok((1..)
                .zip(&versions)
                .map(|(span, version)| version.to_answer(span))
                .collect())
        });
    }
    let (text, head, redacted) = App::open(env)?.query_history(&Bar::new(), |history| {
        let span = args.span.map(usize::from);
        let versions = file_versions(
            history,
            &file,
            &scope.filter(history)?,
            span.unwrap_or(LOOKED_AT),
        )?;
        anyhow::ensure!(
            !versions.is_empty(),
            scope.explain_empty(history, &nothing)?
        );
        let whole = versions
            .iter()
            .position(|version| version.kind != FileVersionKind::Replaced)
            .map(|at| at + 1);
        let span = span
            .or(whole)
            .context("only parts of that file are on record; choose one with --span")?;
        let version = versions.get(span - 1).with_context(|| {
            format!(
                "there is no span {span}; the list ends at {}",
                versions.len()
            )
        })?;
        Ok((
            version.text.clone(),
            version.to_answer(span).headline,
            version.is_redacted(),
        ))
    })?;
    match &args.out {
        Some(path) => {
            output::write_file(&env.absolute_path(path), args.force, |file| {
                Ok(file.write_all(text.as_bytes())?)
            })?;
            ui.note(format!("Wrote {} from span {head}.", path.display()));
        }
        None if std::io::stdout().is_terminal() => write!(ui, "{}", escape_controls(&text))?,
        None => ui.raw(&text)?,
    }
    if redacted {
        ui.note("deja: a secret in this text was redacted when it was archived; look for `[redacted:` and put it back");
    }
    Ok(())
}
