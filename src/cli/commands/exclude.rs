//! `deja exclude`, which adds, lists and removes the rules that keep folders out of deja.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::browse::RunCommandLine;
use crate::app::App;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::styles::{DIM, NAME, PLAIN};
use crate::cli::output::table::print_table;
use crate::cli::prompt::Declined;
use crate::cli::ui::Ui;
use crate::config::SettingOrigin;
use crate::doctor::{RuleMatches, match_rules};
use crate::history::History;
use crate::privacy::{self, ExcludeFile, Purpose};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};
use crate::vectors;

/// Keep a folder and everything below it out of the archive
///
/// Sessions that visit the folder are no longer archived, shown, recalled or synced. Those that
/// are archived already stay there, hidden, unless you agree to forget them.
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct ExcludeArgs {
    /// The folders to exclude
    #[arg(value_name = "PATH", group = "what")]
    paths: Vec<String>,
    /// Exclude the projects with this name or glob, such as 'acme-*'; can be repeated
    #[arg(long, value_name = "PATTERN", group = "what")]
    name: Vec<String>,
    /// Also delete the matching sessions that are archived already
    #[arg(long)]
    forget: bool,
    /// With --forget, do not ask for confirmation
    #[arg(long, short, requires = "forget")]
    yes: bool,
    /// List the rules and what each one matches
    #[arg(long, group = "what", exclusive = true)]
    list: bool,
    /// Remove the rule with this text, or the one for this folder
    #[arg(long, value_name = "RULE", group = "what", exclusive = true)]
    remove: Option<String>,
}

/// Returns whether the words after `exclude` are this command's arguments, and not a search.
pub fn accepts_words(words: &[OsString]) -> bool {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let is_own_flag = |word: &str| {
        let name = word.split('=').next().unwrap_or(word);
        ["--name", "--forget", "--list", "--remove", "--help", "-h"].contains(&name)
    };
    let is_path = |word: &str| {
        let starts = [
            "./",
            "../",
            ".\\",
            "..\\",
            "$HOME",
            "${HOME}",
            "%USERPROFILE%",
        ];
        privacy::is_absolute(word)
            || starts.iter().any(|start| word.starts_with(start))
            || Path::new(word).is_dir()
    };
    let is_argument = |word: &str| is_path(word) || ["--yes", "-y"].contains(&word);
    words.iter().any(|word| is_own_flag(word))
        || (!words.is_empty() && words.iter().all(|word| is_argument(word)))
}

pub fn run(ui: &mut Ui, env: &Env, args: ExcludeArgs, run_command: RunCommandLine) -> Result<()> {
    if args.list {
        list_rules(ui, env)
    } else if let Some(rule) = &args.remove {
        remove_rule(ui, env, rule)
    } else {
        let archived_keys = add_rules(ui, env, &args)?;
        offer_to_forget(ui, &archived_keys, &args, run_command)
    }
}

/// Adds the rules and shows what they match. It returns the keys of their archived sessions.
fn add_rules(ui: &mut Ui, env: &Env, args: &ExcludeArgs) -> Result<Vec<String>> {
    let mut texts = args.name.clone();
    for path in &args.paths {
        texts.push(privacy::rule_for_path(env, path)?);
    }
    // The rules are saved first, so that refreshing the history archives nothing that they cover.
    let mut file = ExcludeFile::read(env)?;
    let mut additions = Vec::new();
    for text in &texts {
        additions.push((text.trim(), file.add(text)?));
    }
    file.save()?;

    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?.with_hidden();
    vectors::remove_outdated(&app)?;
    let all_matches = match_rules(&history);
    let mut keys = Vec::new();
    for (text, is_new) in additions {
        let Some(matches) = all_matches.iter().find(|matches| matches.rule.text == text) else {
            continue;
        };
        let verb = if is_new {
            "Excluded"
        } else {
            "Already excluded"
        };
        let line = format!("{verb} {text}: {}.", describe_matches(&history, matches));
        writeln!(ui, "{}", escape_controls(&line))?;
        for warning in &matches.rule.warnings {
            ui.note(warning);
        }
        keys.extend(
            matches
                .archived
                .iter()
                .map(|row| row.archived_key().to_string()),
        );
    }
    keys.sort();
    keys.dedup();
    Ok(keys)
}

/// Runs `deja forget` on the sessions if the user asked for that or can be asked.
fn offer_to_forget(
    ui: &mut Ui,
    keys: &[String],
    args: &ExcludeArgs,
    run_command: RunCommandLine,
) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    if args.forget || (io::stdin().is_terminal() && io::stdout().is_terminal()) {
        let mut command = vec![OsString::from("forget")];
        command.extend(keys.iter().map(|key| format!("--session={key}").into()));
        command.extend(args.yes.then(|| "--yes".into()));
        match run_command(ui, command) {
            Err(error) if error.is::<Declined>() => {}
            result => return result,
        }
    }
    ui.note(
        "What is archived is hidden now, but stays in the archive and on any sync remote. To delete it, repeat this command with --forget.",
    );
    Ok(())
}

fn list_rules(ui: &mut Ui, env: &Env) -> Result<()> {
    let app = App::open(env)?;
    let history = app.fresh_history(&TerminalProgress::new())?.with_hidden();
    let all_matches = match_rules(&history);
    if all_matches.is_empty() {
        ui.note("No folder is excluded. `deja exclude PATH` adds one.");
    }
    let rows = all_matches.iter().map(|matches| {
        let scope = if matches.is_sync_only {
            "not synced; "
        } else {
            ""
        };
        [
            matches.rule.text.clone(),
            describe_origin(env, &matches.rule.origin),
            format!("{scope}{}", describe_matches(&history, matches)),
        ]
    });
    print_table(ui, [NAME, DIM, PLAIN], rows.collect())?;
    for warning in &app.exclusions.warnings {
        ui.note(warning);
    }
    Ok(())
}

/// Removes a rule from the `exclude` file. This works even if that rule stops deja from starting.
fn remove_rule(ui: &mut Ui, env: &Env, typed: &str) -> Result<()> {
    let mut file = ExcludeFile::read(env)?;
    let removed = file.remove(typed);
    if !removed.is_empty() {
        file.save()?;
    }
    for text in &removed {
        writeln!(ui, "Removed the rule {}.", escape_controls(text))?;
    }
    let app = match App::open(env) {
        Ok(app) => app,
        Err(error) => {
            ensure!(!removed.is_empty(), error);
            ui.note(format!("{error:#}"));
            return Ok(());
        }
    };
    let remaining = describe_covering_rule(&app, typed);
    match remaining {
        Some(rule) if removed.is_empty() => {
            bail!("nothing was removed, since {typed} is excluded by {rule}")
        }
        None if removed.is_empty() => {
            bail!("there is no rule {typed:?}; `deja exclude --list` shows them")
        }
        Some(rule) => ui.note(format!("{typed} is still excluded by {rule}.")),
        None => {}
    }
    Ok(())
}

/// Names a rule that has this text or covers this folder, and says where it is written.
fn describe_covering_rule(app: &App, typed: &str) -> Option<String> {
    let folder = app.env.absolute_path(typed.as_ref());
    let name = if folder.is_dir() {
        folder.to_string_lossy().into_owned()
    } else {
        typed.to_owned()
    };
    let rule = app.exclusions.rule_sets(Purpose::Sync).find_map(|rules| {
        let ids = rules.rules_matching([&name]);
        rules
            .rules()
            .iter()
            .find(|rule| rule.text == typed || ids.contains(&rule.id()))
    })?;
    Some(format!(
        "`{}` in {}",
        rule.text,
        describe_origin(&app.env, &rule.origin)
    ))
}

fn describe_origin(env: &Env, origin: &SettingOrigin) -> String {
    match origin {
        SettingOrigin::Line { file, line } => format!("{}:{line}", env.display_path(file)),
        other => other.to_string(),
    }
}

/// Returns text such as `2 archived sessions in acme, 1 session left out`.
fn describe_matches(history: &History, matches: &RuleMatches) -> String {
    let mut parts = Vec::new();
    if !matches.archived.is_empty() {
        let mut projects =
            Vec::from_iter(matches.archived.iter().map(|row| history.project_name(row)));
        projects.sort_unstable();
        projects.dedup();
        let sessions = pluralize(matches.archived.len(), "archived session");
        parts.push(format!("{sessions} ({})", projects.join(", ")));
    }
    if matches.left_out_count > 0 {
        parts.push(format!(
            "{} left out",
            pluralize(matches.left_out_count, "session")
        ));
    }
    if matches.is_empty() {
        "matches no folder or session here".to_owned()
    } else if parts.is_empty() {
        "no sessions so far".to_owned()
    } else {
        parts.join(", ")
    }
}
