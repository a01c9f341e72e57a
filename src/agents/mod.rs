//! The agents. Each is a [`Harness`]: where its stores are, which [`Format`] they have, what wires
//! it and how it resumes. Nothing outside this module names one.

mod api;
mod builtin;
mod kit;
mod registry;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Serialize;

pub use api::discovery::{Discovery, file_stamp};
pub use api::events::{Event, Reader};
pub use api::format::{Extract, Format, Framing, new_extract};
pub use api::source::{Extent, ListedSession, SideFile, SideFileKind, Source};
pub use api::store_paths::cache_project_folders;
pub use api::wiring;
pub use kit::json_repair::repair_json;
pub use kit::lines;
pub use kit::time::LenientTime;
pub use kit::tool_calls::call_message as tool_call;

use crate::config::Config;
use crate::model::{Message, Session};
use crate::util::env::Env;

pub fn all() -> &'static [&'static Agent] {
    registry::ALL
}

/// By its id, its name or its program.
pub fn find(id: &str) -> Result<&'static Agent> {
    let is = |name: &str| name.replace(' ', "-").eq_ignore_ascii_case(id);
    let by_id = all().iter().find(|harness| is(harness.id));
    let named = |harness: &&&Agent| is(harness.name) || harness.program().is_some_and(is);
    let found = by_id.or_else(|| all().iter().find(named));
    found.copied().ok_or_else(|| {
        let ids: Vec<_> = all().iter().map(|harness| harness.id).collect();
        anyhow!("unknown agent {id:?}; deja knows {}", ids.join(", "))
    })
}

pub struct Agent {
    id: &'static str,
    name: &'static str,
    pub format: &'static dyn Format,
    pub evidence: Evidence,
    /// Its own folder: the first of these [`place`]s that applies.
    home: &'static [&'static str],
    /// What [`Format::discover`] is given. See [`api::store_paths::stores`] for which of them apply.
    stores: &'static [&'static str],
    /// Continues the session `{id}`.
    resume_template: &'static [&'static str],
    /// Starts a session with `{prompt}`.
    prompt_template: &'static [&'static str],
    pub resumer: Option<&'static dyn Resumer>,
    /// Without a resumer: it finds a session again whose files are put back where they were.
    pub accepts_restored_files: bool,
    wiring: api::wiring::Wiring,
    /// Tells a program that the agent starts which session it is in.
    session_variable: Option<&'static str>,
    /// Tells it the project's directory.
    project_variable: Option<&'static str>,
}

/// How an agent's format was established, and for which version of the client.
#[derive(Clone, Copy, Serialize)]
pub struct Evidence {
    #[serde(rename = "evidence")]
    pub grade: EvidenceGrade,
    pub version: &'static str,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceGrade {
    /// The real client wrote its fixtures.
    Recorded,
    Source,
    Descriptions,
}

impl std::fmt::Display for Evidence {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let grade = match self.grade {
            EvidenceGrade::Recorded => "recorded",
            EvidenceGrade::Source => "from source",
            EvidenceGrade::Descriptions => "from descriptions",
        };
        write!(f, "{grade}, {}", self.version)
    }
}

impl Agent {
    /// An agent with no store yet, to be completed with `..`.
    const fn new(
        id: &'static str,
        name: &'static str,
        format: &'static dyn Format,
        grade: EvidenceGrade,
        version: &'static str,
    ) -> Self {
        Self {
            id,
            name,
            format,
            evidence: Evidence { grade, version },
            home: &[],
            stores: &["<home>"],
            resume_template: &[],
            prompt_template: &[],
            resumer: None,
            accepts_restored_files: false,
            wiring: api::wiring::Wiring::NONE,
            session_variable: None,
            project_variable: None,
        }
    }

    pub fn id(&self) -> &'static str {
        self.id
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    fn program(&self) -> Option<&'static str> {
        self.prompt_template
            .first()
            .or(self.resume_template.first())
            .copied()
    }

    /// Where the agent itself looks.
    pub fn home(&self, env: &Env) -> PathBuf {
        api::store_paths::first_path(env, self.home).unwrap_or_else(|| env.home.clone())
    }

    pub fn stores(&self, env: &Env, config: Option<&Config>) -> Vec<PathBuf> {
        let listed = config
            .into_iter()
            .flat_map(|config| &config.extra_agent_homes);
        let own = listed.filter(|(agent, _)| find(agent).is_ok_and(|named| named.id == self.id));
        let more: Vec<_> = own.map(|(_, home)| home.as_path()).collect();
        api::store_paths::resolve_stores(env, self, &more)
    }

    /// Opens no file, so one that holds several sessions is not listed yet.
    pub fn discover(&'static self, env: &Env, config: Option<&Config>) -> Discovery {
        let mut found = Discovery::new(self);
        for store in self.stores(env, config) {
            // Most agents are not installed, and then this is all that they cost. A store that
            // cannot be looked at is left to its format to report.
            if store.try_exists().unwrap_or(true) {
                self.format.discover(&store, &mut found);
            }
        }
        found
    }

    pub fn resume_command(&self, id: &str) -> Option<Vec<String>> {
        fill_template(self.resume_template, "{id}", id)
    }

    pub fn prompt_command(&self, prompt: &str) -> Option<Vec<String>> {
        fill_template(self.prompt_template, "{prompt}", prompt)
    }

    /// The id of the session that started us, if this agent says so in a variable.
    pub fn running_session(&self, env: &Env) -> Option<String> {
        env.var(self.session_variable?).map(str::to_owned)
    }

    /// The project, if this agent started us and says so in a variable.
    pub fn project_directory(&self, env: &Env) -> Option<PathBuf> {
        env.path_var(self.project_variable?)
    }
}

fn fill_template(command: &[&str], blank: &str, value: &str) -> Option<Vec<String>> {
    let words = command.iter().map(|word| word.replace(blank, value));
    (!command.is_empty()).then(|| words.collect())
}

/// How an agent is given a session that it does not have.
pub trait Resumer: Sync {
    fn new_id(&self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    /// The [`Format::base`] that a session gets when it is written back for `directory`.
    fn session_folder(&self, env: &Env, id: &str, directory: &Path) -> PathBuf;

    /// Native files made from turns alone, each with its key, for a session archived without any.
    fn rebuild_native_files(
        &self,
        session: &Session,
        directory: &Path,
        turns: &[(String, Vec<Message>)],
    ) -> Vec<(String, String)>;

    /// Makes files that were just written to `base` known to the agent.
    fn register(&self, _env: &Env, _id: &str, _directory: &Path, _base: &Path) -> Result<()> {
        Ok(())
    }
}
