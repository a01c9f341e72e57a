//! One home: its agent's transcripts, deja, and the checks on both.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Machine {
    pub home: PathBuf,
    pub deja: PathBuf,
}

impl Machine {
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.home)
            .env_clear()
            .stdin(Stdio::null());
        command.envs([("HOME", &self.home), ("DEJA_HOME", &self.data())]);
        command.env("DEJA_INDEX_DIR", self.home.join("cache"));
        command.env("DEJA_MACHINE", self.home.file_name().unwrap_or_default());
        command.envs([
            ("PATH", "/usr/bin:/bin"),
            ("DEJA_CAPTURE", "0"),
            ("DEJA_RECALL", "aggressive"),
        ]);
        command
    }

    pub fn deja(&self, args: &str) -> Command {
        let mut command = self.command(&self.deja);
        command.args(args.split(' '));
        command
    }

    /// deja, after a line of shell such as a `ulimit`.
    pub fn deja_after(&self, setup: &str, args: &str) -> Command {
        let mut command = self.command("sh");
        command
            .arg("-c")
            .arg(format!("{setup}; exec \"$0\" {args}"))
            .arg(&self.deja);
        command
    }

    pub fn ok(&self, args: &str) -> Result<String> {
        succeed(&mut self.deja(args))
    }

    pub fn json(&self, args: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.ok(args)?)?)
    }

    pub fn git(&self, repository: &Path, args: &str) -> Result<String> {
        succeed(
            self.command("git")
                .arg("--git-dir")
                .arg(repository)
                .args(args.split(' ')),
        )
    }

    pub fn data(&self) -> PathBuf {
        self.home.join("data")
    }

    pub fn cache(&self) -> PathBuf {
        self.home.join("cache.deja")
    }

    /// Those that have a branch. A kill can leave the folder of one that has none yet.
    pub fn repositories(&self) -> Vec<PathBuf> {
        let projects = self
            .data()
            .join("archive")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let mut all = Vec::from_iter(projects.map(|entry| entry.path()));
        all.push(self.data().join("catalog.git"));
        all.retain(|path| path.join("refs/heads/main").exists());
        all.sort();
        all
    }

    pub fn check(&self) -> Result<()> {
        self.ok("verify --no-repair")?;
        let fsck = |repository: &PathBuf| self.git(repository, "fsck --strict").map(drop);
        self.repositories().iter().try_for_each(fsck)
    }

    /// Every archived turn's place and hash, and what a search finds.
    pub fn state(&self) -> Result<String> {
        let mut state = self.found()?;
        for repository in self.repositories() {
            let listed = self.git(&repository, "ls-tree -r main")?;
            let turns = listed.lines().filter(|line| line.contains("/turns/"));
            state.extend(turns.flat_map(|line| [line, "\n"]));
        }
        Ok(state)
    }

    pub fn found(&self) -> Result<String> {
        let found = self.json("search --json --all zeppelin")?;
        let hits = found["hits"].as_array().context("no hits")?.iter();
        let mut hits =
            Vec::from_iter(hits.map(|hit| format!("{} {}\n", hit["session"]["id"], hit["count"])));
        hits.sort();
        Ok(hits.concat())
    }

    pub fn transcript(&self, session: &str) -> PathBuf {
        self.home
            .join(format!(".claude/projects/work/{session}.jsonl"))
    }

    pub fn append(&self, session: &str, text: &str) -> Result<()> {
        let path = self.transcript(session);
        fs::create_dir_all(path.with_file_name(""))?;
        Ok(File::options()
            .create(true)
            .append(true)
            .open(path)?
            .write_all(text.as_bytes())?)
    }
}

/// The records of a Claude Code turn whose command printed `output`. A session's project is named
/// by its id's last character.
pub fn turn(session: &str, number: usize, output: &str) -> String {
    let messages = [
        (
            "user",
            json!(format!(
                "Why does zeppelin {number} of {session} leak helium at the seam?"
            )),
        ),
        (
            "assistant",
            json!([{"type": "tool_use", "id": format!("c{number}"), "name": "Bash", "input": {"command": "make"}}]),
        ),
        (
            "user",
            json!([{"type": "tool_result", "tool_use_id": format!("c{number}"), "content": output}]),
        ),
        (
            "assistant",
            json!([{"type": "text", "text": format!("Seam {number} was torn, so I glued it.")}]),
        ),
    ];
    let line = |(at, (role, content)): (usize, (&str, Value))| {
        let record = json!({
            "type": role, "sessionId": session, "uuid": format!("{session}-{at}"),
            "parentUuid": at.checked_sub(1).map(|before| format!("{session}-{before}")),
            "cwd": format!("/work/project-{}", &session[session.len() - 1..]),
            "timestamp": jiff::Timestamp::constant(1_750_000_000 + at as i64, 0).to_string(),
            "message": {"role": role, "content": content},
        });
        format!("{record}\n")
    };
    (number * 4..).zip(messages).map(line).collect()
}

pub fn words(rng: &mut fastrand::Rng, bytes: usize) -> String {
    let letter = |_| char::from(b"abcdefghijklmnopqrstuvwxyz     \n"[rng.usize(..32)]);
    (0..bytes).map(letter).collect()
}

/// Returns standard output. Any exit code but 0 is an error.
pub fn succeed(command: &mut Command) -> Result<String> {
    let output = survive(command)?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{:?} failed: {stderr}",
        command.get_args()
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// The command may refuse, but not crash.
pub fn survive(command: &mut Command) -> Result<Output> {
    let output = command.output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let is_sound =
        matches!(output.status.code(), Some(0 | 1)) && !stderr.contains("internal error");
    ensure!(
        is_sound,
        "{:?} crashed ({}): {stderr}",
        command.get_args(),
        output.status
    );
    Ok(output)
}

pub fn with_input(mut command: Command, input: &[u8]) -> Result<Command> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    std::io::Seek::rewind(&mut file)?;
    command.stdin(file);
    Ok(command)
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
        .collect()
}
