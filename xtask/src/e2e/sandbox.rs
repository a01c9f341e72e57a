//! A scratch home with real clients, one project and deja, and nothing of the developer's.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::client::Client;
use super::clients;
use super::model::{Model, Reply, Request};
use super::package::Package;

/// Only ends a run that hangs.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Sandbox {
    /// The one that is in use.
    pub client: &'static Client,
    pub home: PathBuf,
    pub project: PathBuf,
    model: Model,
    root: PathBuf,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(deja: &Path) -> Result<Self> {
        Self::with_project(deja, "shop")
    }

    /// A second machine.
    pub fn another(&self, project: &str) -> Result<Self> {
        Self::with_project(&self.deja_path(), project)
    }

    fn with_project(deja: &Path, project: &str) -> Result<Self> {
        // Outside the repository, whose own instruction files a client would otherwise load.
        let folder = TempDir::with_prefix("deja-e2e-")?;
        let root = folder.path().canonicalize()?;
        let sandbox = Self {
            client: &clients::KIMI,
            home: root.join("home"),
            project: root.join("home").join(project),
            model: Model::start()?,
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

    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// Sets a client up as its user would have, and makes it the one in use.
    pub fn switch_to(&mut self, client: &'static Client, package: &Package) -> Result<()> {
        self.client = client;
        for (path, text) in self.users_files().iter().filter(|(path, _)| !path.exists()) {
            write(path, text)?;
        }
        let words = Vec::from_iter(package.launch.iter().map(|word| word.to_string_lossy()));
        let (launch, prelude) = (
            shlex::try_join(words.iter().map(AsRef::as_ref))?,
            client.prelude,
        );
        let script =
            format!("#!/bin/sh\nclient() {{ exec {launch} \"$@\"; }}\n{prelude}\nclient \"$@\"\n");
        write(&self.shim(), &script)?;
        self.run(self.command("chmod").arg("+x").arg(self.shim()))
            .map(drop)
    }

    fn shim(&self) -> PathBuf {
        self.root.join("bin").join(self.client.program)
    }

    pub fn users_files(&self) -> Vec<(PathBuf, String)> {
        let project = self.project.to_string_lossy();
        let files = (self.client.files)(&self.model.url()).into_iter();
        files
            .map(|(path, text)| (self.home.join(path), text.replace("{project}", &project)))
            .collect()
    }

    /// Off the client's PATH, and awkward to quote.
    fn deja_path(&self) -> PathBuf {
        self.root.join("Jo's tools/deja")
    }

    pub fn deja(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.deja_path());
        command.args(args);
        command
    }

    pub fn agent(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.shim());
        command.args(args);
        command
    }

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
            // Any other request that the client makes ends at the model's 404.
            .envs([("HTTP_PROXY", &url), ("HTTPS_PROXY", &url)])
            .env("NO_PROXY", "127.0.0.1")
            .envs((self.client.vars)(&url));
        command
    }

    /// Returns stdout. Any exit code but 0 is an error.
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
        let status = eventually(|| child.try_wait()?.context("it did not end"));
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
    pub fn converse(&self, command: &mut Command, replies: Vec<Reply>) -> Result<Vec<Request>> {
        let expected = replies.len();
        self.model.queue(replies, self.client.tools.is_some());
        let ran = self.run(command);
        let requests = self.model.take_requests();
        for request in &requests {
            self.log("requests.jsonl", &request.0.to_string())?;
        }
        ran?;
        let made = requests.len();
        ensure!(
            made == expected,
            "the model got {made} requests, not {expected}"
        );
        Ok(requests)
    }

    /// Runs deja on a copy of the archive in a home with no agent, where it cannot archive more.
    pub fn ask_archive(&self, args: &[&str]) -> Result<String> {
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

    /// As the client's own cleanup would.
    pub fn delete_sessions(&self) -> Result<()> {
        let Some(store) = self.client.store.map(|store| self.home.join(store)) else {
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

/// Tries until `attempt` succeeds, for what another process is still doing.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => sleep(pause),
            outcome => return outcome,
        }
        pause = Duration::from_millis(500).min(pause * 2);
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
