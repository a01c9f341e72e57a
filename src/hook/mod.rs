//! `deja hook-*`. Whatever happens, a hook ends soon, with code 0, and waits for nothing.

mod capture;
mod event;
mod told;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use event::Event;
use told::Told;

use crate::agents;
use crate::app::App;
use crate::config::RecallScope;
use crate::history::{History, SessionFilter};
use crate::privacy::visibility::EntryPoint;
use crate::recall::{self, RecallText, journal};
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::shell;

/// An agent that never closes our input, or a disk that hangs, must not hold up the prompt.
const DEADLINE: Duration = Duration::from_secs(4);

pub fn is_hook(command: &OsStr) -> bool {
    command.as_encoded_bytes().starts_with(b"hook-") || command == "warmup-status"
}

pub fn run(args: &[OsString]) {
    let Ok(env) = Env::from_process() else { return };
    let debug = env.bool_var("DEJA_DEBUG") == Some(true);
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    let name = args[0].to_string_lossy();
    let outcome = catch_panic(|| {
        Ok(match &*name {
            capture::COMMAND => capture::in_background(&env, has(capture::CHECK_INDEX)),
            _ => answer(&env, &name, &has),
        })
    });
    match outcome {
        Ok(Ok(())) => return,
        Ok(Err(error)) if debug => drop(writeln!(std::io::stderr(), "deja: {error:#}")),
        _ => {}
    }
    // The index may be missing or damaged. The next prompt should find it mended.
    if name != capture::COMMAND {
        let _ = capture::start(&env, true);
    }
}

fn answer(env: &Env, name: &str, has: &dyn Fn(&str) -> bool) -> Result<()> {
    std::thread::spawn(|| {
        std::thread::sleep(DEADLINE);
        std::process::exit(0);
    });
    // Read even for a hook that we do not know, or the agent would meet a closed pipe.
    let event = match has("--no-input") {
        true => Event::default(),
        false => Event::from_stdin(),
    };
    let told = Told::of(env, event.session_id.as_deref());
    let (default_event, recalled) = match name {
        "hook-prompt" => ("UserPromptSubmit", on_prompt(env, &event, &told)?),
        "hook-context" => {
            let once = has("--once") || event.source.as_deref() == Some("resume");
            if !told.claim_overview() && once {
                return Ok(());
            }
            let overview = recall_with(env, &event, Vec::new(), false, recall::project_overview)
                .inspect_err(|_| told.forget_overview())?;
            // Sessions of agents that have no hooks are picked up here.
            capture::start(env, false)?;
            ("SessionStart", overview)
        }
        "hook-tool-after" if !has("--defer") => ("PostToolUse", after_tool(env, &event, &told)?),
        "hook-precompact" => {
            told.forget_overview();
            capture::start(env, false)?;
            return event
                .session_id
                .map_or(Ok(()), |id| App::open(env)?.try_archive_session(&id));
        }
        "hook-stop" | "hook-session-end" => return capture::start(env, false),
        _ => return Ok(()),
    };
    let Some(recalled) = recalled else {
        return Ok(());
    };
    let reply = match (has("--plain"), has("--flat") || has("--copilot")) {
        (true, _) => recalled.text.clone(),
        (_, true) => json!({"additionalContext": recalled.text}).to_string(),
        _ => {
            let event = event.name.as_deref().unwrap_or(default_event);
            json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": recalled.text}}).to_string()
        }
    };
    writeln!(std::io::stdout(), "{reply}")?;
    journal::append(env, name, event.session_id.as_deref(), &recalled)
}

fn on_prompt(env: &Env, event: &Event, told: &Told) -> Result<Option<RecallText>> {
    if event.prompt.trim().is_empty() {
        return Ok(None);
    }
    let find = |history: &History, filter: &SessionFilter| {
        recall::precedents_for_prompt(history, &event.prompt, filter)
    };
    recall_once(env, event, told, find)
}

fn after_tool(env: &Env, event: &Event, told: &Told) -> Result<Option<RecallText>> {
    // Most commands work, and then the index need not even be opened.
    if shell::error_lines(&event.output, true).is_empty() {
        return Ok(None);
    }
    recall_once(env, event, told, |history, filter| {
        recall::known_fix(history, &event.output, filter)
    })
}

fn recall_once(
    env: &Env,
    event: &Event,
    told: &Told,
    find: impl Fn(&History, &SessionFilter) -> Result<Option<RecallText>>,
) -> Result<Option<RecallText>> {
    let recalled = recall_with(env, event, told.sessions(), true, find)?;
    if let Some(recalled) = &recalled {
        // A full disk may make us repeat ourselves, but need not silence us.
        let _ = told.add_sessions(&recalled.cited_sessions);
    }
    Ok(recalled)
}

/// Runs `find` over the sessions that may be recalled into this one.
fn recall_with(
    env: &Env,
    event: &Event,
    mut without: Vec<String>,
    may_span_projects: bool,
    find: impl Fn(&History, &SessionFilter) -> Result<Option<RecallText>>,
) -> Result<Option<RecallText>> {
    let deja = App::open_for(env, EntryPoint::Hook)?;
    let directory = agents::all()
        .iter()
        .find_map(|agent| agent.project_directory(env))
        .or(event.cwd.clone());
    let directory = directory.unwrap_or_else(|| env.cwd.clone());
    if deja.config.recall_scope == RecallScope::Off {
        return Ok(None);
    }
    let history = deja.indexed_history()?;
    let everywhere = may_span_projects && deja.config.recall_scope == RecallScope::Everywhere;
    without.extend(event.session_id.clone());
    let filter = SessionFilter {
        projects: (!everywhere).then(|| history.project_at(&directory).into_iter().collect()),
        exclude_outdated: true,
        excluded_ids: without,
        ..SessionFilter::default()
    };
    find(&history, &filter)
}
