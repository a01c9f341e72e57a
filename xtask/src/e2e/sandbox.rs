//! A scratch home with real agents, one project and deja, isolated from the developer's files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::agent_spec::AgentSpec;
use super::agents;
use super::model::{ModelRequest, ScriptedModel};
use super::package::InstalledPackage;
use super::reply::Reply;

/// This limit is generous, because it only has to end a run that hangs.
const TIMEOUT: Duration = Duration::from_secs(120);

/// One simulated machine, with a scripted model of its own.
pub struct Sandbox {
    /// The agent that commands currently run.
    pub agent: &'static AgentSpec,
    pub home: PathBuf,
    pub project: PathBuf,
    model: ScriptedModel,
    /// The folder that holds the home, the executables and the logs.
    root: PathBuf,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(deja: &Path) -> Result<Self> {
        Self::with_project(deja, "shop")
    }

    /// Creates another sandbox with the same deja, whose project is at `project` in its home.
    pub fn second_machine(&self, project: &str) -> Result<Self> {
        Self::with_project(&self.deja_path(), project)
    }

    fn with_project(deja: &Path, project: &str) -> Result<Self> {
        // The folder is outside the checkout, or an agent would load the checkout's instruction
        // files.
        let folder = TempDir::with_prefix("deja-e2e-")?;
        let root = folder.path().canonicalize()?;
        let sandbox = Self {
            agent: &agents::KIMI,
            home: root.join("home"),
            project: root.join("home").join(project),
            model: ScriptedModel::start()?,
            root,
            folder,
        };
        fs::create_dir_all(&sandbox.project)?;
        fs::create_dir(sandbox.deja_path().with_file_name(""))?;
        fs::copy(deja, sandbox.deja_path())
            .with_context(|| format!("cannot copy {}", deja.display()))?;
        sandbox.run(sandbox.command("git").arg("init"))?;
        Ok(sandbox)
    }

    /// Keeps the files from being deleted, and returns their folder.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// Configures an agent as its user would have, puts it on the PATH, and makes it the current
    /// one.
    pub fn switch_to_agent(
        &mut self,
        agent: &'static AgentSpec,
        package: &InstalledPackage,
    ) -> Result<()> {
        self.agent = agent;
        for (path, text) in self
            .user_config_files()
            .iter()
            .filter(|(path, _)| !path.exists())
        {
            write_file(path, text)?;
        }
        let words = Vec::from_iter(package.launch.iter().map(|word| word.to_string_lossy()));
        let (launch, shell_prelude) = (
            shlex::try_join(words.iter().map(AsRef::as_ref))?,
            agent.shell_prelude,
        );
        let script = format!(
            "#!/bin/sh\nclient() {{ exec {launch} \"$@\"; }}\n{shell_prelude}\nclient \"$@\"\n"
        );
        write_file(&self.launcher_path(), &script)?;
        self.run(self.command("chmod").arg("+x").arg(self.launcher_path()))
            .map(drop)
    }

    /// Returns the path of the shell script that starts the current agent.
    fn launcher_path(&self) -> PathBuf {
        self.root.join("bin").join(self.agent.program)
    }

    /// Returns the path and text of the current agent's config files, as they are before deja is
    /// installed.
    pub fn user_config_files(&self) -> Vec<(PathBuf, String)> {
        let project = self.project.to_string_lossy();
        let files = (self.agent.files)(&self.model.url()).into_iter();
        files
            .map(|(path, text)| (self.home.join(path), text.replace("{project}", &project)))
            .collect()
    }

    /// Returns the path of deja, which is deliberately off the PATH and awkward to quote.
    fn deja_path(&self) -> PathBuf {
        self.root.join("Jo's tools/deja")
    }

    pub fn deja(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.deja_path());
        command.args(args);
        command
    }

    pub fn agent_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.launcher_path());
        command.args(args);
        command
    }

    /// Returns a command that runs in the project, with only the sandbox's environment.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let url = self.model.url();
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.project)
            .env_clear()
            .env("HOME", &self.home)
            .env("DEJA_HOME", self.home.join("deja"))
            .env("PATH", format!("{}/bin:/usr/bin:/bin", self.root.display()))
            .env("DEJA_MACHINE", self.root.file_name().unwrap_or_default())
            .env("LANG", "C.UTF-8")
            // With the model as the proxy, every other request of the agent ends in a 404.
            .envs([("HTTP_PROXY", &url), ("HTTPS_PROXY", &url)])
            .env("NO_PROXY", "127.0.0.1")
            .envs((self.agent.vars)(&url));
        command
    }

    /// Runs and logs a command, and returns its standard output. Any exit code but 0 is an error.
    pub fn run(&self, command: &mut Command) -> Result<String> {
        let (stdout, stderr) = (self.root.join("stdout"), self.root.join("stderr"));
        let program = Path::new(command.get_program()).file_name();
        let name = format!(
            "{:?} {:?}",
            program.unwrap_or_default(),
            Vec::from_iter(command.get_args())
        );
        let mut child = command
            .stdin(Stdio::null())
            .stdout(File::create(&stdout)?)
            .stderr(File::create(&stderr)?)
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        let status = retry_until_ok(|| child.try_wait()?.context("it did not end"));
        if status.is_err() {
            child.kill()?;
            child.wait()?;
        }
        let (stdout, stderr) = (fs::read_to_string(stdout)?, fs::read_to_string(stderr)?);
        self.log("commands.log", &format!("$ {name}\n{stdout}{stderr}"))?;
        match status {
            Ok(status) if status.success() => Ok(stdout),
            Ok(status) => bail!("{name}: {status}\n{stdout}{stderr}"),
            Err(error) => bail!("{name}: {error}\n{stdout}{stderr}"),
        }
    }

    /// Runs a command that talks to the model, and returns one request for each reply.
    pub fn run_with_model(
        &self,
        command: &mut Command,
        replies: Vec<Reply>,
    ) -> Result<Vec<ModelRequest>> {
        let expected = replies.len();
        self.model.queue(replies, self.agent.tools.is_some());
        let outcome = self.run(command);
        let requests = self.model.take_requests();
        for request in &requests {
            self.log("requests.jsonl", &request.0.to_string())?;
        }
        outcome?;
        let made = requests.len();
        ensure!(
            made == expected,
            "the model got {made} requests, not {expected}"
        );
        Ok(requests)
    }

    /// Runs deja on a copy of the archive, in a home with no agent. It can archive nothing new
    /// there, so it shows only what has been archived already.
    pub fn query_archive_copy(&self, args: &[&str]) -> Result<String> {
        let home = TempDir::new_in(&self.root)?;
        let copy = home.path().join("deja");
        fs::create_dir_all(self.home.join("deja"))?;
        self.run(
            self.command("cp")
                .arg("-R")
                .arg(self.home.join("deja"))
                .arg(&copy),
        )?;
        self.run(
            self.deja(args)
                .current_dir(home.path())
                .env("HOME", home.path())
                .env("DEJA_HOME", copy),
        )
    }

    /// Deletes the current agent's sessions as its own cleanup would, if deja can write them back.
    pub fn delete_sessions(&self) -> Result<()> {
        let Some(store) = self.agent.store.map(|store| self.home.join(store)) else {
            return Ok(());
        };
        fs::remove_dir_all(&store).with_context(|| format!("cannot remove {}", store.display()))
    }

    fn log(&self, file: &str, text: &str) -> Result<()> {
        let path = self.root.join(file);
        let mut log = File::options().create(true).append(true).open(path)?;
        Ok(writeln!(log, "{text}")?)
    }
}

/// Repeats `attempt` until it succeeds or [`TIMEOUT`] passes, to wait for another process.
pub fn retry_until_ok<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => sleep(pause),
            outcome => return outcome,
        }
        pause = Duration::from_millis(500).min(pause * 2);
    }
}

fn write_file(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
