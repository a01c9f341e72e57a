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

pub use self::check::{WiringStatus, check_wiring};
pub use self::file::FileEdit;
use self::program::DejaBinary;
use self::skill::SkillAuthor;
use crate::agents::wiring::{ResolvedEntry, ResolvedWiring};
use crate::util::env::Env;

#[derive(Clone, Copy, Debug, Default)]
pub struct InstallOptions {
    pub dry_run: bool,
    /// Leave skills and instruction files alone.
    pub no_guidance: bool,
    /// Replace a skill that the user has edited.
    pub force: bool,
}

/// What became of one part of the wiring. A step that fails does not stop the others.
#[derive(Debug)]
pub struct InstallStep {
    pub label: &'static str,
    pub path: PathBuf,
    pub outcome: Result<StepOutcome>,
}

#[derive(Debug)]
pub enum StepOutcome {
    Unchanged,
    Changed(FileEdit),
    /// Left alone, for this reason.
    Kept(&'static str),
}

pub struct Installer<'a> {
    env: &'a Env,
    program: DejaBinary,
    options: InstallOptions,
    /// What a dry run would have written, since later steps can edit the same file.
    dry_run_files: HashMap<PathBuf, Option<String>>,
}

impl<'a> Installer<'a> {
    pub fn new(env: &'a Env, options: InstallOptions) -> Result<Self> {
        Ok(Self {
            env,
            program: DejaBinary::current(env)?,
            options,
            dry_run_files: HashMap::new(),
        })
    }

    pub fn install(&mut self, wiring: &ResolvedWiring, with_hooks: bool) -> Vec<InstallStep> {
        let mut steps = self.edit_parts("MCP server", wiring.mcp.iter(), part::add);
        if with_hooks {
            steps.extend(self.edit_parts("hooks", wiring.hooks.iter(), part::add));
            let old = self.edit_parts("old hooks", wiring.legacy.iter(), part::remove);
            steps.extend(old.into_iter().filter(InstallStep::is_worth_reporting));
        }
        if !self.options.no_guidance {
            if let Some(skills) = &wiring.skills {
                steps.extend(self.set_skill("skill", skills, skill::contents()));
            }
            steps.extend(self.remove_legacy_guidance(wiring));
        }
        steps
    }

    /// `staying` are the agents that are not being uninstalled, which may share the skill.
    pub fn uninstall(
        &mut self,
        wiring: &ResolvedWiring,
        staying: &[&ResolvedWiring],
    ) -> Vec<InstallStep> {
        let mut steps = self.edit_parts("MCP server", wiring.mcp.iter().rev(), part::remove);
        steps.extend(self.edit_parts("hooks", wiring.hooks.iter().rev(), part::remove));
        steps.extend(self.edit_parts("old hooks", wiring.legacy.iter(), part::remove));
        if !self.options.no_guidance {
            let shared = staying
                .iter()
                .any(|other| other.skills == wiring.skills && check_wiring(self.env, other).mcp);
            match &wiring.skills {
                Some(skills) if shared => {
                    let path = skill::path_in(skills);
                    steps.push(InstallStep::kept("skill", path, "another agent uses it"));
                }
                Some(skills) => steps.extend(self.set_skill("skill", skills, String::new())),
                None => {}
            }
            steps.extend(self.remove_legacy_guidance(wiring));
        }
        steps.retain(InstallStep::is_worth_reporting);
        steps
    }

    /// Stops at a part that fails: an agent may not start if one names a file that is missing.
    fn edit_parts<'p>(
        &mut self,
        name: &'static str,
        parts: impl Iterator<Item = &'p ResolvedEntry>,
        edit: fn(&str, &ResolvedEntry, &DejaBinary) -> Result<String>,
    ) -> Vec<InstallStep> {
        let mut steps: Vec<InstallStep> = Vec::new();
        for part in parts {
            if steps.iter().all(|step| step.outcome.is_ok()) {
                steps.push(
                    self.run_step(name, &part.file, |text, program| edit(text, part, program)),
                );
            }
        }
        steps
    }

    /// An empty `text` removes the skill.
    fn set_skill(&mut self, part: &'static str, skills: &Path, text: String) -> Vec<InstallStep> {
        let path = skill::path_in(skills);
        let removing = text.is_empty();
        let mut steps = Vec::new();
        match skill::author_of(&path) {
            SkillAuthor::Deja => {}
            SkillAuthor::User if removing => {
                return vec![InstallStep::kept(part, path, "you edited it")];
            }
            SkillAuthor::User if !self.options.force => {
                return vec![InstallStep::kept(
                    part,
                    path,
                    "you edited it; --force replaces it",
                )];
            }
            // Nothing tells whether the user has edited deja-vu's skill, so that is saved too.
            SkillAuthor::User | SkillAuthor::DejaVu => {
                let copy = path.with_added_extension("bak");
                let saved = self.run_step("backup", &copy, |_, _| file::read_without_bom(&path));
                if saved.outcome.is_err() {
                    return vec![saved];
                }
                steps.push(saved);
            }
        }
        steps.push(self.run_step(part, &path, |_, _| Ok(text)));
        if let Some(folder) = path.parent().filter(|_| removing && !self.options.dry_run) {
            // Fails, as it should, when the folder holds anything else.
            let _ = std::fs::remove_dir(folder);
        }
        steps
    }

    fn remove_legacy_guidance(&mut self, wiring: &ResolvedWiring) -> Vec<InstallStep> {
        let mut steps = Vec::new();
        // A copy that deja-vu left in the agent's own folder would shadow the shared skill.
        let own = wiring.home.join("skills");
        // One skill folder is often a link to another.
        let differs = |skills: &PathBuf| {
            *skills != own
                && !file::is_same_file(&own, skills)
                && !file::is_same_file(&skill::path_in(&own), &skill::path_in(skills))
        };
        if wiring.skills.as_ref().is_some_and(differs) {
            steps.extend(self.set_skill("old skill", &own, String::new()));
        }
        for path in &wiring.legacy_guidance {
            if guidance::file_has_block(path) {
                steps.push(self.run_step("old guidance", path, |text, _| {
                    Ok(guidance::remove_blocks(text))
                }));
            }
        }
        steps.retain(InstallStep::is_worth_reporting);
        steps
    }

    fn run_step(
        &mut self,
        part: &'static str,
        path: &Path,
        edit: impl FnOnce(&str, &DejaBinary) -> Result<String>,
    ) -> InstallStep {
        let outcome = self
            .edit_file(path, edit)
            .with_context(|| format!("{} was left untouched", self.env.display_path(path)));
        InstallStep {
            label: part,
            path: path.to_owned(),
            outcome,
        }
    }

    fn edit_file(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&str, &DejaBinary) -> Result<String>,
    ) -> Result<StepOutcome> {
        let before = match self.dry_run_files.get(path) {
            Some(text) => text.clone(),
            None => file::read_if_exists(path)?,
        };
        let Some(change) = FileEdit::plan(path, before, |text| edit(text, &self.program))? else {
            return Ok(StepOutcome::Unchanged);
        };
        if self.options.dry_run {
            self.dry_run_files
                .insert(path.to_owned(), change.after.clone());
        } else {
            change.write(path)?;
        }
        Ok(StepOutcome::Changed(change))
    }
}

impl InstallStep {
    fn kept(part: &'static str, path: PathBuf, reason: &'static str) -> Self {
        Self {
            label: part,
            path,
            outcome: Ok(StepOutcome::Kept(reason)),
        }
    }

    fn is_worth_reporting(&self) -> bool {
        !matches!(self.outcome, Ok(StepOutcome::Unchanged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_skill_goes_with_the_last_agent_that_uses_it() {
        let home = tempfile::tempdir().unwrap();
        let env = Env::for_home(home.path());
        let wirings: Vec<ResolvedWiring> = crate::agents::all()
            .iter()
            .filter_map(|harness| harness.wiring(&env))
            .map(|wiring| ResolvedWiring {
                skills: Some(home.path().join("shared")),
                ..wiring
            })
            .collect();
        let (first, second) = (&wirings[0], &wirings[1]);
        let mut installer = Installer::new(&env, InstallOptions::default()).unwrap();
        installer.install(first, false);
        installer.install(second, false);

        installer.uninstall(first, &[second]);
        assert!(check_wiring(&env, second).skill);
        installer.uninstall(second, &[first]);
        assert!(!check_wiring(&env, second).skill);
    }
}
