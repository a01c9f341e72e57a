//! Puts the MiniMax plugin into DSH as `dsh plugin add` would, with no need for pnpm.
//!
//! There is one copy, in the `node_modules` that all profiles share. Each profile's manifest lists
//! it as a bundle, which loads it, and as a dependency, which shows it in the plugin manager.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::json::JsonEditor;
use super::json::PathSegment::{self, Index, Key};
use super::{FileEdit, InstallStep, Installer, StepOutcome, file};
use crate::minimax::plugin::{self, PACKAGE_NAME};
use crate::util::files;

const BUNDLES_PATH: [PathSegment; 3] = [Key("dsh"), Key("profile"), Key("bundles")];
const DEPENDENCY_PATH: [PathSegment; 2] = [Key("dependencies"), Key(PACKAGE_NAME)];
const MANIFEST: &str = "package.json";

/// It has the same provider id, routes and row, so the two cannot load together.
const CONFLICTING_PLUGIN: &str = "dsh-minimax-connect";

/// DSH makes these profiles when it first runs them, and would then not know of the plugin.
const BUILT_IN_PROFILES: [(&str, &str); 2] = [("web", "dsh-web-app"), ("headless", "dsh-headless")];

impl Installer<'_> {
    pub fn install_minimax(&mut self) -> Vec<InstallStep> {
        let profiles = self.dsh_home().join("profiles");
        let mut steps = vec![self.set_plugin(plugin::package_files(self.program.path()))];
        if steps[0].outcome.is_err() {
            return steps;
        }
        let mut folders = profiles_in(&profiles);
        folders.extend(BUILT_IN_PROFILES.map(|(name, _)| profiles.join(name)));
        for folder in folders {
            let path = folder.join(MANIFEST);
            let [(_, blank), (other, text)] = new_profile_files(&folder);
            if !path.exists() && !folder.join(other).exists() {
                let step = self.run_step("profile", &folder.join(other), |_, _| Ok(text));
                steps.extend(Some(step).filter(|step| step.outcome.is_err()));
            }
            let edit =
                |text: &str, _: &_| add_to_manifest(if text.is_empty() { &blank } else { text });
            steps.push(self.run_step("profile", &path, edit));
        }
        steps
    }

    pub fn uninstall_minimax(&mut self) -> Vec<InstallStep> {
        let home = self.dsh_home();
        let mut steps = Vec::new();
        for folder in profiles_in(&home.join("profiles")) {
            let path = folder.join(MANIFEST);
            if !file::read_without_bom(&path)
                .is_ok_and(|text| text.contains(&format!("\"{PACKAGE_NAME}\"")))
            {
                continue;
            }
            let step = self.run_step("profile", &path, |text, _| remove_from_manifest(text));
            if step.outcome.is_ok() && !self.options.dry_run {
                clean_up_profile(&folder);
            }
            steps.push(step);
        }
        // DSH does not start with a profile that names a missing bundle.
        if steps.iter().all(|step| step.outcome.is_ok()) {
            let step = self.set_plugin(Vec::new());
            if step.is_worth_reporting() && !self.options.dry_run {
                let own = if self.env.var("DSH_HOME").is_some() {
                    2
                } else {
                    3
                };
                for folder in step.path.ancestors().skip(1).take(own) {
                    // Fails, as it should, when the folder holds anything else.
                    let _ = fs::remove_dir(folder);
                }
            }
            steps.push(step);
        }
        steps.retain(InstallStep::is_worth_reporting);
        steps
    }

    fn dsh_home(&self) -> PathBuf {
        (self.env.path_var("DSH_HOME")).unwrap_or_else(|| self.env.home.join(".dsh"))
    }

    /// The folder is deja's alone, so it is one step, whose diff is a list of files.
    fn set_plugin(&self, wanted: Vec<(&str, String)>) -> InstallStep {
        let path = self
            .dsh_home()
            .join("profiles/node_modules")
            .join(PACKAGE_NAME);
        let list = |mut files: Vec<(String, String)>| {
            files.sort();
            let line = |(name, text): &(String, String)| {
                format!("{} {name}\n", &blake3::hash(text.as_bytes()).to_hex()[..12])
            };
            (!files.is_empty()).then(|| files.iter().map(line).collect::<String>())
        };
        let read = |entry: fs::DirEntry| {
            let text = fs::read_to_string(entry.path()).unwrap_or_default();
            (entry.file_name().to_string_lossy().into_owned(), text)
        };
        let present = fs::read_dir(&path).into_iter().flatten().flatten();
        let change = FileEdit {
            before: list(present.map(read).collect()),
            after: list(Vec::from_iter(
                wanted.iter().map(|(n, text)| (n.to_string(), text.clone())),
            )),
        };
        let outcome = match change.before == change.after {
            true => Ok(StepOutcome::Unchanged),
            false if self.options.dry_run => Ok(StepOutcome::Changed(change)),
            false => replace_folder_contents(&path, &wanted).map(|()| StepOutcome::Changed(change)),
        };
        InstallStep {
            label: "plugin",
            outcome: outcome
                .with_context(|| format!("cannot change {}", self.env.display_path(&path))),
            path,
        }
    }
}

fn replace_folder_contents(folder: &Path, wanted: &[(&str, String)]) -> Result<()> {
    if wanted.is_empty() {
        return Ok(fs::remove_dir_all(folder)?);
    }
    files::create_private_dir(folder)?;
    for (name, text) in wanted {
        files::write_atomic(&folder.join(name), text.as_bytes())?;
    }
    for entry in fs::read_dir(folder)?.flatten() {
        if wanted.iter().all(|(name, _)| entry.file_name() != *name) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn profiles_in(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.map(|entry| entry.path());
    folders.filter(|f| f.join(MANIFEST).is_file()).collect()
}

/// The files that DSH needs in a profile. It writes them only where there is no manifest.
fn new_profile_files(folder: &Path) -> [(&'static str, String); 2] {
    let (name, app) = (BUILT_IN_PROFILES
        .into_iter()
        .find(|(name, _)| folder.ends_with(name)))
    .unwrap_or_default();
    let manifest = json!({
        "name": format!("dsh-profile-{name}"),
        "private": true,
        "dependencies": {},
        "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base", format!("@deepseek-ai/{app}")]}},
    });
    let workspace = "packages: [.]\nnodeLinker: hoisted\nautoInstallPeers: false\n";
    [
        (MANIFEST, format!("{manifest:#}\n")),
        ("pnpm-workspace.yaml", workspace.to_owned()),
    ]
}

/// Removes the link that pnpm makes if it runs, and a profile that deja made and DSH never ran.
fn clean_up_profile(profile: &Path) {
    let link = profile.join("node_modules").join(PACKAGE_NAME);
    if link.is_symlink() {
        let _ = fs::remove_dir_all(link);
    }
    let ours = new_profile_files(profile);
    let is_as_made = |(name, text): &(&str, String)| {
        fs::read_to_string(profile.join(name)).is_ok_and(|found| found == *text)
    };
    if ours.iter().all(is_as_made)
        && profile
            .read_dir()
            .is_ok_and(|all| all.count() == ours.len())
    {
        let _ = fs::remove_dir_all(profile);
    }
}

fn bundle_path(index: usize) -> Vec<PathSegment<'static>> {
    [&BUNDLES_PATH[..], &[Index(index)]].concat()
}

fn add_to_manifest(text: &str) -> Result<String> {
    let mut manifest = JsonEditor::parse(text, false)?;
    let bundles: Vec<String> = (manifest.get(&BUNDLES_PATH))
        .context("it has no list dsh.profile.bundles, so it is not a profile that deja knows")?;
    ensure!(
        !bundles.iter().any(|name| name == CONFLICTING_PLUGIN),
        "it loads {CONFLICTING_PLUGIN}, which this replaces; remove that plugin from the profile first"
    );
    if !bundles.iter().any(|name| name == PACKAGE_NAME) {
        manifest.set(&bundle_path(bundles.len()), PACKAGE_NAME.into())?;
    }
    manifest.set(
        &DEPENDENCY_PATH,
        format!("link:../node_modules/{PACKAGE_NAME}").into(),
    )?;
    Ok(manifest.into_text())
}

fn remove_from_manifest(text: &str) -> Result<String> {
    let mut manifest = JsonEditor::parse(text, false)?;
    let bundles: Vec<String> = manifest.get(&BUNDLES_PATH).unwrap_or_default();
    if let Some(index) = bundles.iter().position(|name| name == PACKAGE_NAME) {
        manifest.remove(&bundle_path(index));
    }
    match manifest.keys(&DEPENDENCY_PATH[..1]) == [PACKAGE_NAME] {
        // DSH writes the empty object, so that stays.
        true => manifest.set(&DEPENDENCY_PATH[..1], json!({}))?,
        false => manifest.remove(&DEPENDENCY_PATH),
    }
    Ok(manifest.into_text())
}
