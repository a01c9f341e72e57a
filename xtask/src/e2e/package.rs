//! Finds Node and installs clients under `target/e2e`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::client::{Client, Registry};

const OLDEST_NODE: [u32; 2] = [22, 19];

pub struct Package {
    pub version: String,
    /// The words of the command that starts it.
    pub launch: Vec<PathBuf>,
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
    match client.registry {
        Registry::Npm(launcher) => from_npm(client, wanted, launcher),
        Registry::PyPi => from_pypi(client, wanted),
    }
}

fn prefix(client: &Client, version: &str) -> PathBuf {
    crate::root().join(format!("target/e2e/{}-{version}", client.name))
}

fn from_pypi(client: &Client, version: &str) -> Result<Package> {
    let prefix = prefix(client, version);
    let program = prefix.join("bin").join(client.program);
    if !program.exists() {
        stdout(Command::new("python3").args(["-m", "venv"]).arg(&prefix))?;
        let spec = format!("{}=={version}", client.package);
        stdout(Command::new(prefix.join("bin/pip")).args(["install", &spec]))?;
    }
    let (version, launch) = (version.to_owned(), vec![program]);
    Ok(Package { version, launch })
}

fn from_npm(client: &Client, wanted: &str, launcher: &str) -> Result<Package> {
    let node = node()?;
    let spec = format!("{}@{wanted}", client.package);
    let version = stdout(Command::new("npm").args(["view", &spec, "version"]))?;
    ensure!(
        version.lines().count() == 1,
        "{spec} does not name exactly one release"
    );
    let prefix = prefix(client, &version);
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
    let platform =
        stdout(Command::new(&node).args(["-p", "`${process.platform}-${process.arch}`"]))?;
    let launcher = folder.join(launcher.replace("{platform}", &platform));
    let is_script = Path::extension(&launcher).is_some();
    let launch = is_script
        .then_some(node)
        .into_iter()
        .chain([launcher])
        .collect();
    Ok(Package { version, launch })
}

pub fn stdout(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
