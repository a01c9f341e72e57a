//! Tells how an agent is wired, and what keeps that from working.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::program::{self, Program};
use super::{file, hooks, part, skill};
use crate::agents::wiring::{Form, Hooks, Placed, Wired};
use crate::util::env::Env;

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

pub fn check(env: &Env, wiring: &Wired) -> Status {
    let mut status = Status {
        present: wiring.home.is_dir(),
        skill: (wiring.skills.iter()).any(|skills| skill::path(skills).is_file()),
        ..Status::default()
    };
    status.mcp = status.check_parts(env, &wiring.mcp, "the MCP server is", wiring.target);
    status.hooks = status.check_parts(env, &wiring.hooks, "hooks run", &wiring.auto_target);
    status
}

impl Status {
    /// Returns whether any of them is there.
    fn check_parts(&mut self, env: &Env, parts: &[Placed], subject: &str, target: &str) -> bool {
        let mut absent = Vec::new();
        for part in parts {
            match self.check_part(env, part, subject, target) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => self.unreadable(&part.file, &error),
            }
            absent.push(&part.file);
        }
        let any = absent.len() < parts.len();
        for file in absent.into_iter().filter(|_| any) {
            self.report(
                file,
                "deja's part of it is missing".to_owned(),
                reinstall(target),
            );
        }
        any
    }

    fn check_part(
        &mut self,
        env: &Env,
        part: &Placed,
        subject: &str,
        target: &str,
    ) -> Result<bool> {
        let (path, program) = (&part.file, Program::running(env)?);
        let whole = file::read(path)?.unwrap_or_default();
        let (bom, text) = file::split_bom(&whole);
        if matches!(part.form, Form::Hooks(hooks) if hooks.rejects_bom) && !bom.is_empty() {
            let what = "it starts with a byte order mark, which the agent cannot read".to_owned();
            self.report(path, what, "save it as UTF-8 without BOM".to_owned());
        }
        let Some(programs) = part::programs(text, part, &program)? else {
            return Ok(false);
        };
        for gone in BTreeSet::from_iter(programs)
            .iter()
            .filter(|p| program::is_gone(env, p))
        {
            let what = format!("{subject} {gone}, which does not exist");
            self.report(path, what, reinstall(target));
        }
        if let Form::Hooks(hooks) = part.form {
            self.check_hooks(path, text, hooks, &program, target)?;
        }
        Ok(true)
    }

    fn check_hooks(
        &mut self,
        path: &Path,
        text: &str,
        hooks: &Hooks,
        program: &Program,
        target: &str,
    ) -> Result<()> {
        let found = hooks::find(text, hooks, program)?;
        let (mut missing, mut doubled) = (Vec::new(), Vec::new());
        for hook in hooks.wanted {
            let name = format!("`{}` on {}", hook.args, hook.event);
            match found.iter().filter(|found| found.serves(hook)).count() {
                0 => missing.push(name),
                1 => {}
                _ => doubled.push(name),
            }
        }
        for (state, names) in [("missing", missing), ("doubled", doubled)] {
            if !names.is_empty() {
                let what = format!("hooks are {state}: {}", names.join(", "));
                self.report(path, what, reinstall(target));
            }
        }
        if let Some(approval) = &hooks.approval {
            let (name, sign) = approval.record;
            let record = file::read_body(&path.with_file_name(name));
            if !record.is_ok_and(|record| record.contains(sign)) {
                let what = "the agent runs no hook until you approve it".to_owned();
                self.report(path, what, approval.how.to_owned());
            }
        }
        for obstacle in hooks::obstacles(text, hooks)? {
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
        // Two parts can share a file.
        if !self
            .problems
            .iter()
            .any(|p| p.file == file && p.what == what)
        {
            self.problems.push(Problem { file, what, fix });
        }
    }
}

fn reinstall(target: &str) -> String {
    format!("run `deja install {target}`")
}
