//! Runs the user's `git`, which brings their ssh agent and credential helpers.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::redact::Redactor;
use crate::util::progress::Progress;

/// With nobody to press Ctrl-C, a git that says nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(180);

/// A hook that runs inside git would otherwise send us to the user's own repository.
const LOCATING: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
];

const SETTINGS: [&str; 9] = [
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "fetch.writeCommitGraph=false",
    // deja checks what it takes, and one bad object must not hold up the rest.
    "fetch.fsckObjects=false",
    "push.gpgSign=false",
    "push.followTags=false",
    // Large blobs are zstd or age, of which no delta can be made.
    "core.bigFileThreshold=64k",
    "core.logAllRefUpdates=false",
];

#[derive(Clone, Copy)]
pub struct Git<'a> {
    pub unattended: bool,
    pub progress: &'a dyn Progress,
}

pub struct Outcome {
    pub success: bool,
    pub stdout: String,
    /// Without progress lines. It is kept apart because a server may print a banner there.
    pub stderr: String,
}

impl Outcome {
    pub fn stdout(self) -> Result<String> {
        match self.success {
            true => Ok(self.stdout),
            false => bail!("git says: {}", self.stderr),
        }
    }
}

impl Git<'_> {
    pub fn run(&self, repo: &Path, args: &[&str], input: &[u8]) -> Result<Outcome> {
        let mut git = Command::new("git");
        git.arg("--git-dir")
            .arg(repo)
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(args);
        for name in LOCATING {
            git.env_remove(name);
        }
        git.env("LC_ALL", "C");
        if self.unattended {
            git.envs([
                ("GIT_TERMINAL_PROMPT", "0"),
                ("GIT_ASKPASS", "false"),
                ("GCM_INTERACTIVE", "never"),
            ]);
            git.envs([("SSH_ASKPASS", "false"), ("SSH_ASKPASS_REQUIRE", "force")]);
        }
        git.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = git
            .spawn()
            .context("cannot run git; is it installed and on PATH?")?;
        let pipes = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .zip(child.stderr.take());
        let ((mut stdin, mut stdout), stderr) = pipes.context("git has no pipes")?;

        // Not scoped: an ssh that outlives git, as a connection master does, keeps its pipes open.
        let (send, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut chunks = BufReader::new(stderr);
            while let Ok(bytes @ [_, ..]) = chunks.fill_buf() {
                let (text, length) = (String::from_utf8_lossy(bytes).into_owned(), bytes.len());
                chunks.consume(length);
                let _ = send.send(text);
            }
        });
        let output = std::thread::spawn(move || {
            let mut bytes = Vec::new();
            stdout.read_to_end(&mut bytes).map(|_| bytes)
        });
        // If git stops reading, its exit status says why.
        let _ = stdin.write_all(input);
        drop(stdin);

        let (mut said, mut silent, mut meter) = (String::new(), Duration::ZERO, Meter::default());
        const TICK: Duration = Duration::from_millis(200);
        loop {
            match lines.recv_timeout(TICK) {
                Ok(text) => {
                    meter.read(&text, self.progress);
                    said += &text;
                    silent = Duration::ZERO;
                }
                Err(RecvTimeoutError::Timeout) if child.try_wait()?.is_none() => silent += TICK,
                Err(_) => break,
            }
            if self.unattended && silent > PATIENCE {
                child.kill()?;
                child.wait()?;
                bail!("git timed out");
            }
        }
        let success = child.wait()?.success();
        let stdout = output.join().ok().context("cannot read git's output")??;
        Ok(Outcome {
            success,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: essence(&said),
        })
    }
}

/// Turns git's own progress lines into ours.
#[derive(Default)]
struct Meter {
    percent: Option<u64>,
}

impl Meter {
    fn read(&mut self, text: &str, progress: &dyn Progress) {
        for (mark, stage) in [
            ("Receiving objects:", "Fetching"),
            ("Writing objects:", "Pushing"),
        ] {
            let percent = text
                .rsplit_once(mark)
                .and_then(|(_, rest)| rest.split_once('%')?.0.trim().parse().ok());
            if let Some(percent) = percent {
                let before = self.percent.replace(percent).unwrap_or_else(|| {
                    progress.start(stage, 100);
                    0
                });
                progress.advance(percent.saturating_sub(before));
            }
        }
    }
}

fn essence(stderr: &str) -> String {
    let noise = [
        "Please make sure",
        "and the repository exists",
        "hint:",
        "Delta compression",
        "Total ",
    ];
    let is_progress = |line: &str| line.contains("% (") || line.ends_with("done.");
    let lines = stderr.split(['\n', '\r']).map(str::trim);
    let lines: Vec<_> = lines
        .filter(|l| !l.is_empty() && !is_progress(l) && !noise.iter().any(|n| l.starts_with(n)))
        .collect();
    let last = lines[lines.len().saturating_sub(4)..].join("; ");
    Redactor::new(true).redact_str(&last).into_owned()
}

/// Whether the error says that the network is away, which is normal, and not that something is wrong.
pub fn is_offline(message: &str) -> bool {
    let signs = [
        "could not resolve",
        "unreachable",
        "timed out",
        "connection refused",
        "no route to host",
        "failed to connect",
    ];
    signs
        .iter()
        .any(|sign| message.to_lowercase().contains(sign))
}
