//! Puts the MiniMax plugin into DSH as `dsh plugin add` would, with no need for pnpm.
//!
//! There is one copy, in the `node_modules` that all profiles share. Each profile's manifest lists
//! it as a bundle, which loads it, and as a dependency, which shows it in the plugin manager.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::json::At::{self, Index, Key};
use super::json::Json;
use super::{Change, Installer, Outcome, Step, file};
use crate::minimax::plugin::{self, NAME};
use crate::util::files;

const BUNDLES: [At; 3] = [Key("dsh"), Key("profile"), Key("bundles")];
const DEPENDENCY: [At; 2] = [Key("dependencies"), Key(NAME)];
const MANIFEST: &str = "package.json";

/// It has the same provider id, routes and row, so the two cannot load together.
const RIVAL: &str = "dsh-minimax-connect";

/// DSH makes these profiles when it first runs them, and would then not know of the plugin.
const SHIPPED: [(&str, &str); 2] = [("web", "dsh-web-app"), ("headless", "dsh-headless")];

impl Installer<'_> {
    pub fn install_minimax(&mut self) -> Vec<Step> {
        let profiles = self.dsh_home().join("profiles");
        let mut steps = vec![self.set_plugin(plugin::files(self.program.path()))];
        if steps[0].outcome.is_err() {
            return steps;
        }
        let mut folders = profiles_in(&profiles);
        folders.extend(SHIPPED.map(|(name, _)| profiles.join(name)));
        for folder in folders {
            let path = folder.join(MANIFEST);
            let [(_, blank), (other, text)] = new_profile(&folder);
            if !path.exists() && !folder.join(other).exists() {
                let step = self.step("profile", &folder.join(other), |_, _| Ok(text));
                steps.extend(Some(step).filter(|step| step.outcome.is_err()));
            }
            let edit = |text: &str, _: &_| add(if text.is_empty() { &blank } else { text });
            steps.push(self.step("profile", &path, edit));
        }
        steps
    }

    pub fn uninstall_minimax(&mut self) -> Vec<Step> {
        let home = self.dsh_home();
        let mut steps = Vec::new();
        for folder in profiles_in(&home.join("profiles")) {
            let path = folder.join(MANIFEST);
            if !file::read_body(&path).is_ok_and(|text| text.contains(&format!("\"{NAME}\""))) {
                continue;
            }
            let step = self.step("profile", &path, |text, _| remove(text));
            if step.outcome.is_ok() && !self.options.dry_run {
                tidy(&folder);
            }
            steps.push(step);
        }
        // DSH does not start with a profile that names a missing bundle.
        if steps.iter().all(|step| step.outcome.is_ok()) {
            let step = self.set_plugin(Vec::new());
            if step.is_news() && !self.options.dry_run {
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
        steps.retain(Step::is_news);
        steps
    }

    fn dsh_home(&self) -> PathBuf {
        (self.env.path("DSH_HOME")).unwrap_or_else(|| self.env.home.join(".dsh"))
    }

    /// The folder is deja's alone, so it is one step, whose diff is a list of files.
    fn set_plugin(&self, wanted: Vec<(&str, String)>) -> Step {
        let path = self.dsh_home().join("profiles/node_modules").join(NAME);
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
        let change = Change {
            before: list(present.map(read).collect()),
            after: list(Vec::from_iter(
                wanted.iter().map(|(n, text)| (n.to_string(), text.clone())),
            )),
        };
        let outcome = match change.before == change.after {
            true => Ok(Outcome::Unchanged),
            false if self.options.dry_run => Ok(Outcome::Changed(change)),
            false => replace(&path, &wanted).map(|()| Outcome::Changed(change)),
        };
        Step {
            part: "plugin",
            outcome: outcome.with_context(|| format!("cannot change {}", self.env.tilde(&path))),
            path,
        }
    }
}

fn replace(folder: &Path, wanted: &[(&str, String)]) -> Result<()> {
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
fn new_profile(folder: &Path) -> [(&'static str, String); 2] {
    let (name, app) =
        (SHIPPED.into_iter().find(|(name, _)| folder.ends_with(name))).unwrap_or_default();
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
fn tidy(profile: &Path) {
    let link = profile.join("node_modules").join(NAME);
    if link.is_symlink() {
        let _ = fs::remove_dir_all(link);
    }
    let ours = new_profile(profile);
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

fn bundle(index: usize) -> Vec<At<'static>> {
    [&BUNDLES[..], &[Index(index)]].concat()
}

fn add(text: &str) -> Result<String> {
    let mut manifest = Json::parse_as(text, false)?;
    let bundles: Vec<String> = (manifest.get(&BUNDLES))
        .context("it has no list dsh.profile.bundles, so it is not a profile that deja knows")?;
    ensure!(
        !bundles.iter().any(|name| name == RIVAL),
        "it loads {RIVAL}, which this replaces; remove that plugin from the profile first"
    );
    if !bundles.iter().any(|name| name == NAME) {
        manifest.set(&bundle(bundles.len()), NAME.into())?;
    }
    manifest.set(&DEPENDENCY, format!("link:../node_modules/{NAME}").into())?;
    Ok(manifest.into_text())
}

fn remove(text: &str) -> Result<String> {
    let mut manifest = Json::parse_as(text, false)?;
    let bundles: Vec<String> = manifest.get(&BUNDLES).unwrap_or_default();
    if let Some(index) = bundles.iter().position(|name| name == NAME) {
        manifest.remove(&bundle(index));
    }
    match manifest.keys(&DEPENDENCY[..1]) == [NAME] {
        // DSH writes the empty object, so that stays.
        true => manifest.set(&DEPENDENCY[..1], json!({}))?,
        false => manifest.remove(&DEPENDENCY),
    }
    Ok(manifest.into_text())
}
