//! A scratch home in which MiniMax Code is signed in to the mock.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use minimax_mock::{Client, Mock};
use tempfile::{NamedTempFile, TempDir};

use super::builds::DshBuild;
use crate::e2e::sandbox::retry_until_ok;

/// The home of one scenario, with its own mock of MiniMax's services.
pub struct MiniMaxHome {
    pub path: PathBuf,
    pub node: PathBuf,
    pub mock: Mock,
    /// The files of MiniMax Code's sign-in.
    pub client: Client,
    /// The scenario's name, for its report.
    name: String,
    deja: PathBuf,
    folder: TempDir,
}

/// A child process that is killed when this is dropped, and the file that receives its output.
pub struct RunningProcess {
    child: Child,
    log: PathBuf,
}

impl MiniMaxHome {
    pub fn new(name: &str, node: &Path, deja: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix("deja-e2e-")?;
        let path = folder.path().canonicalize()?;
        fs::create_dir(path.join("shop"))?;
        // This copy of deja is deliberately off the PATH, and its name is awkward to quote.
        let copy = path.join("Jo's \"deja\": #1");
        fs::copy(deja, &copy).with_context(|| format!("cannot copy {}", deja.display()))?;
        let mock = Mock::start();
        Ok(Self {
            client: Client::sign_in(&mock, &path.join(".minimax"), "cn"),
            node: node.to_owned(),
            name: name.to_owned(),
            deja: copy,
            mock,
            path,
            folder,
        })
    }

    /// Keeps the files from being deleted, and returns their folder.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// Replaces deja's MiniMax settings.
    pub fn write_settings(&self, lines: &str) -> Result<()> {
        let folder = self.path.join(".config/deja");
        fs::create_dir_all(&folder)?;
        Ok(fs::write(
            folder.join("config.toml"),
            format!("[minimax]\n{lines}"),
        )?)
    }

    pub fn report_passed(&self, what: &str) {
        println!("ok {}: {what}", self.name);
    }

    /// Returns a deja command. `args` is split at spaces.
    pub fn deja(&self, args: &str) -> Command {
        let mut command = self.command(&self.deja);
        command.args(args.split(' '));
        command
    }

    /// Returns a DSH command whose requests all go to the mock.
    pub fn dsh(&self, build: &DshBuild, args: &[&str]) -> Command {
        let (mut command, url) = (self.command(&build.command[0]), self.mock.url());
        let service_url_vars = [
            "DEEPSEEK_BASE_URL",
            "DEEPSEEK_SEARCH_BASE_URL",
            "DSH_TELEMETRY_OTLP_URL",
        ];
        let redirected_vars = service_url_vars
            .into_iter()
            .chain(["HTTP_PROXY", "HTTPS_PROXY"]);
        command
            .args(&build.command[1..])
            .args(args)
            .envs(redirected_vars.map(|name| (name, &url)))
            .envs([("NO_PROXY", "127.0.0.1"), ("NODE_USE_ENV_PROXY", "1")])
            .env("DSH_HOME", self.path.join(".dsh"))
            .env("DSH_TELEMETRY_DISABLED", "1")
            .env("DSH_TELEMETRY_MODE", "DISABLED")
            .env("DSH_PERMISSION_MODE", "danger-full-access")
            // The mock refuses any request with an API key, which shows whether this one leaks to
            // MiniMax.
            .env("ANTHROPIC_API_KEY", "not-for-minimax");
        command
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path.join("shop"))
            .stdin(Stdio::null())
            .env_clear()
            .env("HOME", &self.path)
            .envs([
                ("PATH", "/usr/bin:/bin"),
                ("LANG", "C.UTF-8"),
                ("TZ", "Asia/Shanghai"),
            ])
            .envs(self.mock.variables());
        command
    }

    pub fn start(&self, command: &mut Command) -> Result<RunningProcess> {
        let (file, log): (File, _) = NamedTempFile::with_suffix_in(".log", &self.path)?.keep()?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn();
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(RunningProcess { child, log })
    }

    /// Runs a command to its end, and returns its output. Any exit code but 0 is an error.
    pub fn run(&self, command: &mut Command) -> Result<String> {
        self.start(command)?.finish()
    }

    /// Checks that the stored refresh token is the live one, that none was sent twice, and that the
    /// mock got no unexpected request.
    pub fn ensure_signed_in(&self) -> Result<()> {
        let record = self
            .client
            .credential()
            .context("the client is signed out")?;
        let server = self.mock.state();
        ensure!(
            record["refreshToken"] == server.refresh_token,
            "the stored pair is dead"
        );
        ensure!(server.replays == 0, "a refresh token was sent twice");
        ensure!(server.strays.is_empty(), "the mock got {:?}", server.strays);
        Ok(())
    }
}

impl RunningProcess {
    pub fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    /// Waits for the process to end, and returns its output. Any exit code but 0 is an error.
    pub fn finish(mut self) -> Result<String> {
        let status = retry_until_ok(|| self.child.try_wait()?.context("it did not end"));
        let output = self.output()?;
        ensure!(
            status.is_ok_and(|status| status.success()),
            "it failed:\n{output}"
        );
        Ok(output)
    }

    /// Waits until a server prints a loopback URL, and returns it.
    pub fn wait_for_address(&mut self) -> Result<String> {
        let found = retry_until_ok(|| {
            let (has_ended, output) = (self.has_ended()?, self.output()?);
            let mut words = output.split_whitespace();
            let address = words.find(|word| word.starts_with("http://127.0.0.1:"));
            ensure!(
                address.is_some() || has_ended,
                "it printed no address:\n{output}"
            );
            Ok(address.map(str::to_owned).context(output))
        });
        found?.context("the server ended")
    }
}

impl Drop for RunningProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
