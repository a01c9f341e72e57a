//! Installs the MiniMax plugin into DeepSeek Harness (DSH) as `dsh plugin add` would, but without
//! needing pnpm.
//!
//! There is one copy of the plugin, in the `node_modules` that all DSH profiles share. Each
//! profile's manifest lists it as a bundle, which loads it, and as a dependency, which shows it in
//! the plugin manager.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::file::{self, FileEdit};
use super::installer::Installer;
use super::json::PathSegment::{self, Index, Key};
use super::json::{self, JsonEditor};
use super::step::{InstallStep, StepOutcome};
use super::verify;
use crate::minimax::plugin::{self, PACKAGE_NAME};
use crate::util::files;

const MANIFEST_FILE: &str = "package.json";
const BUNDLES_PATH: [PathSegment; 3] = [Key("dsh"), Key("profile"), Key("bundles")];
const DEPENDENCIES: PathSegment = Key("dependencies");
const DEPENDENCY_PATH: [PathSegment; 2] = [DEPENDENCIES, Key(PACKAGE_NAME)];

/// DSH needs this file in a profile, but writes it only if the profile has no manifest yet.
const WORKSPACE_FILE: &str = "pnpm-workspace.yaml";
const WORKSPACE_CONTENTS: &str = "packages: [.]\nnodeLinker: hoisted\nautoInstallPeers: false\n";

/// This plugin has the same provider id, routes and row as deja's, so the two cannot load together.
const CONFLICTING_PLUGIN: &str = "dsh-minimax-connect";

/// The name and the app package of each profile that DSH creates when it first runs it. deja
/// creates them beforehand, since DSH would leave out the plugin.
const BUILT_IN_PROFILES: [(&str, &str); 2] = [("web", "dsh-web-app"), ("headless", "dsh-headless")];

impl Installer<'_> {
    /// Writes the plugin, and adds it to every existing and every built-in profile.
    pub fn install_minimax(&mut self) -> Vec<InstallStep> {
        let mut steps = vec![self.set_plugin_files(&plugin::package_files(self.binary.path()))];
        if steps[0].outcome.is_err() {
            return steps;
        }
        let profiles_dir = self.dsh_home().join("profiles");
        let mut profiles = profiles_in(&profiles_dir);
        profiles.extend(BUILT_IN_PROFILES.map(|(name, _)| profiles_dir.join(name)));
        for profile in profiles {
            let manifest_path = profile.join(MANIFEST_FILE);
            let workspace_path = profile.join(WORKSPACE_FILE);
            if !manifest_path.exists() && !workspace_path.exists() {
                let step = self.run_step("profile", &workspace_path, |_, _| {
                    Ok(WORKSPACE_CONTENTS.to_owned())
                });
                // On success, the manifest's step stands for the whole profile.
                if step.outcome.is_err() {
                    steps.push(step);
                }
            }
            steps.push(
                self.run_step("profile", &manifest_path, |text, _| match text {
                    "" => add_to_manifest(&new_manifest(&profile)),
                    _ => add_to_manifest(text),
                }),
            );
        }
        steps
    }

    /// Removes the plugin from every profile, then its files, and then any default model of DSH that
    /// needs it.
    pub fn uninstall_minimax(&mut self) -> Vec<InstallStep> {
        let mut steps = Vec::new();
        let profiles = profiles_in(&self.dsh_home().join("profiles"));
        let with_plugin = Vec::from_iter(
            profiles
                .iter()
                .filter(|dir| manifest_has_package(dir, PACKAGE_NAME)),
        );
        for profile in &with_plugin {
            let manifest_path = profile.join(MANIFEST_FILE);
            let step = self.run_step("profile", &manifest_path, |text, _| {
                remove_from_manifest(text)
            });
            if step.outcome.is_ok() && !self.options.dry_run {
                clean_up_profile(profile);
            }
            steps.push(step);
        }
        // The files stay if a profile still names them, or DSH would not start with that profile.
        if steps.iter().all(|step| step.outcome.is_ok()) {
            let step = self.set_plugin_files(&[]);
            if step.is_worth_reporting() && !self.options.dry_run {
                self.remove_empty_parents(&step.path);
            }
            steps.push(step);

            // The files that all profiles share stay if the other plugin provides the same models.
            let is_still_provided = profiles
                .iter()
                .any(|dir| manifest_has_package(dir, CONFLICTING_PLUGIN));
            if !with_plugin.is_empty() && !is_still_provided {
                steps.extend(self.reset_shared_default_model(&self.dsh_home()));
            }
            for profile in with_plugin {
                steps.extend(self.reset_default_model_of_profile(profile));
            }
        }
        steps.retain(InstallStep::is_worth_reporting);
        steps
    }

    fn dsh_home(&self) -> PathBuf {
        let configured = self.env.path_var("DSH_HOME");
        configured.unwrap_or_else(|| self.env.home.join(".dsh"))
    }

    /// Removes `node_modules`, `profiles` and `~/.dsh` if they are empty. A home that the user has
    /// named with `DSH_HOME` stays.
    fn remove_empty_parents(&self, plugin_dir: &Path) {
        let levels = if self.env.var("DSH_HOME").is_some() {
            2
        } else {
            3
        };
        for folder in plugin_dir.ancestors().skip(1).take(levels) {
            // This fails, as it should, if the folder holds anything else.
            let _ = fs::remove_dir(folder);
        }
    }

    /// Makes the plugin's folder hold exactly the `wanted` names and contents. The folder is deja's
    /// alone, so this is a single step, whose diff compares two listings of it.
    fn set_plugin_files(&self, wanted: &[(&str, String)]) -> InstallStep {
        let path = self
            .dsh_home()
            .join("profiles/node_modules")
            .join(PACKAGE_NAME);
        let wanted_files = wanted
            .iter()
            .map(|(name, text)| (name.to_string(), text.clone()));
        let edit = FileEdit {
            before: format_listing(read_files_in(&path)),
            after: format_listing(wanted_files.collect()),
        };
        let outcome = if edit.before == edit.after {
            Ok(StepOutcome::Unchanged)
        } else if self.options.dry_run {
            Ok(StepOutcome::Changed(edit))
        } else {
            replace_folder_contents(&path, wanted).map(|()| StepOutcome::Changed(edit))
        };
        InstallStep {
            label: "plugin",
            outcome: outcome
                .with_context(|| format!("cannot change {}", self.env.display_path(&path))),
            path,
        }
    }
}

/// Returns the name and the contents of each file in a folder. An unreadable file counts as empty.
fn read_files_in(folder: &Path) -> Vec<(String, String)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let read = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).unwrap_or_default();
        (entry.file_name().to_string_lossy().into_owned(), text)
    };
    entries.map(read).collect()
}

/// Formats a line with a short hash and the name for each file, or returns `None` for no files.
fn format_listing(mut files: Vec<(String, String)>) -> Option<String> {
    files.sort();
    let lines = files.iter().map(|(name, text)| {
        let hash = blake3::hash(text.as_bytes()).to_hex();
        format!("{} {name}\n", &hash[..12])
    });
    (!files.is_empty()).then(|| lines.collect())
}

/// Writes the `wanted` files and deletes all others. With none wanted, it deletes the folder.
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

/// Returns the subfolders that have a manifest.
fn profiles_in(profiles_dir: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(profiles_dir).into_iter().flatten().flatten();
    let folders = entries.map(|entry| entry.path());
    folders
        .filter(|folder| folder.join(MANIFEST_FILE).is_file())
        .collect()
}

/// Returns whether a profile's manifest names a package.
fn manifest_has_package(profile: &Path, package: &str) -> bool {
    let manifest = file::read_without_bom(&profile.join(MANIFEST_FILE));
    manifest.is_ok_and(|text| text.contains(&format!("\"{package}\"")))
}

/// Returns the manifest that a built-in profile starts with, before the plugin is added.
fn new_manifest(profile: &Path) -> String {
    let (name, app) = BUILT_IN_PROFILES
        .into_iter()
        .find(|(name, _)| profile.ends_with(name))
        .unwrap_or_default();
    let manifest = json!({
        "name": format!("dsh-profile-{name}"),
        "private": true,
        "dependencies": {},
        "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base", format!("@deepseek-ai/{app}")]}},
    });
    format!("{manifest:#}\n")
}

/// Removes the link to the plugin that pnpm makes if it runs. It also removes the whole profile if
/// that is exactly as deja created it, which means that DSH never ran it.
fn clean_up_profile(profile: &Path) {
    let link = profile.join("node_modules").join(PACKAGE_NAME);
    if link.is_symlink() {
        let _ = fs::remove_dir_all(link);
    }
    let has_file = |name: &str, contents: &str| {
        fs::read_to_string(profile.join(name)).is_ok_and(|found| found == contents)
    };
    let is_as_created = has_file(MANIFEST_FILE, &new_manifest(profile))
        && has_file(WORKSPACE_FILE, WORKSPACE_CONTENTS)
        && profile.read_dir().is_ok_and(|entries| entries.count() == 2);
    if is_as_created {
        let _ = fs::remove_dir_all(profile);
    }
}

/// Returns the JSON path of one item in a manifest's list of bundles.
fn bundle_path(index: usize) -> Vec<PathSegment<'static>> {
    [&BUNDLES_PATH[..], &[Index(index)]].concat()
}

/// Returns the manifest with the plugin as a bundle and as a dependency.
fn add_to_manifest(text: &str) -> Result<String> {
    let mut manifest = JsonEditor::parse(text, false)?;
    let bundles: Vec<String> = manifest
        .get(&BUNDLES_PATH)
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
    verified(text, manifest)
}

/// Returns the manifest without the plugin.
fn remove_from_manifest(text: &str) -> Result<String> {
    let mut manifest = JsonEditor::parse(text, false)?;
    let bundles: Vec<String> = manifest.get(&BUNDLES_PATH).unwrap_or_default();
    if let Some(index) = bundles.iter().position(|name| name == PACKAGE_NAME) {
        manifest.remove(&bundle_path(index));
    }
    if manifest.keys(&[DEPENDENCIES]) == [PACKAGE_NAME] {
        // DSH writes an empty `dependencies` object, which `remove` would delete.
        manifest.set(&[DEPENDENCIES], json!({}))?;
    } else {
        manifest.remove(&DEPENDENCY_PATH);
    }
    verified(text, manifest)
}

/// Returns the text of the edited manifest, unless more than the plugin has changed since `before`.
fn verified(before: &str, manifest: JsonEditor) -> Result<String> {
    let after = manifest.into_text();
    verify::ensure_same_without(json::decode, before, &after, |settings| {
        let is_plugin = |name: &Value| name == PACKAGE_NAME;
        verify::strip_items(settings, &["dsh", "profile", "bundles"], is_plugin);
        verify::strip_key(settings, &["dependencies"], PACKAGE_NAME);
    })?;
    Ok(after)
}
