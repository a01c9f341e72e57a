//! `deja embed`, which turns search by meaning on and off.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::app::App;
use crate::cli::output::json::{SCHEMA_VERSION, without_empty_fields};
use crate::cli::output::progress::TerminalProgress;
use crate::cli::output::table::format_bytes;
use crate::cli::prompt;
use crate::cli::ui::Ui;
use crate::doctor::{EmbedState, EmbedStatus};
use crate::model_hub::{self, ModelLocation, ModelName, ModelSource};
use crate::util::env::Env;
use crate::util::text::{escape_controls, pluralize};
use crate::vectors;

const DISABLED_MESSAGE: &str = "disabled by DEJA_EMBED=off; unset that variable to use it";

/// Turn on search by meaning, with a model that runs on this machine
///
/// Downloads a small embedding model from Hugging Face, after asking, and embeds your history with
/// it. Searches then also find sessions that share no words with the query. Your history never
/// leaves the machine. If you interrupt the command, run it again to continue.
#[derive(clap::Args, Debug)]
pub struct EmbedArgs {
    /// Use this model: `multilingual`, a Hugging Face name or a folder. The default is the model
    /// in use, or else sentence-transformers/all-MiniLM-L6-v2
    #[arg(long, value_name = "NAME_OR_FOLDER", conflicts_with_all = ["status", "off"])]
    model: Option<String>,
    /// Download without asking
    #[arg(short, long)]
    yes: bool,
    /// Only show the model in use and how much is embedded
    #[arg(long, conflicts_with = "off")]
    status: bool,
    /// Turn search by meaning off, and delete the vectors and deja's copy of the model
    #[arg(long)]
    off: bool,
    /// Print the resulting state as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(ui: &mut Ui, env: &Env, args: EmbedArgs) -> Result<()> {
    let app = App::open(env)?;
    if args.off {
        turn_off(ui, &app)?;
    } else if args.status {
        if !vectors::is_disabled(env) && matches!(vectors::selected_model(env), Ok(Some(_))) {
            refresh_history(&app)?;
        }
    } else {
        ensure!(
            !vectors::is_disabled(env),
            "search by meaning is {DISABLED_MESSAGE}"
        );
        prepare_model(ui, &app, &args)?;
        refresh_history(&app)?;
        vectors::update(&app, &TerminalProgress::new())?;
    }
    let status = EmbedStatus::check(&app);
    if args.json {
        let mut object = json!(status);
        object["schema_version"] = json!(SCHEMA_VERSION);
        return ui.print_json(&without_empty_fields(object));
    }
    Ok(writeln!(ui, "{}", describe_status(&status))?)
}

/// Archives and indexes what is new, as a search does first.
fn refresh_history(app: &App) -> Result<()> {
    app.query_history(&TerminalProgress::new(), |_| Ok(()))
}

/// Installs the model that the arguments ask for, unless it is in use already and intact.
fn prepare_model(ui: &mut Ui, app: &App, args: &EmbedArgs) -> Result<()> {
    let env = &app.env;
    let selected = vectors::selected_model(env).unwrap_or_else(|error| {
        ui.note(format!("deja: setting up the model again: {error:#}"));
        None
    });
    let source = match (&args.model, &selected) {
        (Some(argument), _) => ModelSource::from_argument(env, argument)?,
        (None, Some(selected)) => ModelSource::from_name(&selected.name)?,
        (None, None) => ModelSource::default(),
    };
    let name = source.name();
    // The files of a folder may have changed since it was last named.
    let is_named_folder = args.model.is_some() && matches!(source, ModelSource::Folder(_));
    if !is_named_folder && is_selected(env, &name) {
        if vectors::is_model_intact(env).is_ok() {
            return Ok(());
        }
        ui.note(format!("deja: the copy of {name} is damaged; repairing it"));
    }
    let folder = match source {
        ModelSource::Folder(folder) => folder,
        ModelSource::Hub(name) => fetch_model(ui, env, &name, args.yes)?,
    };
    let _lock = app.lock(&TerminalProgress::new())?;
    // Another run may have installed the model meanwhile, and may be using it.
    if !is_named_folder && is_selected(env, &name) && vectors::is_model_intact(env).is_ok() {
        return Ok(());
    }
    vectors::install_model(env, &name, &folder).with_context(|| format!("cannot use {name}"))
}

fn is_selected(env: &Env, name: &str) -> bool {
    matches!(vectors::selected_model(env), Ok(Some(selected)) if selected.name == name)
}

/// Returns the folder of a model in the Hugging Face cache, after downloading what that lacks.
fn fetch_model(ui: &mut Ui, env: &Env, name: &ModelName, is_confirmed: bool) -> Result<PathBuf> {
    let download = match model_hub::find_model(env, name, &TerminalProgress::new())? {
        ModelLocation::Cached(folder) => return Ok(folder),
        ModelLocation::OnHub(download) => download,
    };
    let (remaining, total) = (download.remaining_bytes(), download.total_bytes());
    if remaining > 0 {
        let mut size = format_bytes(total);
        if remaining < total {
            size = format!("the remaining {} of {size}", format_bytes(remaining));
        }
        ui.note(format!("deja will download {name} ({size})"));
        ui.note(format!("  from {}", download.endpoint()));
        ui.note(format!(
            "  to   {}",
            env.display_path(download.destination())
        ));
        if !is_confirmed {
            prompt::confirm(ui, "Download it?")?;
        }
    }
    download.run(&TerminalProgress::new())
}

fn turn_off(ui: &mut Ui, app: &App) -> Result<()> {
    let selected = vectors::selected_model(&app.env).ok().flatten();
    vectors::turn_off(app)?;
    let Some(selected) = selected else {
        return Ok(());
    };
    ui.note("Deleted the vectors and deja's copy of the model.");
    if let Ok(ModelSource::Hub(name)) = ModelSource::from_name(&selected.name) {
        let folder = model_hub::cache_folder(&app.env, &name);
        if folder.exists() {
            let folder = app.env.display_path(&folder);
            ui.note(format!("Kept {folder}, which other programs may use."));
        }
    }
    Ok(())
}

fn describe_status(status: &EmbedStatus) -> String {
    let model = escape_controls(status.model.as_deref().unwrap_or_default());
    match status.state {
        EmbedState::Off => "Search by meaning is off. `deja embed` turns it on.".to_owned(),
        EmbedState::Disabled => format!("Search by meaning is {DISABLED_MESSAGE}."),
        EmbedState::Damaged => format!(
            "Search by meaning does not work: {}\nFix: {}",
            escape_controls(status.problem.as_deref().unwrap_or_default()),
            EmbedStatus::REPAIR_ADVICE
        ),
        EmbedState::On => {
            let is_behind = status.embedded_sessions < status.sessions;
            format!(
                "Search by meaning is on, with {model}.\nEmbedded {} of {} ({}, {}).{}",
                status.embedded_sessions,
                pluralize(status.sessions, "session"),
                pluralize(status.passages, "passage"),
                format_bytes(status.bytes),
                if is_behind {
                    " `deja embed` adds the rest now."
                } else {
                    ""
                }
            )
        }
    }
}
