//! A scratch computer with deja on it: a drive with a home directory, native or under Wine.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::wine::Wine;

const USER: &str = "sam";
/// This is where Wine puts the user's profile.
const HOME: &str = "users/sam";
/// The folder on the `PATH`. Its space must be quoted in every hook.
pub const TOOLS: &str = "~/my tools";

/// Paths are given with `/`, and start at the drive or at `~`.
pub struct Machine {
    wine: Option<Wine>,
    drive: PathBuf,
    program: PathBuf,
    scratch: TempDir,
}

impl Machine {
    pub fn native(deja: &Path) -> Result<Self> {
        Self::new(TempDir::new()?, None, deja, EXE_SUFFIX)
    }

    pub fn under_wine(exe: &Path) -> Result<Self> {
        let scratch = TempDir::new()?;
        let wine = Wine::start(scratch.path(), USER)?;
        Self::new(scratch, Some(wine), exe, ".exe")
    }

    fn new(scratch: TempDir, wine: Option<Wine>, deja: &Path, suffix: &str) -> Result<Self> {
        // The temporary folder may be behind a link or have a short name.
        let real = scratch.path().canonicalize()?;
        let real = PathBuf::from(real.to_string_lossy().trim_start_matches(r"\\?\"));
        let mut machine = Self {
            drive: wine.as_ref().map_or(real.join("drive"), Wine::drive),
            program: PathBuf::new(),
            wine,
            scratch,
        };
        machine.program = machine.path(&format!("{TOOLS}/deja{suffix}"));
        fs::create_dir_all(machine.path(TOOLS))?;
        fs::copy(deja, &machine.program)?;
        Ok(machine)
    }

    /// Returns the path by which this task reaches a file of the machine.
    pub fn path(&self, path: &str) -> PathBuf {
        let path = path.replace('~', HOME);
        self.drive.join(path.replace('/', MAIN_SEPARATOR_STR))
    }

    /// Returns the path by which the machine's own programs know a file.
    pub fn own_path(&self, path: &str) -> String {
        match self.wine {
            Some(_) => format!(r"C:\{}", path.replace('~', HOME).replace('/', r"\")),
            None => self.path(path).to_string_lossy().into_owned(),
        }
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(fs::write(path, text)?)
    }

    pub fn read(&self, path: &str) -> Result<String> {
        fs::read_to_string(self.path(path)).with_context(|| format!("cannot read {path}"))
    }

    /// Lists the files below a folder whose names contain `part`.
    pub fn files(&self, folder: &str, part: &str) -> Vec<PathBuf> {
        let entries = WalkDir::new(self.path(folder)).sort_by_file_name();
        let files = entries.into_iter().flatten().filter(|entry| {
            entry.file_type().is_file() && entry.file_name().to_string_lossy().contains(part)
        });
        files.map(|entry| entry.path().to_owned()).collect()
    }

    /// Creates a git checkout of the repository `name`, with a `src` folder.
    pub fn add_checkout(&self, folder: &str, name: &str) -> Result<()> {
        let config = format!("[remote \"origin\"]\r\nurl = https://example.com/team/{name}\r\n");
        self.write(&format!("{folder}/.git/config"), &config)?;
        self.write(&format!("{folder}/.git/HEAD"), "ref: refs/heads/main\n")?;
        self.write(&format!("{folder}/src/main.py"), "")
    }

    /// Returns the log that Claude Code keeps of a session in `folder`.
    pub fn log_of(&self, id: &str, folder: &str) -> String {
        let is_special = |c: char| !c.is_ascii_alphanumeric();
        let project = self.own_path(folder).replace(is_special, "-");
        format!("~/.claude/projects/{project}/{id}.jsonl")
    }

    /// Writes the log of a Claude Code session with one turn, which reads `main.py` in `folder`.
    pub fn record_session(&self, id: &str, folder: &str, prompt: &str) -> Result<()> {
        let reply = "Fixed it. The cause was in the helper, and the tests pass now.";
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(30);
        let input = json!({"file_path": self.own_path(&format!("{folder}/main.py"))});
        let call = json!({"type": "tool_use", "id": "c1", "name": "Read", "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": "c1", "content": "pass"});
        let messages = [
            ("user", json!({"type": "text", "text": prompt})),
            ("assistant", call),
            ("user", result),
            ("assistant", json!({"type": "text", "text": reply})),
        ];
        let (mut log, mut parent) = (String::new(), None);
        for (position, (role, block)) in messages.into_iter().enumerate() {
            let uuid = format!("{id}-{position}");
            let record = json!({
                "type": role, "uuid": uuid, "parentUuid": parent, "timestamp": time,
                "sessionId": id, "cwd": self.own_path(folder), "gitBranch": "main",
                "message": {"role": role, "content": [block]},
            });
            log += &format!("{record}\n");
            parent = Some(uuid);
        }
        let path = self.log_of(id, folder);
        self.write(&path, &log)?;
        let file = File::options().write(true).open(self.path(&path))?;
        Ok(file.set_modified(time.try_into()?)?)
    }

    /// Runs deja in `folder`, and returns its output. A failure is an error.
    pub fn deja(&self, folder: &str, args: &str) -> Result<String> {
        let mut command = self.command(&self.program);
        command.args(args.split(' '));
        self.output(command, folder).context(format!("deja {args}"))
    }

    /// Runs another program in the home directory, and returns its output.
    pub fn run_program(&self, program: &Path) -> Result<String> {
        self.output(self.command(program), "~")
    }

    /// Starts deja in the home directory, with its output going to the file `output`.
    pub fn start_deja(&self, args: &str, output: &str) -> Result<Child> {
        let mut command = self.command(&self.program);
        command.args(args.split(' ')).current_dir(self.path("~"));
        command.stdin(Stdio::null()).stderr(Stdio::null());
        Ok(command.stdout(File::create(self.path(output))?).spawn()?)
    }

    pub fn json(&self, folder: &str, args: &str) -> Result<Value> {
        let output = self.deja(folder, &format!("{args} --json"))?;
        Ok(serde_json::from_str(&output)?)
    }

    /// Runs lines in cmd, as an agent runs a hook, and returns their output.
    pub fn run_in_cmd(&self, folder: &str, lines: &[&str]) -> Result<String> {
        let script = format!("@echo off\r\n{}\r\n", lines.join("\r\n"));
        self.write("script.cmd", &script)?;
        let mut command = self.command("cmd".as_ref());
        command.args(["/c", &self.own_path("script.cmd")]);
        self.output(command, folder).context(script)
    }

    fn command(&self, program: &Path) -> Command {
        if let Some(wine) = &self.wine {
            let mut command = wine.command("wine", USER);
            command.arg(program).env("WINEPATH", self.own_path(TOOLS));
            command.env("DEJA_MACHINE", "wine");
            return command;
        }
        let mut command = Command::new(program);
        command.env_clear();
        for name in ["SystemRoot", "ComSpec", "PATHEXT", "TEMP"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        // deja must find the variable under its usual spelling on Windows.
        command.env("Path", self.path(TOOLS));
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, self.path("~"))));
        command.env("LOCALAPPDATA", self.path("~/AppData/Local"));
        command
    }

    fn output(&self, mut command: Command, folder: &str) -> Result<String> {
        // Wine's own services would keep a pipe open.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.scratch.path().join(name));
        command.current_dir(self.path(folder)).stdin(Stdio::null());
        command.stdout(File::create(&stdout)?);
        let status = command.stderr(File::create(&stderr)?).status()?;
        let [stdout, stderr] = [fs::read_to_string(stdout)?, fs::read_to_string(stderr)?];
        ensure!(status.success(), "{status}\n{stdout}{stderr}");
        Ok(stdout)
    }
}
