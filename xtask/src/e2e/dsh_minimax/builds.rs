//! Installs two releases of DSH under `target/e2e`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::e2e::package::run_for_stdout;
use crate::support::checkout_root;

/// An installed release of DSH.
pub struct DshBuild {
    pub name: String,
    /// The program and arguments that start it.
    pub command: Vec<PathBuf>,
    folder: PathBuf,
}

impl DshBuild {
    /// Returns `NODE_OPTIONS` that load the directory picker from this build. The page of the PyPI
    /// release needs that package, but the wheel lacks it.
    pub fn node_options_for_directory_picker(&self, scratch: &Path) -> Result<String> {
        const PACKAGE: &str = "@deepseek-ai/dsh-host-directory-picker";
        let copy = self
            .folder
            .join("node_modules")
            .join(PACKAGE)
            .join("lib/index.js");
        let hook = format!(
            "const url = require('node:url').pathToFileURL({}).href;
             const resolve = (name, context, next) =>
               name === '{PACKAGE}' ? {{ url, shortCircuit: true }} : next(name, context);
             require('node:module').registerHooks({{ resolve }});",
            json!(copy)
        );
        let file = scratch.join("lend.cjs");
        fs::write(&file, hook)?;
        Ok(format!("--require={}", json!(file)))
    }
}

/// Installs the older release, which runs on the given Node.
pub fn install_from_npm(node: &Path) -> Result<DshBuild> {
    const VERSION: &str = "0.1.0-rc.8";
    let folder = install_once(VERSION, |folder| {
        // The cordis packages are pinned, because DSH crashes at startup with their latest
        // versions.
        let manifest = json!({"private": true, "dependencies": {
            "@deepseek-ai/dsh": VERSION,
            "@deepseek-ai/cordis": "4.0.1",
            "@deepseek-ai/cordis-plugin-group": "1.0.1",
            "@deepseek-ai/cordis-plugin-hmr": "1.0.16",
            "@deepseek-ai/cordis-plugin-include": "1.0.6",
            "@deepseek-ai/cordis-plugin-loader": "1.0.2",
            "@deepseek-ai/cordis-plugin-timer": "1.1.3",
        }});
        fs::write(folder.join("package.json"), manifest.to_string())?;
        // pnpm is used because npm takes many minutes to resolve the peer dependencies.
        let pnpm = "exec --yes pnpm@10 -- install --ignore-scripts --node-linker=hoisted --silent";
        run_for_stdout(
            Command::new("npm")
                .args(pnpm.split(' '))
                .current_dir(folder),
        )
    })?;
    let launcher = folder.join("node_modules/@deepseek-ai/dsh/lib/bin.js");
    Ok(DshBuild {
        name: format!("DSH {VERSION}"),
        command: vec![node.to_owned(), "--expose-internals".into(), launcher],
        folder,
    })
}

/// Installs the newer release, which is a self-contained executable.
pub fn install_from_pypi() -> Result<DshBuild> {
    const VERSION: &str = "0.2.1rc2";
    let folder = install_once(VERSION, |folder| {
        let pip = "-m pip install --quiet --no-deps --only-binary=:all: --target .";
        let package = format!("deepseek-harness-runtime-bin=={VERSION}");
        run_for_stdout(
            Command::new("python3")
                .args(pip.split(' '))
                .arg(package)
                .current_dir(folder),
        )
    })?;
    // The executable's name depends on the platform. It sorts before the bundled ripgrep, whose
    // name extends it.
    let files = fs::read_dir(folder.join("deepseek_harness_runtime/runtime"))?.flatten();
    let program = files
        .map(|file| file.path())
        .filter(|path| path.is_file())
        .min();
    Ok(DshBuild {
        name: format!("DSH {VERSION}"),
        command: vec![program.context("the wheel holds no program")?],
        folder,
    })
}

/// Returns the folder of a release, after calling `install` on it if that has not succeeded before.
fn install_once(version: &str, install: impl Fn(&Path) -> Result<String>) -> Result<PathBuf> {
    let folder = checkout_root().join(format!("target/e2e/dsh-{version}"));
    let installed_marker = folder.join("installed");
    if !installed_marker.exists() {
        fs::create_dir_all(&folder)?;
        install(&folder)?;
        fs::write(installed_marker, "")?;
    }
    Ok(folder)
}
