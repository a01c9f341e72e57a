//! Runs the user's own `git` program, so that their ssh agent and credential helpers work.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::git_errors::{KnownFailure, Offline};
use crate::redact::Redactor;
use crate::util::platform;
use crate::util::progress::Progress;

/// An unattended git that prints nothing for this long is killed, since nobody can press Ctrl-C.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(180);
/// How often deja checks whether a silent git has exited.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How many of git's last lines an error message quotes.
const MAX_ERROR_LINES: usize = 4;

/// These variables are removed. If deja runs within a git hook, they point at the user's own
/// repository.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_REPLACE_REF_BASE",
    "GIT_REFERENCE_BACKEND",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_PREFIX",
    "GIT_PROTOCOL_FROM_USER",
];

/// These variables keep git, its credential manager and ssh from prompting.
const NO_PROMPT_VARIABLES: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

/// These settings override the user's git configuration in every command. Credentials, proxies,
/// URL rewrites and ssh settings are left as the user has them.
const CONFIG_OVERRIDES: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    // Git for Windows otherwise refuses a path of over 260 characters.
    "core.longpaths=true",
    "core.logAllRefUpdates=false",
    // Large blobs are compressed or encrypted, so searching them for deltas is wasted work.
    "core.bigFileThreshold=64k",
    "color.ui=false",
    "color.push=false",
    "color.remote=false",
    "color.transport=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "fetch.writeCommitGraph=false",
    "fetch.pruneTags=false",
    // deja checks what it receives, and one bad object must not hold up the rest.
    "fetch.fsckObjects=false",
    "push.gpgSign=false",
    "push.followTags=false",
    "push.negotiate=false",
    "push.recurseSubmodules=no",
    "push.useForceIfIncludes=false",
    // An empty value clears the list.
    "push.pushOption=",
    "pack.indexVersion=2",
    "pack.packSizeLimit=0",
    "pack.writeReverseIndex=false",
    // The sparse walk would send an object again if the remote has it under another path.
    "pack.useSparse=false",
];

/// Without these settings, git maps a whole pack into memory while it reads it.
pub const MEMORY_SETTINGS: [&str; 2] = ["core.packedGitWindowSize=16m", "core.packedGitLimit=64m"];

/// Runs git commands and reports their progress.
#[derive(Clone, Copy)]
pub struct GitRunner<'a> {
    /// Nobody is watching, so git may not prompt, and is killed after [`SILENCE_TIMEOUT`].
    pub is_unattended: bool,
    /// A git that is still running at this time is killed, together with its ssh or other helper.
    pub deadline: Option<Instant>,
    pub progress: &'a dyn Progress,
}

/// The result of a git command that ran to its end.
pub struct GitOutput {
    pub is_success: bool,
    /// Why the command failed, if that is a reason that deja knows.
    pub failure: Option<KnownFailure>,
    pub stdout: String,
    /// A one-line summary of stderr. It is kept apart because a server may print a banner there.
    pub stderr: String,
}

impl GitOutput {
    /// Returns the standard output, or git's message as an error if the command failed.
    pub fn into_stdout(self) -> Result<String> {
        self.ensure_online()?;
        if !self.is_success {
            bail!("git says: {}", self.stderr);
        }
        Ok(self.stdout)
    }

    /// Fails with [`Offline`] if the command could not connect to the host.
    pub fn ensure_online(&self) -> Result<()> {
        if self.failure == Some(KnownFailure::Offline) {
            bail!(Offline(format!("git says: {}", self.stderr)));
        }
        Ok(())
    }
}

impl<'a> GitRunner<'a> {
    /// Returns a runner that lets git prompt, and never times out.
    pub fn interactive(progress: &'a dyn Progress) -> Self {
        Self {
            is_unattended: false,
            deadline: None,
            progress,
        }
    }

    /// Runs git in the bare repository `repo`, with `input` as its standard input. A failing exit
    /// status is not an error here: see [`GitOutput::into_stdout`].
    pub fn run(&self, repo: &Path, args: &[&str], input: &[u8]) -> Result<GitOutput> {
        let mut child = self
            .command(repo, args)
            .spawn()
            .context("cannot run git; is it installed and on PATH?")?;
        let (Some(mut stdin), Some(mut stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("git has no pipes");
        };

        // The threads are not scoped, because an ssh that outlives git, as a connection master
        // does, keeps git's pipes open.
        let stderr_chunks = read_in_background(stderr);
        let stdout_thread = std::thread::spawn(move || {
            let mut bytes = Vec::new();
            stdout.read_to_end(&mut bytes).map(|_| bytes)
        });
        // If git stops reading, its exit status says why.
        let _ = stdin.write_all(input);
        drop(stdin);

        let stderr = self.follow_stderr(&mut child, &stderr_chunks)?;
        let is_success = child.wait()?.success();
        let stdout = stdout_thread
            .join()
            .ok()
            .context("cannot read git's output")??;
        Ok(GitOutput {
            is_success,
            failure: KnownFailure::recognise(&stderr).filter(|_| !is_success),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: summarize_stderr(&stderr),
        })
    }

    fn command(&self, repo: &Path, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        let settings = CONFIG_OVERRIDES.iter().copied().chain(MEMORY_SETTINGS);
        git.arg("--git-dir")
            .arg(repo)
            .args(settings.flat_map(|setting| ["-c", setting]))
            .args(args);
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        // deja parses git's messages, so they must be in English.
        git.env("LC_ALL", "C");
        // The mirror lacks some files on purpose.
        git.env("GIT_NO_LAZY_FETCH", "1");
        if self.is_unattended {
            git.envs(NO_PROMPT_VARIABLES);
        }
        if self.deadline.is_some() {
            platform::detach(&mut git);
        }
        git.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        git
    }

    /// Collects git's stderr until git closes it or exits, and reports the progress shown there.
    fn follow_stderr(&self, child: &mut Child, chunks: &Receiver<String>) -> Result<String> {
        let mut stderr = String::new();
        let mut silence = Duration::ZERO;
        let mut transfer = TransferProgress::default();
        loop {
            match chunks.recv_timeout(POLL_INTERVAL) {
                Ok(chunk) => {
                    transfer.update(&chunk, self.progress);
                    stderr += &chunk;
                    silence = Duration::ZERO;
                }
                Err(RecvTimeoutError::Timeout) if child.try_wait()?.is_none() => {
                    silence += POLL_INTERVAL
                }
                Err(_) => return Ok(stderr),
            }
            if self
                .deadline
                .is_some_and(|deadline| Instant::now() > deadline)
            {
                platform::kill_detached(child)?;
                child.wait()?;
                bail!("git timed out");
            }
            if self.is_unattended && silence > SILENCE_TIMEOUT {
                child.kill()?;
                child.wait()?;
                bail!("git timed out");
            }
        }
    }
}

/// Starts a thread that passes on whatever arrives on `stderr`, without waiting for whole lines.
fn read_in_background(stderr: ChildStderr) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut reader = BufReader::new(stderr);
        while let Ok(bytes @ [_, ..]) = reader.fill_buf() {
            let text = String::from_utf8_lossy(bytes).into_owned();
            let length = bytes.len();
            reader.consume(length);
            let _ = sender.send(text);
        }
    });
    receiver
}

/// Turns the percentages that git prints during a fetch or a push into calls to [`Progress`].
#[derive(Default)]
struct TransferProgress {
    /// The last percentage seen, or `None` before the transfer has started.
    percent: Option<u64>,
}

impl TransferProgress {
    fn update(&mut self, stderr_chunk: &str, progress: &dyn Progress) {
        for (git_label, stage) in [
            ("Receiving objects:", "Fetching"),
            ("Writing objects:", "Pushing"),
        ] {
            let Some(percent) = last_percentage(stderr_chunk, git_label) else {
                continue;
            };
            let previous = self.percent.replace(percent);
            if previous.is_none() {
                progress.start(stage, 100);
            }
            progress.advance(percent.saturating_sub(previous.unwrap_or(0)));
        }
    }
}

/// Parses the number in the last `<label> 42%` of the text.
fn last_percentage(text: &str, label: &str) -> Option<u64> {
    let (_, after_label) = text.rsplit_once(label)?;
    let (number, _) = after_label.split_once('%')?;
    number.trim().parse().ok()
}

/// Joins the last lines of git's stderr into one, without progress, boilerplate or secrets.
fn summarize_stderr(stderr: &str) -> String {
    const BOILERPLATE: [&str; 5] = [
        "Please make sure",
        "and the repository exists",
        "hint:",
        "Delta compression",
        "Total ",
    ];
    let is_progress = |line: &str| line.contains("% (") || line.ends_with("done.");
    let is_boilerplate = |line: &str| BOILERPLATE.iter().any(|start| line.starts_with(start));
    let lines: Vec<_> = stderr
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty() && !is_progress(line) && !is_boilerplate(line))
        .collect();
    let summary = lines[lines.len().saturating_sub(MAX_ERROR_LINES)..].join("; ");
    Redactor::new(true).redact_str(&summary).into_owned()
}

/// Removes every `*.lock` file below `folder`, first waiting until each is `min_age` old.
pub fn remove_git_lock_files(folder: &Path, min_age: Duration) {
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        if entry
            .path()
            .extension()
            .is_none_or(|extension| extension != "lock")
        {
            continue;
        }
        let metadata = entry.metadata().ok();
        let age = metadata.and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        std::thread::sleep(min_age.saturating_sub(age.unwrap_or(min_age)));
        // If the file cannot be removed, git's own error will name it.
        let _ = std::fs::remove_file(entry.path());
    }
}
