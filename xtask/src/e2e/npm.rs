//! Finds Node and installs clients under `target/e2e`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::client::Client;

const OLDEST_NODE: [u32; 2] = [22, 19];

pub struct Package {
    pub version: String,
    pub folder: PathBuf,
}

/// The real binary, since a version manager's shim stops working in another home.
pub fn node() -> Result<PathBuf> {
    let [major, minor] = OLDEST_NODE;
    let need = format!("put Node {major}.{minor} or later on PATH");
    let ask = |what| stdout(Command::new("node").args(["-p", what])).context(need.clone());
    let version = ask("process.versions.node")?;
    let numbers = version
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST_NODE), "Node is {version}; {need}");
    Ok(ask("process.execPath")?.into())
}

pub fn install(client: &Client, wanted: &str) -> Result<Package> {
    let spec = format!("{}@{wanted}", client.package);
    let version = stdout(Command::new("npm").args(["view", &spec, "version"]))?;
    ensure!(
        version.lines().count() == 1,
        "{spec} does not name exactly one release"
    );
    let prefix = crate::root().join(format!("target/e2e/{}-{version}", client.name));
    // npm writes this file last.
    if !prefix.join("node_modules/.package-lock.json").exists() {
        // Install scripts would run against the developer's real home directory.
        stdout(
            Command::new("npm")
                .args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])
                .arg("--prefix")
                .arg(&prefix)
                .arg(format!("{}@{version}", client.package)),
        )?;
    }
    let folder = prefix.join("node_modules").join(client.package);
    Ok(Package { version, folder })
}

fn stdout(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
