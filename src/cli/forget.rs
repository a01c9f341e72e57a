//! `deja forget` and `deja scrub`.

use std::io::Write;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::filters::harness_id;
use super::ui::{Bar, DIM, ID, NAME, Ui};
use super::{ask, table};
use crate::app::App;
use crate::forget::{self, ForgetEffect};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKind;
use crate::sync::{self, SyncMode};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};

/// Delete sessions for good: here, on the remote, and on your other machines
///
/// Their sub-agents go too, and forks lose the turns that they inherited. The agent's own file is
/// left alone, and is not archived again.
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct ForgetArgs {
    /// This session: its id, or its first characters
    #[arg(long, value_name = "ID", group = "what")]
    session: Vec<String>,
    /// The sessions of this project
    #[arg(long, value_name = "NAME", group = "what")]
    project: Option<String>,
    /// The sessions last active before then: a duration such as 90d, or a date
    #[arg(long, value_name = "WHEN", value_parser = dates::parse_since, group = "what")]
    before: Option<Timestamp>,
    /// Only this agent's
    #[arg(long, visible_alias = "agent", value_name = "ID")]
    harness: Option<String>,
    /// If an id or a name fits several, take them all
    #[arg(long)]
    all_matches: bool,
    /// List what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// List the forgotten sessions
    #[arg(long, group = "what", exclusive = true)]
    list: bool,
    /// Archive this session again, if an agent still has it
    #[arg(long, value_name = "ID", group = "what", conflicts_with_all = ["session", "project", "before", "dry_run"])]
    unforget: Option<String>,
}

/// Remove one leaked string from all history, now and from now on
///
/// The string is read from standard input, and only a salted fingerprint of it is kept. It is
/// replaced here, on the remote and on your other machines. Revoke the secret all the same.
#[derive(clap::Args, Debug)]
pub struct ScrubArgs {
    /// Accepted for symmetry with `forget`; scrub does not ask
    #[arg(long, short, hide = true)]
    yes: bool,
}

pub fn forget(ui: &mut Ui, env: &Env, args: ForgetArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    if args.list {
        return list(ui, &deja);
    }
    if let Some(id) = &args.unforget {
        return unforget(ui, &deja, id);
    }
    // Excluded sessions are hidden, not deleted, so they can be forgotten too.
    let history = deja.fresh_history(&bar)?.with_hidden();
    let chosen = choose(&history, &args)?;
    if chosen.is_empty() {
        ui.note("No session matches, so nothing was forgotten.");
        return Ok(());
    }
    let reached = forget::affected_sessions(&history, &chosen)?;
    let describe = |(row, reach): &(&SessionRow, ForgetEffect)| {
        let how = match reach {
            ForgetEffect::Chosen => "",
            ForgetEffect::PartOfChosen => "(goes with it) ",
            ForgetEffect::LosesInheritedTurns => "(a fork: loses the inherited turns) ",
        };
        [
            history.short_id(row),
            dates::format_date(row.updated),
            history.project_name(row).to_owned(),
            format!("{how}{}", row.title),
        ]
    };
    table::print(
        ui,
        [ID, DIM, NAME, anstyle::Style::new()],
        reached.iter().map(describe).collect(),
    )?;
    let sessions = pluralize(
        reached
            .iter()
            .filter(|(_, reach)| *reach != ForgetEffect::LosesInheritedTurns)
            .count(),
        "session",
    );
    if args.dry_run {
        return Ok(writeln!(ui, "Would forget {sessions}.")?);
    }
    if !args.yes {
        ask::confirm(ui, &format!("Delete {sessions} for good?"))?;
    }
    let keys: Vec<_> = chosen
        .iter()
        .filter(|row| row.diverged_copy.is_none())
        .map(|row| row.key.clone())
        .collect();
    forget::forget(&deja, &deja.lock(&bar)?, &keys, &bar)?;
    writeln!(
        ui,
        "Forgot {sessions}. The agent's own files are untouched, and are not archived again."
    )?;
    if args.project.is_some() && args.before.is_none() && args.session.is_empty() {
        let exclude = env.display_path(&env.config_dir().join("exclude"));
        ui.note(format!(
            "To keep the project's later sessions out too, add its name to {exclude}."
        ));
    }
    spread(ui, env)
}

fn choose<'h>(history: &'h History, args: &ForgetArgs) -> Result<Vec<&'h SessionRow>> {
    let harness = args.harness.as_deref().map(harness_id);
    let mut rows: Vec<&SessionRow> = Vec::new();
    for id in &args.session {
        match history.find_all(id, harness.as_deref()) {
            found if args.all_matches && !found.is_empty() => rows.extend(found),
            _ => rows.push(history.find(id, harness.as_deref())?),
        }
    }
    if args.session.is_empty() {
        rows.extend(
            history
                .rows()
                .map(|(_, row)| row)
                .filter(|row| row.diverged_copy.is_none()),
        );
        // Those go with the session that they ran in, and by age they would go before it.
        rows.retain(|row| {
            row.kind != SessionKind::Subagent && row.key.owning_session().is_none()
                || !history.has_parent(row)
        });
    }
    let projects = match &args.project {
        Some(name) if args.all_matches => Some(history.projects_named(name)),
        Some(name) => Some(vec![history.find_project(name)?]),
        None => None,
    };
    // What another machine has added to a session goes with it, and so counts towards its age.
    let mut continued = std::collections::HashMap::new();
    for (_, row) in history
        .rows()
        .filter(|(_, row)| row.diverged_copy.is_some())
    {
        let time = continued.entry(row.archived_key()).or_insert(row.updated);
        *time = row.updated.max(*time);
    }
    rows.retain(|row| {
        projects
            .as_ref()
            .is_none_or(|projects| projects.contains(&history.project_of(row)))
            && args.before.is_none_or(|before| {
                continued
                    .get(&row.key)
                    .map_or(row.updated, |time| row.updated.max(*time))
                    < before
            })
            && harness.as_ref().is_none_or(|id| row.key.agent == *id)
    });
    rows.sort_by_key(|row| (std::cmp::Reverse(row.updated), &row.key));
    rows.dedup_by_key(|row| &row.key);
    Ok(rows)
}

fn list(ui: &mut Ui, deja: &App) -> Result<()> {
    let forgotten = forget::forgotten_sessions(deja)?;
    if forgotten.is_empty() {
        ui.note("No session has been forgotten.");
    }
    if forget::is_purge_pending(deja)? {
        ui.note("A purge was interrupted. `deja gc` finishes it.");
    }
    let rows = forgotten.iter().map(|one| {
        [
            one.key.to_string(),
            one.time.map_or("by deja-vu".to_owned(), dates::format_date),
        ]
    });
    table::print(ui, [ID, DIM], rows.collect())
}

fn unforget(ui: &mut Ui, deja: &App, id: &str) -> Result<()> {
    let (key, bar) = (forget::find_forgotten(deja, id)?, Bar::new());
    forget::unforget(deja, &deja.lock(&bar)?, &key)?;
    let deja = App::open(&deja.env)?;
    let is_back = deja
        .fresh_history(&bar)?
        .rows()
        .any(|(_, row)| row.key.to_string().eq_ignore_ascii_case(&key.to_string()));
    let key = key.to_string();
    Ok(match is_back {
        true => writeln!(ui, "{} is archived again.", escape_controls(&key)),
        false => writeln!(
            ui,
            "{} may be archived again, but no agent here has it.",
            escape_controls(&key)
        ),
    }?)
}

pub fn scrub(ui: &mut Ui, env: &Env, _: ScrubArgs) -> Result<()> {
    let (deja, bar) = (App::open(env)?, Bar::new());
    let secret = ask::secret("The string to scrub: ")?;
    ensure!(
        !secret.is_empty(),
        "give the string on standard input, where the shell's history does not see it"
    );
    match forget::scrub(&deja, &deja.lock(&bar)?, &secret, &bar)? {
        0 => writeln!(
            ui,
            "No archived session holds that string. It is removed from whatever comes later."
        )?,
        found => writeln!(
            ui,
            "Scrubbed it from {}, and from whatever comes later. The agents' own files still hold it.",
            pluralize(found, "session")
        )?,
    }
    spread(ui, env)
}

/// Carries a purge to the remote.
fn spread(ui: &mut Ui, env: &Env) -> Result<()> {
    if !sync::is_set_up(env)? {
        return Ok(());
    }
    ui.flush()?;
    let summary = match sync::sync_now(&App::open(env)?, &SyncMode::Normal, false, &Bar::new()) {
        Ok(summary) => summary,
        Err(error) if sync::is_offline(&error) => {
            ui.note(format!("deja: {error:#}"));
            return Ok(writeln!(
                ui,
                "The remote still has it until the next sync."
            )?);
        }
        Err(error) => {
            bail!("it is gone here, but the remote has it until a sync succeeds: {error:#}")
        }
    };
    if summary.problems.is_empty() {
        writeln!(
            ui,
            "It is gone from the remote, and goes from your other machines at their next sync."
        )?;
    }
    if summary.replaced_branches > 0 && !summary.is_remote_on_disk {
        writeln!(
            ui,
            "A git host keeps replaced commits until it collects garbage, and longer in its backups."
        )?;
        writeln!(
            ui,
            "On a server of your own, run `git gc --prune=now` in the repository."
        )?;
    }
    super::sync::tell_problems(ui, &summary)
}
