//! Tells how an agent is wired, and what keeps that from working.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::program::{self, Program};
use super::{file, hooks, mcp, skill};
use crate::env::Env;
use crate::harness::wiring::Wiring;

#[derive(Debug, Default, Serialize)]
pub struct Status {
    /// The agent has been used on this machine.
    pub present: bool,
    pub mcp: bool,
    /// At least one hook runs deja. Missing ones are among the problems.
    pub hooks: bool,
    pub skill: bool,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub what: String,
    pub fix: String,
}

pub fn check(env: &Env, wiring: &Wiring) -> Status {
    let mut status = Status {
        present: wiring.home.is_dir(),
        skill: skill::path(&wiring.skills).is_file(),
        ..Status::default()
    };
    if let Err(error) = status.check_mcp(env, wiring) {
        status.unreadable(&wiring.mcp.file, &error);
    }
    if let Err(error) = status.check_hooks(env, wiring) {
        status.unreadable(&wiring.hooks.file, &error);
    }
    status
}

impl Status {
    fn check_mcp(&mut self, env: &Env, wiring: &Wiring) -> Result<()> {
        let path = &wiring.mcp.file;
        let command = mcp::command(&file::read_body(path)?, &wiring.mcp)?;
        self.mcp = command.is_some();
        if let Some(gone) = command.filter(|command| program::is_gone(env, command)) {
            let what = format!("the MCP server is {gone}, which does not exist");
            self.report(path, what, reinstall(wiring.target));
        }
        Ok(())
    }

    fn check_hooks(&mut self, env: &Env, wiring: &Wiring) -> Result<()> {
        let path = &wiring.hooks.file;
        let whole = file::read(path)?.unwrap_or_default();
        let (bom, text) = file::split_bom(&whole);
        if wiring.hooks.rejects_bom && !bom.is_empty() {
            let what = "it starts with a byte order mark, which the agent cannot read".to_owned();
            self.report(path, what, "save it as UTF-8 without BOM".to_owned());
        }
        let found = hooks::find(text, &wiring.hooks, &Program::running(env)?)?;
        self.hooks = !found.is_empty();
        if !self.hooks {
            return Ok(());
        }

        let programs = found.iter().filter_map(|f| f.call.program.as_deref());
        let mut faults: Vec<_> = BTreeSet::from_iter(programs)
            .into_iter()
            .filter(|program| program::is_gone(env, program))
            .map(|gone| format!("hooks run {gone}, which does not exist"))
            .collect();
        let (mut missing, mut doubled) = (Vec::new(), Vec::new());
        for hook in wiring.hooks.wanted {
            let name = format!("`{}` on {}", hook.args, hook.event);
            match found.iter().filter(|found| found.serves(hook)).count() {
                0 => missing.push(name),
                1 => {}
                _ => doubled.push(name),
            }
        }
        for (state, names) in [("missing", missing), ("doubled", doubled)] {
            if !names.is_empty() {
                faults.push(format!("hooks are {state}: {}", names.join(", ")));
            }
        }
        for what in faults {
            self.report(path, what, reinstall(wiring.auto_target));
        }
        for obstacle in hooks::obstacles(text, &wiring.hooks)? {
            self.report(path, obstacle.what, obstacle.fix);
        }
        Ok(())
    }

    fn unreadable(&mut self, path: &Path, error: &anyhow::Error) {
        let fix = "correct the file, which the agent cannot use either".to_owned();
        self.report(path, format!("{error:#}"), fix);
    }

    fn report(&mut self, path: &Path, what: String, fix: String) {
        let file = path.to_owned();
        self.problems.push(Problem { file, what, fix });
    }
}

fn reinstall(target: &str) -> String {
    format!("run `deja install {target}`")
}
