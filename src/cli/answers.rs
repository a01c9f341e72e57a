//! `deja how`, `files`, `fix`, `friction` and `blame`, which are asked and printed alike.

use std::io::{IsTerminal, Read, Write};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::filters::FilterArgs;
use super::ui::{BOLD, Bar, DIM, ID, Ui};
use super::{json, table};
use crate::answers::{self, Answer};
use crate::app::App;
use crate::history::{History, SessionFilter};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::escape_controls;

const MAX_INPUT: u64 = 32 << 20;

#[derive(clap::Args, Debug)]
pub struct Scope {
    /// How many at most
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    limit: Option<u16>,
    /// Look in every project, and not only in the one that you are in
    #[arg(long)]
    all_projects: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

impl Scope {
    pub fn limit(&self, default: usize) -> usize {
        self.limit.map_or(default, usize::from)
    }

    /// Outside any project, all count.
    pub fn filter(&self, history: &History) -> Result<SessionFilter> {
        let mut filter = self.filters.resolve(history)?;
        if !self.all_projects && filter.projects.is_none() {
            filter.projects = history
                .project_at(&history.app.env.cwd)
                .map(|here| vec![here]);
        }
        Ok(filter)
    }

    pub fn explain_empty(&self, history: &History, nothing: &str) -> Result<String> {
        let is_narrowed =
            self.filter(history)?.projects.is_some() && self.filters.project.is_none();
        let wider = if is_narrowed {
            " `--all-projects` looks beyond this project."
        } else {
            ""
        };
        Ok(self
            .filters
            .explain_empty(history)?
            .unwrap_or(format!("{nothing}{wider}")))
    }
}

/// Show the commands that worked for something, most used first
#[derive(clap::Args, Debug)]
pub struct HowArgs {
    /// What you want done, such as `run the integration tests`
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

/// Show the files that work on a topic has touched
#[derive(clap::Args, Debug)]
pub struct FilesArgs {
    /// The topic
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

/// Show what was done after this error before, and whether the command then passed
///
/// It looks in every project. Paths, line numbers, times and ids in the error do not matter.
#[derive(clap::Args, Debug)]
pub struct FixArgs {
    /// The error; or pipe in a command's whole output
    query: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

/// List the errors that keep coming back, in every project
#[derive(clap::Args, Debug)]
pub struct FrictionArgs {
    #[command(flatten)]
    scope: Scope,
}

/// Name the sessions behind a file, some of its lines, or a commit, and say why they did it
///
/// It matches recorded edits against the code and its git history, so it works on old history too.
#[derive(clap::Args, Debug)]
pub struct BlameArgs {
    /// PATH, PATH:LINE, PATH:LINE-LINE, or a commit
    target: String,
    /// List every session, and not only ten
    #[arg(long)]
    all: bool,
    /// Accepted for scripts written for deja-vu; lines are always attributed
    #[arg(long, hide = true)]
    attribution: bool,
    #[arg(long, hide = true)]
    git_note: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn how(ui: &mut Ui, env: &Env, HowArgs { query, scope }: HowArgs) -> Result<()> {
    let nothing = "No command that worked matches. Try other words, or the program's name.";
    ask(ui, env, &scope, ("commands", nothing), |history, filter| {
        answers::working_commands(history, &query.join(" "), filter, scope.limit(8))
    })
}

pub fn files(ui: &mut Ui, env: &Env, FilesArgs { query, scope }: FilesArgs) -> Result<()> {
    let nothing = "No session on that topic touched a file. Try other words.";
    ask(ui, env, &scope, ("files", nothing), |history, filter| {
        answers::files_for_topic(history, &query.join(" "), filter, scope.limit(10))
    })
}

pub fn fix(ui: &mut Ui, env: &Env, FixArgs { query, mut scope }: FixArgs) -> Result<()> {
    let mut error = query.join(" ");
    if matches!(error.as_str(), "" | "-") && !std::io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        std::io::stdin()
            .take(MAX_INPUT + 1)
            .read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_INPUT,
            "the input is longer than {} MiB; pipe in its end",
            MAX_INPUT >> 20
        );
        error = anstream::adapter::strip_str(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'),
        )
        .to_string();
    }
    ensure!(
        !error.trim().is_empty(),
        "give the error, or pipe it in: `make 2>&1 | deja fix`"
    );
    scope.all_projects = true;
    let nothing = "No earlier session met this error and did something about it. `deja search` looks at all text.";
    ask(ui, env, &scope, ("fixes", nothing), |history, filter| {
        answers::past_fixes(history, &error, filter, scope.limit(3), false)
    })
}

pub fn friction(ui: &mut Ui, env: &Env, FrictionArgs { mut scope }: FrictionArgs) -> Result<()> {
    scope.all_projects = true;
    let nothing = "No error has come up in more than one session.";
    ask(ui, env, &scope, ("errors", nothing), |history, filter| {
        answers::recurring_errors(history, filter, scope.limit(10))
    })
}

pub fn blame(ui: &mut Ui, env: &Env, args: BlameArgs) -> Result<()> {
    if args.git_note {
        bail!(
            "deja does not write to your repository; for a note, run `deja blame HEAD | git notes add -F -`"
        );
    }
    let (scope, width) = (&args.scope, ui.width());
    let limit = if args.all {
        usize::MAX
    } else {
        scope.limit(10)
    };
    let (output, notes) = App::open(env)?.query_history(&Bar::new(), |history| {
        let mut blamed =
            answers::blame::blame(history, &args.target, &scope.filter(history)?, limit)?;
        if let Some(note) = blamed
            .caveats
            .last_mut()
            .filter(|_| blamed.answers.is_empty())
        {
            *note = scope.explain_empty(history, note)?;
        }
        let output = match scope.json {
            true => serde_json::to_string_pretty(&objects(history, &blamed.answers)?)? + "\n",
            false => listing(history, &blamed.answers, width),
        };
        Ok((output, blamed.caveats))
    })?;
    notes.into_iter().for_each(|note| ui.note(note));
    emit(ui, env, &output, scope.json)
}

/// `key` names the list in JSON, and `nothing` is said if it is empty.
pub fn ask(
    ui: &mut Ui,
    env: &Env,
    scope: &Scope,
    (key, nothing): (&str, &str),
    find: impl for<'h> Fn(&'h History, &SessionFilter) -> Result<Vec<Answer<'h>>>,
) -> Result<()> {
    let width = ui.width();
    let (output, note) = App::open(env)?.query_history(&Bar::new(), |history| {
        let found = find(history, &scope.filter(history)?)?;
        let output = match scope.json {
            true => serde_json::to_string_pretty(&json!({"schema_version": json::SCHEMA_VERSION, key: objects(history, &found)?}))? + "\n",
            false => listing(history, &found, width),
        };
        Ok((output, found.is_empty().then(|| scope.explain_empty(history, nothing)).transpose()?))
    })?;
    note.into_iter().for_each(|note| ui.note(note));
    emit(ui, env, &output, scope.json)
}

fn emit(ui: &mut Ui, env: &Env, output: &str, is_json: bool) -> Result<()> {
    if is_json || output.is_empty() {
        return ui.raw(output);
    }
    ui.page(env);
    Ok(ui.write_all(output.as_bytes())?)
}

fn objects(history: &History, answers: &[Answer]) -> Result<Vec<Value>> {
    let object = |answer: &Answer| {
        let mut object = json::without_empty(json!({"turn": answer.turn, "time": answer.time}));
        object["session"] = json::session(history, answer.row)?;
        for (name, value) in answer
            .json_fields
            .iter()
            .filter(|(_, value)| !value.is_null() && *value != "")
        {
            object[name] = value.clone();
        }
        Ok(object)
    };
    answers.iter().map(object).collect()
}

fn listing(history: &History, answers: &[Answer], width: Option<usize>) -> String {
    let entry = |answer: &Answer| {
        let mut text = format!("{BOLD}{}{BOLD:#}\n", escape_controls(&answer.headline));
        for (label, detail) in &answer.details {
            let label = if label.is_empty() {
                String::new()
            } else {
                format!("{DIM}{label:7}{DIM:#}")
            };
            text += &format!("    {label}{}\n", escape_controls(detail));
        }
        let (row, id) = (answer.row, history.short_id(answer.row));
        let turn = answer
            .turn
            .map(|turn| format!(" turn {turn}"))
            .unwrap_or_default();
        let about = [
            row.key.agent.clone(),
            dates::format_age(answer.time.unwrap_or(row.updated)),
            row.title.clone(),
        ]
        .join(" · ");
        let about = table::fit(
            &escape_controls(&about),
            width.map(|width| width.saturating_sub(id.len() + turn.len() + 6)),
        );
        text + &format!(
            "    {ID}{}{ID:#}{turn}  {DIM}{}{DIM:#}\n",
            escape_controls(&id),
            crate::util::text::ellipsize(&about, 140)
        )
    };
    answers.iter().map(entry).collect::<Vec<_>>().join("\n")
}
