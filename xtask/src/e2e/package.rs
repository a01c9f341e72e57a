//! Finds Node, and installs agents from npm and PyPI under `target/e2e`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::agent_spec::{AgentSpec, Registry};
use crate::support::checkout_root;

/// The major and minor version of the oldest Node that is accepted.
const OLDEST_NODE: [u32; 2] = [22, 19];

/// One release of an agent that is ready to run.
pub struct InstalledPackage {
    pub version: String,
    /// The program and arguments that start the agent.
    pub launch: Vec<PathBuf>,
}

/// Returns the path of Node's real executable, because a version manager's shim stops working in
/// another home.
pub fn find_node() -> Result<PathBuf> {
    let [major, minor] = OLDEST_NODE;
    let need = format!("put Node {major}.{minor} or later on PATH");
    let evaluate = |expression| {
        run_for_stdout(Command::new("node").args(["-p", expression])).context(need.clone())
    };
    let version = evaluate("process.versions.node")?;
    let numbers = version
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST_NODE), "Node is {version}; {need}");
    Ok(evaluate("process.execPath")?.into())
}

/// Installs the `wanted` version or npm tag of an agent, unless it is there already.
pub fn install(agent: &AgentSpec, wanted: &str) -> Result<InstalledPackage> {
    match agent.registry {
        Registry::Npm(launcher) | Registry::NpmOnBun(launcher) => {
            install_from_npm(agent, wanted, launcher)
        }
        Registry::PyPi => install_from_pypi(agent, wanted),
    }
}

fn install_folder(agent: &AgentSpec, version: &str) -> PathBuf {
    checkout_root().join(format!("target/e2e/{}-{version}", agent.name))
}

fn install_from_pypi(agent: &AgentSpec, version: &str) -> Result<InstalledPackage> {
    let prefix = install_folder(agent, version);
    let program = prefix.join("bin").join(agent.program);
    if !program.exists() {
        run_for_stdout(Command::new("python3").args(["-m", "venv"]).arg(&prefix))?;
        let spec = format!("{}=={version}", agent.package);
        run_for_stdout(Command::new(prefix.join("bin/pip")).args(["install", &spec]))?;
    }
    let (version, launch) = (version.to_owned(), vec![program]);
    Ok(InstalledPackage { version, launch })
}

fn install_from_npm(agent: &AgentSpec, wanted: &str, launcher: &str) -> Result<InstalledPackage> {
    let node = find_node()?;
    let platform =
        run_for_stdout(Command::new(&node).args(["-p", "`${process.platform}-${process.arch}`"]))?;
    let package = agent.package.replace("{platform}", &platform);
    let needs_bun = matches!(agent.registry, Registry::NpmOnBun(_));
    let spec = format!("{package}@{wanted}");
    let version = run_for_stdout(Command::new("npm").args(["view", &spec, "version"]))?;
    ensure!(
        version.lines().count() == 1,
        "{spec} does not name exactly one release"
    );
    let prefix = install_folder(agent, &version);
    // npm writes this file last.
    if !prefix.join("node_modules/.package-lock.json").exists() {
        // Install scripts would run against the developer's real home directory.
        run_for_stdout(
            Command::new("npm")
                .args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])
                .arg("--prefix")
                .arg(&prefix)
                .arg(format!("{package}@{version}"))
                .args(needs_bun.then_some("bun")),
        )?;
    }
    let folder = prefix.join("node_modules").join(package);
    let interpreter = match needs_bun {
        true => {
            let platform = platform.replace("arm64", "aarch64");
            prefix.join(format!("node_modules/@oven/bun-{platform}/bin/bun"))
        }
        false => node,
    };
    let launcher = folder.join(launcher.replace("{platform}", &platform));
    let is_script = Path::extension(&launcher).is_some();
    let launch = is_script
        .then_some(interpreter)
        .into_iter()
        .chain([launcher])
        .collect();
    Ok(InstalledPackage { version, launch })
}

/// Runs a command, and returns its trimmed output. Any exit code but 0 is an error.
pub fn run_for_stdout(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
