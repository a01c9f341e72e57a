//! Tells whether a running program is using a session or any of its files.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};

use super::family::Family;
use crate::agents;
use crate::resume::set_aside_path;
use crate::util::env::Env;
use crate::util::platform::ProcessList;

/// The open files and running sessions at one moment.
pub struct CurrentUse {
    processes: ProcessList,
    /// The ids of the running sessions, by agent.
    live_ids: HashMap<&'static str, HashSet<String>>,
}

impl CurrentUse {
    pub fn scan(env: &Env) -> Result<Self> {
        let processes = ProcessList::scan().context("deja cannot tell which files are in use")?;
        let agents = agents::all().iter();
        let live_ids = agents.map(|agent| (agent.id(), agent.live_session_ids(env, &processes)));
        Ok(Self {
            live_ids: live_ids.collect(),
            processes,
        })
    }

    /// Returns whether the family is in use. Its files may have been set aside already.
    pub fn includes(&self, family: &Family) -> bool {
        let is_live = |id: &str| {
            let live_ids = self.live_ids.get(family.key.agent.as_str());
            live_ids.is_some_and(|ids| ids.contains(id))
        };
        let mut sources = family.members.iter().map(|member| &member.source);
        is_live(&family.key.id)
            || sources.any(|source| is_live(&source.id) || is_live(&source.log.to_string_lossy()))
            || family.files().any(|file| {
                self.processes.has_open(&file.real_path)
                    || self.processes.has_open(&set_aside_path(&file.real_path))
            })
    }
}
