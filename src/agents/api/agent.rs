//! The methods of [`Agent`], which turn its patterns and templates into paths and commands.

use std::path::{Path, PathBuf};

use super::evidence::{Evidence, EvidenceGrade};
use super::store_paths;
use super::types::{Agent, Discovery, Format};
use super::wiring::{ResolvedWiring, Wiring};
use crate::util::env::Env;
use crate::util::platform;

impl Agent {
    /// Creates an unregistered agent, so that a test can supply its own format.
    #[cfg(test)]
    pub const fn for_test(format: &'static dyn Format) -> Self {
        Self::new("test", "Test", format, EvidenceGrade::Source, "1")
    }

    /// Creates an agent with defaults for all else. A definition overrides them with
    /// `Agent { home: …, ..Agent::new(…) }`. `version` is the client's, as in [`Evidence`].
    pub(in crate::agents) const fn new(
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
            history_folders: &[""],
            companion_files: &[],
            ignored_files: &[],
            memory_files: &[],
            resume_template: &[],
            prompt_template: &[],
            resumer: None,
            accepts_restored_files: false,
            wiring: Wiring::NONE,
            session_variable: None,
            project_variable: None,
            process_folder: None,
            worktree_folder: None,
            streamed_text: &[],
        }
    }

    pub fn id(&self) -> &'static str {
        self.id
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Returns the name of the agent's executable, if deja knows a command that runs it.
    pub(in crate::agents) fn program(&self) -> Option<&'static str> {
        let program = self.prompt_template.first();
        program.or(self.resume_template.first()).copied()
    }

    /// Returns whether the agent's executable is on the `PATH`. Its folder proves nothing, since
    /// that outlives the agent, and deja may have created it.
    pub fn is_installed(&self, env: &Env) -> bool {
        self.program()
            .is_some_and(|program| platform::find_program(env, program).is_some())
    }

    /// Returns the folder that the agent itself uses, or else the user's home directory.
    pub fn home(&self, env: &Env) -> PathBuf {
        store_paths::first_path(env, self.home).unwrap_or_else(|| env.home.clone())
    }

    /// Returns the agent's stores, including those in `extra_homes`. They need not exist.
    pub(in crate::agents) fn store_paths(&self, env: &Env, extra_homes: &[&Path]) -> Vec<PathBuf> {
        store_paths::resolve_stores(env, self.stores, &self.home(env), extra_homes)
    }

    /// Returns whether the agent itself has a session, wherever deja is told to look for those.
    pub fn has_session_in_own_stores(&'static self, env: &Env, id: &str) -> bool {
        let mut patterns = self.stores.to_vec();
        patterns.retain(|pattern| !pattern.starts_with("$DEJA_"));
        let mut discovery = Discovery::new(self);
        for store in store_paths::resolve_stores(env, &patterns, &self.home(env), &[]) {
            self.format.discover(&store, &mut discovery);
        }
        let mut sources = discovery.sources.iter();
        sources.any(|source| source.contains_session(id))
    }

    /// Iterates over the variables that move the agent's home or its stores.
    pub fn variables(&self) -> impl Iterator<Item = &'static str> {
        store_paths::variables(self.home.iter().chain(self.stores).copied())
    }

    /// Returns the wiring with this machine's paths, or `None` if the agent has nothing to install.
    pub fn wiring(&self, env: &Env) -> Option<ResolvedWiring> {
        self.wiring.resolve(env, self.id, self.home(env))
    }

    /// Returns the command that continues a session, if the agent has one.
    pub fn resume_command(&self, id: &str) -> Option<Vec<String>> {
        fill_template(self.resume_template, "{id}", id)
    }

    /// Returns the command that starts a new session with a prompt, if the agent has one.
    pub fn prompt_command(&self, prompt: &str) -> Option<Vec<String>> {
        fill_template(self.prompt_template, "{prompt}", prompt)
    }

    /// Returns the id of the session that started this process, if the agent has put it in the
    /// environment.
    pub fn running_session(&self, env: &Env) -> Option<String> {
        env.var(self.session_variable?).map(str::to_owned)
    }

    /// Returns the project's directory, if the agent started this process and has put it in the
    /// environment.
    pub fn project_directory(&self, env: &Env) -> Option<PathBuf> {
        env.path_var(self.project_variable?)
    }
}

/// Replaces `placeholder` in each word of a command. An empty template gives `None`.
fn fill_template(template: &[&str], placeholder: &str, value: &str) -> Option<Vec<String>> {
    let words = template.iter().map(|word| word.replace(placeholder, value));
    (!template.is_empty()).then(|| words.collect())
}
