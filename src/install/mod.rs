//! Wires deja into an agent and takes it out again, as the agent's `Wiring` describes.
//!
//! The files belong to the user. Every edit is a splice, so the bytes around it stay as they are.

mod check;
mod file;
mod guidance;
mod hooks;
mod json;
mod json_server;
#[cfg(feature = "minimax")]
mod minimax;
mod part;
mod program;
mod skill;
mod text;
pub mod timer;
mod toml;
mod yaml;
mod yaml_server;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::check::{Status, check};
pub use self::file::Change;
use self::program::Program;
use self::skill::Author;
use crate::agents::wiring::{Placed, Wired};
use crate::util::env::Env;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub dry_run: bool,
    /// Leave skills and instruction files alone.
    pub no_guidance: bool,
    /// Replace a skill that the user has edited.
    pub force: bool,
}

/// What became of one part of the wiring. A step that fails does not stop the others.
#[derive(Debug)]
pub struct Step {
    pub part: &'static str,
    pub path: PathBuf,
    pub outcome: Result<Outcome>,
}

#[derive(Debug)]
pub enum Outcome {
    Unchanged,
    Changed(Change),
    /// Left alone, for this reason.
    Kept(&'static str),
}

pub struct Installer<'a> {
    env: &'a Env,
    program: Program,
    options: Options,
    /// What a dry run would have written, since later steps can edit the same file.
    unwritten: HashMap<PathBuf, Option<String>>,
}

impl<'a> Installer<'a> {
    pub fn new(env: &'a Env, options: Options) -> Result<Self> {
        Ok(Self {
            env,
            program: Program::running(env)?,
            options,
            unwritten: HashMap::new(),
        })
    }

    pub fn install(&mut self, wiring: &Wired, with_hooks: bool) -> Vec<Step> {
        let mut steps = self.each("MCP server", wiring.mcp.iter(), part::add);
        if with_hooks {
            steps.extend(self.each("hooks", wiring.hooks.iter(), part::add));
            let old = self.each("old hooks", wiring.old.iter(), part::remove);
            steps.extend(old.into_iter().filter(Step::is_news));
        }
        if !self.options.no_guidance {
            if let Some(skills) = &wiring.skills {
                steps.extend(self.set_skill("skill", skills, skill::text()));
            }
            steps.extend(self.remove_leftovers(wiring));
        }
        steps
    }

    /// `staying` are the agents that are not being uninstalled, which may share the skill.
    pub fn uninstall(&mut self, wiring: &Wired, staying: &[&Wired]) -> Vec<Step> {
        let mut steps = self.each("MCP server", wiring.mcp.iter().rev(), part::remove);
        steps.extend(self.each("hooks", wiring.hooks.iter().rev(), part::remove));
        steps.extend(self.each("old hooks", wiring.old.iter(), part::remove));
        if !self.options.no_guidance {
            let shared = staying
                .iter()
                .any(|other| other.skills == wiring.skills && check(self.env, other).mcp);
            match &wiring.skills {
                Some(skills) if shared => {
                    let path = skill::path(skills);
                    steps.push(Step::kept("skill", path, "another agent uses it"));
                }
                Some(skills) => steps.extend(self.set_skill("skill", skills, String::new())),
                None => {}
            }
            steps.extend(self.remove_leftovers(wiring));
        }
        steps.retain(Step::is_news);
        steps
    }

    /// Stops at a part that fails: an agent may not start if one names a file that is missing.
    fn each<'p>(
        &mut self,
        name: &'static str,
        parts: impl Iterator<Item = &'p Placed>,
        edit: fn(&str, &Placed, &Program) -> Result<String>,
    ) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for part in parts {
            if steps.iter().all(|step| step.outcome.is_ok()) {
                steps.push(self.step(name, &part.file, |text, program| edit(text, part, program)));
            }
        }
        steps
    }

    /// An empty `text` removes the skill.
    fn set_skill(&mut self, part: &'static str, skills: &Path, text: String) -> Vec<Step> {
        let path = skill::path(skills);
        let removing = text.is_empty();
        let mut steps = Vec::new();
        match skill::author(&path) {
            Author::Deja => {}
            Author::User if removing => return vec![Step::kept(part, path, "you edited it")],
            Author::User if !self.options.force => {
                return vec![Step::kept(part, path, "you edited it; --force replaces it")];
            }
            // Nothing tells whether the user has edited deja-vu's skill, so that is saved too.
            Author::User | Author::DejaVu => {
                let copy = path.with_added_extension("bak");
                let saved = self.step("backup", &copy, |_, _| file::read_body(&path));
                if saved.outcome.is_err() {
                    return vec![saved];
                }
                steps.push(saved);
            }
        }
        steps.push(self.step(part, &path, |_, _| Ok(text)));
        if let Some(folder) = path.parent().filter(|_| removing && !self.options.dry_run) {
            // Fails, as it should, when the folder holds anything else.
            let _ = std::fs::remove_dir(folder);
        }
        steps
    }

    fn remove_leftovers(&mut self, wiring: &Wired) -> Vec<Step> {
        let mut steps = Vec::new();
        // A copy that deja-vu left in the agent's own folder would shadow the shared skill.
        let own = wiring.home.join("skills");
        // One skill folder is often a link to another.
        let differs = |skills: &PathBuf| {
            *skills != own
                && !file::same(&own, skills)
                && !file::same(&skill::path(&own), &skill::path(skills))
        };
        if wiring.skills.as_ref().is_some_and(differs) {
            steps.extend(self.set_skill("old skill", &own, String::new()));
        }
        for path in &wiring.old_guidance {
            if guidance::is_in(path) {
                steps.push(self.step("old guidance", path, |text, _| Ok(guidance::remove(text))));
            }
        }
        steps.retain(Step::is_news);
        steps
    }

    fn step(
        &mut self,
        part: &'static str,
        path: &Path,
        edit: impl FnOnce(&str, &Program) -> Result<String>,
    ) -> Step {
        let outcome = self
            .edit(path, edit)
            .with_context(|| format!("{} was left untouched", self.env.tilde(path)));
        Step {
            part,
            path: path.to_owned(),
            outcome,
        }
    }

    fn edit(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&str, &Program) -> Result<String>,
    ) -> Result<Outcome> {
        let before = match self.unwritten.get(path) {
            Some(text) => text.clone(),
            None => file::read(path)?,
        };
        let Some(change) = Change::plan(path, before, |text| edit(text, &self.program))? else {
            return Ok(Outcome::Unchanged);
        };
        if self.options.dry_run {
            self.unwritten.insert(path.to_owned(), change.after.clone());
        } else {
            change.write(path)?;
        }
        Ok(Outcome::Changed(change))
    }
}

impl Step {
    fn kept(part: &'static str, path: PathBuf, reason: &'static str) -> Self {
        Self {
            part,
            path,
            outcome: Ok(Outcome::Kept(reason)),
        }
    }

    fn is_news(&self) -> bool {
        !matches!(self.outcome, Ok(Outcome::Unchanged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_skill_goes_with_the_last_agent_that_uses_it() {
        let home = tempfile::tempdir().unwrap();
        let env = Env::at(home.path());
        let wirings: Vec<Wired> = crate::agents::all()
            .iter()
            .filter_map(|harness| harness.wiring(&env))
            .map(|wiring| Wired {
                skills: Some(home.path().join("shared")),
                ..wiring
            })
            .collect();
        let (first, second) = (&wirings[0], &wirings[1]);
        let mut installer = Installer::new(&env, Options::default()).unwrap();
        installer.install(first, false);
        installer.install(second, false);

        installer.uninstall(first, &[second]);
        assert!(check(&env, second).skill);
        installer.uninstall(second, &[first]);
        assert!(!check(&env, second).skill);
    }
}
