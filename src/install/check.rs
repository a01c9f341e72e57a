//! Tells how an agent is wired, and what keeps that from working.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::program::{self, DejaBinary};
use super::{file, hooks, part, skill};
use crate::agents::wiring::{EntryFormat, HookConfig, ResolvedEntry, ResolvedWiring};
use crate::util::env::Env;

#[derive(Debug, Default, Serialize)]
pub struct WiringStatus {
    /// The agent has been used on this machine.
    pub present: bool,
    pub mcp: bool,
    /// At least one hook runs deja. Missing ones are among the problems.
    pub hooks: bool,
    pub skill: bool,
    pub problems: Vec<WiringProblem>,
}

#[derive(Debug, Serialize)]
pub struct WiringProblem {
    pub file: PathBuf,
    pub what: String,
    pub fix: String,
}

pub fn check_wiring(env: &Env, wiring: &ResolvedWiring) -> WiringStatus {
    let mut status = WiringStatus {
        present: wiring.home.is_dir(),
        skill: (wiring.skills.iter()).any(|skills| skill::path_in(skills).is_file()),
        ..WiringStatus::default()
    };
    status.mcp = status.check_parts(env, &wiring.mcp, "the MCP server is", wiring.target);
    status.hooks = status.check_parts(env, &wiring.hooks, "hooks run", &wiring.auto_target);
    status
}

impl WiringStatus {
    /// Returns whether any of them is there.
    fn check_parts(
        &mut self,
        env: &Env,
        parts: &[ResolvedEntry],
        subject: &str,
        target: &str,
    ) -> bool {
        let mut absent = Vec::new();
        for part in parts {
            match self.check_part(env, part, subject, target) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => self.report_unreadable(&part.file, &error),
            }
            absent.push(&part.file);
        }
        let any = absent.len() < parts.len();
        for file in absent.into_iter().filter(|_| any) {
            self.report_problem(
                file,
                "deja's part of it is missing".to_owned(),
                reinstall_advice(target),
            );
        }
        any
    }

    fn check_part(
        &mut self,
        env: &Env,
        part: &ResolvedEntry,
        subject: &str,
        target: &str,
    ) -> Result<bool> {
        let (path, program) = (&part.file, DejaBinary::current(env)?);
        let whole = file::read_if_exists(path)?.unwrap_or_default();
        let (bom, text) = file::split_bom(&whole);
        if matches!(part.format, EntryFormat::Hooks(hooks) if hooks.rejects_bom) && !bom.is_empty()
        {
            let what = "it starts with a byte order mark, which the agent cannot read".to_owned();
            self.report_problem(path, what, "save it as UTF-8 without BOM".to_owned());
        }
        let Some(programs) = part::configured_programs(text, part, &program)? else {
            return Ok(false);
        };
        for gone in BTreeSet::from_iter(programs)
            .iter()
            .filter(|p| program::is_missing(env, p))
        {
            let what = format!("{subject} {gone}, which does not exist");
            self.report_problem(path, what, reinstall_advice(target));
        }
        if let EntryFormat::Hooks(hooks) = part.format {
            self.check_hooks(path, text, hooks, &program, target)?;
        }
        Ok(true)
    }

    fn check_hooks(
        &mut self,
        path: &Path,
        text: &str,
        hooks: &HookConfig,
        program: &DejaBinary,
        target: &str,
    ) -> Result<()> {
        let found = hooks::find_installed(text, hooks, program)?;
        let (mut missing, mut doubled) = (Vec::new(), Vec::new());
        for hook in hooks.wanted {
            let name = format!("`{}` on {}", hook.args, hook.event);
            match found.iter().filter(|found| found.matches(hook)).count() {
                0 => missing.push(name),
                1 => {}
                _ => doubled.push(name),
            }
        }
        for (state, names) in [("missing", missing), ("doubled", doubled)] {
            if !names.is_empty() {
                let what = format!("hooks are {state}: {}", names.join(", "));
                self.report_problem(path, what, reinstall_advice(target));
            }
        }
        if let Some(approval) = &hooks.approval {
            let (name, sign) = approval.record;
            let record = file::read_without_bom(&path.with_file_name(name));
            if !record.is_ok_and(|record| record.contains(sign)) {
                let what = "the agent runs no hook until you approve it".to_owned();
                self.report_problem(path, what, approval.instructions.to_owned());
            }
        }
        for obstacle in hooks::find_blockers(text, hooks)? {
            self.report_problem(path, obstacle.what, obstacle.fix);
        }
        Ok(())
    }

    fn report_unreadable(&mut self, path: &Path, error: &anyhow::Error) {
        let fix = "correct the file, which the agent cannot use either".to_owned();
        self.report_problem(path, format!("{error:#}"), fix);
    }

    fn report_problem(&mut self, path: &Path, what: String, fix: String) {
        let file = path.to_owned();
        // Two parts can share a file.
        if !self
            .problems
            .iter()
            .any(|p| p.file == file && p.what == what)
        {
            self.problems.push(WiringProblem { file, what, fix });
        }
    }
}

fn reinstall_advice(target: &str) -> String {
    format!("run `deja install {target}`")
}
