//! The agents. Each says where its store is, how it reads, what wires it and how it resumes.
//! Nothing outside this module names one.

mod claude;
mod content;
mod events;
mod kimi;
mod markup;
mod repair;
mod source;
mod tools;
pub mod wiring;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

pub use events::{Event, Reader};
pub use repair::repair;
pub use source::{Found, SideFile, SideKind, Source, stamp};

use crate::env::Env;
use crate::model::{Message, Session};

pub fn all() -> &'static [&'static dyn Harness] {
    &[&kimi::Kimi, &claude::Claude]
}

pub fn find(id: &str) -> Result<&'static dyn Harness> {
    let named = |harness: &&dyn Harness| {
        let long = harness.name().replace(' ', "-");
        harness.id().eq_ignore_ascii_case(id) || long.eq_ignore_ascii_case(id)
    };
    all().iter().copied().find(named).ok_or_else(|| {
        let ids: Vec<_> = all().iter().map(|harness| harness.id()).collect();
        anyhow!("unknown agent {id:?}; deja knows {}", ids.join(", "))
    })
}

pub trait Harness: Sync {
    fn id(&self) -> &'static str;
    fn name(&self) -> &'static str;

    /// Raised when the reader makes other turns of the same records; they are then read again.
    fn reader_version(&self) -> u32;

    fn store(&self, env: &Env) -> PathBuf;

    /// Lists the sessions. Runs before every search, so it opens no file.
    fn discover(&self, store: &Path, found: &mut Found);

    /// The folder that the names of a session's native files are relative to.
    fn base<'a>(&self, source: &'a Source) -> &'a Path;

    /// `saved` continues from what [`Reader::save`] wrote.
    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>>;

    /// Reports what the files beside the log say about the session.
    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()>;

    fn side_files(&self, source: &Source) -> Vec<SideFile>;

    fn wiring(&self, env: &Env) -> Option<wiring::Wiring>;

    fn resumer(&self) -> Option<&dyn Resumer>;

    /// The id of the session that started us, if this agent says so in a variable.
    fn running_session(&self, _env: &Env) -> Option<String> {
        None
    }

    /// The project, if this agent started us and says so in a variable.
    fn project_directory(&self, _env: &Env) -> Option<PathBuf> {
        None
    }
}

/// How an agent is started on old work.
pub trait Resumer {
    fn resume_command(&self, id: &str) -> Vec<String>;

    fn prompt_command(&self, prompt: &str) -> Vec<String>;

    /// The [`Harness::base`] that a session gets when it is written back for `directory`.
    fn place(&self, env: &Env, id: &str, directory: &Path) -> PathBuf;

    /// Native files made from turns alone, each with its key, for a session archived without any.
    fn rebuild(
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
