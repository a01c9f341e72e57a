//! Finds the sessions that an agent's running processes are working in.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;

use super::types::Agent;
use crate::util::env::Env;
use crate::util::files;
use crate::util::platform::ProcessList;

/// A file in [`Agent::process_folder`].
#[derive(Deserialize)]
struct ProcessFile {
    pid: u32,
    #[serde(rename = "sessionId")]
    session_id: String,
}

impl Agent {
    /// Returns words that include the id of each session known to be running: the one that started
    /// deja, those that the agent has registered, and the arguments of the agent's processes.
    pub fn live_session_ids(&self, env: &Env, processes: &ProcessList) -> HashSet<String> {
        let mut ids = HashSet::from_iter(self.running_session(env));
        let registered = self.process_files(env).into_iter();
        let live = registered.filter(|file| processes.may_be_running(file.pid));
        ids.extend(live.map(|file| file.session_id));
        for words in &processes.command_lines {
            if self.is_run_by(words) {
                let values = words.iter().flat_map(|word| word.split(['=', ' ']));
                ids.extend(values.map(str::to_owned));
            }
        }
        ids
    }

    fn process_files(&self, env: &Env) -> Vec<ProcessFile> {
        let folder = self.process_folder.map(|name| self.home(env).join(name));
        let entries = folder.and_then(|folder| folder.read_dir().ok());
        let entries = entries.into_iter().flatten().flatten();
        let contents = entries.filter_map(|entry| files::read(&entry.path()).ok());
        let parsed = contents.filter_map(|bytes| serde_json::from_slice(&bytes).ok());
        parsed.collect()
    }

    /// Returns whether a command line starts the agent, directly or through an interpreter.
    fn is_run_by(&self, words: &[String]) -> bool {
        let is_program = |word: &String| {
            let first_word = word.split(' ').next().unwrap_or_default();
            let names = [word.as_str(), first_word].map(|path| Path::new(path).file_stem());
            self.program()
                .is_some_and(|program| names.iter().flatten().any(|name| *name == program))
        };
        words.iter().take(2).any(is_program)
    }
}
