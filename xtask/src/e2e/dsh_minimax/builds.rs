//! Installs two releases of DSH under `target/e2e`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::e2e::package::stdout;

pub struct Build {
    pub name: String,
    pub command: Vec<PathBuf>,
    folder: PathBuf,
}

impl Build {
    /// Options that give Node this build's copy of a package that the wheel's page needs and lacks.
    pub fn lend_picker(&self, scratch: &Path) -> Result<String> {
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

pub fn from_npm(node: &Path) -> Result<Build> {
    const VERSION: &str = "0.1.0-rc.8";
    let folder = installed(VERSION, |folder| {
        // With the latest of these it dies as it starts.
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
        // npm takes many minutes over its peer dependencies.
        let pnpm = "exec --yes pnpm@10 -- install --ignore-scripts --node-linker=hoisted --silent";
        stdout(
            Command::new("npm")
                .args(pnpm.split(' '))
                .current_dir(folder),
        )
    })?;
    let launcher = folder.join("node_modules/@deepseek-ai/dsh/lib/bin.js");
    Ok(Build {
        name: format!("DSH {VERSION}"),
        command: vec![node.to_owned(), "--expose-internals".into(), launcher],
        folder,
    })
}

pub fn from_pypi() -> Result<Build> {
    const VERSION: &str = "0.2.1rc2";
    let folder = installed(VERSION, |folder| {
        let pip = "-m pip install --quiet --no-deps --only-binary=:all: --target .";
        let package = format!("deepseek-harness-runtime-bin=={VERSION}");
        stdout(
            Command::new("python3")
                .args(pip.split(' '))
                .arg(package)
                .current_dir(folder),
        )
    })?;
    // Its name ends in the platform, and its ripgrep's name in more.
    let files = fs::read_dir(folder.join("deepseek_harness_runtime/runtime"))?.flatten();
    let program = files
        .map(|file| file.path())
        .filter(|path| path.is_file())
        .min();
    Ok(Build {
        name: format!("DSH {VERSION}"),
        command: vec![program.context("the wheel holds no program")?],
        folder,
    })
}

fn installed(version: &str, install: impl Fn(&Path) -> Result<String>) -> Result<PathBuf> {
    let folder = crate::root().join(format!("target/e2e/dsh-{version}"));
    let done = folder.join("installed");
    if !done.exists() {
        fs::create_dir_all(&folder)?;
        install(&folder)?;
        fs::write(done, "")?;
    }
    Ok(folder)
}
