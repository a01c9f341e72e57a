//! Lists, fetches and pushes the remote's branches, through a local repository that mirrors them.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::git::{GitRunner, is_offline_message};
use crate::archive::{Oid, RepackMode, Repo};
use crate::redact::Redactor;
use crate::util::files;

/// A machine's branch is this prefix followed by the machine's id.
pub(super) const REF_PREFIX: &str = "refs/heads/deja/";

/// The number of hex digits in a machine's id.
pub const MACHINE_ID_DIGITS: usize = 16;

/// Phrases in the output of `git push` that mean a race with another push, which is worth a retry.
const PUSH_CONFLICT_PHRASES: [&str; 6] = [
    "stale info",
    "failed to update ref",
    "cannot lock ref",
    "atomic",
    "incorrect old value",
    "already exists",
];

/// In a remote on a local disk, a ref's lock file is taken as abandoned once it is this old.
const REMOTE_LOCK_GRACE: Duration = Duration::from_secs(2);

/// The random id that a machine takes when it joins a remote.
pub type MachineId = String;

/// The commit at the tip of each machine's branch.
pub type BranchTips = BTreeMap<MachineId, Oid>;

/// The branches that a fetch got and did not get.
pub struct FetchResult {
    pub tips: BranchTips,
    /// The error for each branch that could not be fetched.
    pub failures: BTreeMap<MachineId, String>,
}

/// A request to move one machine's branch on the remote.
pub struct BranchUpdate {
    pub machine: MachineId,
    /// The push succeeds only if the branch is still here, or with `None` if it does not exist.
    pub expected_commit: Option<Oid>,
    pub new_commit: Oid,
}

/// The error for a push that reached the remote, and that the remote turned down.
#[derive(Debug)]
pub struct PushRefused(String);

impl fmt::Display for PushRefused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for PushRefused {}

/// The connection to a remote. Its user must hold the sync folder's lock to fetch, push or prune a
/// mirror that other processes share.
pub struct Transport<'a> {
    pub git: GitRunner<'a>,
    pub url: String,
    /// The bare repository that mirrors the remote's branches.
    pub mirror_path: PathBuf,
}

/// Returns the URL without any password in it, for messages.
pub fn redact_url(url: &str) -> String {
    Redactor::new(true).redact_str(url).into_owned()
}

impl<'a> Transport<'a> {
    pub fn new(git: GitRunner<'a>, url: &str, mirror_path: PathBuf) -> Self {
        Self {
            git,
            url: url.to_owned(),
            mirror_path,
        }
    }

    /// Opens the mirror, and creates it if it is missing.
    pub fn open_mirror(&self) -> Result<Repo> {
        Repo::open_or_create(&self.mirror_path)
    }

    /// Runs git in the mirror and returns its standard output.
    fn run_git(&self, args: &[&str]) -> Result<String> {
        self.git.run(&self.mirror_path, args, &[])?.into_stdout()
    }

    /// Asks the remote for its branches, in one connection. Fails if it has other refs and none of
    /// deja's, which means that it is someone's ordinary repository.
    pub fn list_remote_tips(&self) -> Result<BranchTips> {
        self.open_mirror()?;
        let url = redact_url(&self.url);
        let output = self
            .run_git(&["ls-remote", "--refs", "--", &self.url])
            .with_context(|| format!("cannot reach {url}"))?;
        let refs = RefList::parse(&output);
        if let Some(name) = refs.first_foreign_ref
            && refs.tips.is_empty()
        {
            bail!("{url} holds something else ({name}); deja needs an empty repository of its own");
        }
        Ok(refs.tips)
    }

    /// Returns the branches as the mirror has them, without using the network.
    pub fn mirrored_tips(&self) -> Result<BranchTips> {
        self.open_mirror()?;
        let format = "--format=%(objectname) %(refname)";
        let output = self.run_git(&["for-each-ref", format, REF_PREFIX])?;
        Ok(RefList::parse(&output).tips)
    }

    /// Updates the mirror, unless it already has the `advertised` tips.
    pub fn fetch(&self, advertised: &BranchTips) -> Result<FetchResult> {
        let mut failures = BTreeMap::new();
        if self.mirrored_tips().is_ok_and(|tips| tips == *advertised) {
            let tips = advertised.clone();
            return Ok(FetchResult { tips, failures });
        }
        // A fetch with a deadline cannot wait for a prune. At worst, the prune makes it fail.
        let _remote_lock = match self.git.deadline {
            Some(_) => self.lock_disk_remote(|file| Ok(file.try_lock_shared()?)),
            None => self.lock_disk_remote(File::lock_shared),
        };
        self.remove_mirror_locks();
        if let Err(error) = self.fetch_matching("*") {
            if is_offline_message(&error.to_string()) {
                return Err(error);
            }
            // One damaged branch fails the whole fetch, so try each on its own.
            for machine in advertised.keys() {
                if let Err(error) = self.fetch_matching(machine) {
                    failures.insert(machine.clone(), error.to_string());
                }
            }
        }
        self.open_mirror()?.repack(RepackMode::IfNeeded)?;
        let mut tips = self.mirrored_tips()?;
        tips.retain(|machine, _| !failures.contains_key(machine));
        Ok(FetchResult { tips, failures })
    }

    /// Fetches one machine's branch, or with `*` all branches.
    fn fetch_matching(&self, pattern: &str) -> Result<String> {
        let refspec = format!("+{REF_PREFIX}{pattern}:{REF_PREFIX}{pattern}");
        self.run_git(&[
            "fetch",
            "--progress",
            "--prune",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            &self.url,
            &refspec,
        ])
    }

    /// Pushes the updates, and moves the mirror's branches for those that arrive. Returns the
    /// machines whose branch was not at the expected commit, or was being written.
    pub fn push(&self, updates: &[BranchUpdate], is_atomic: bool) -> Result<Vec<MachineId>> {
        let remote_lock = self.lock_disk_remote(File::lock);
        if let Some(lock) = &remote_lock {
            remove_git_lock_files(&lock.repo_path.join(REF_PREFIX), REMOTE_LOCK_GRACE);
        }
        let args = self.push_args(updates, is_atomic);
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        let output = self.git.run(&self.mirror_path, &args, &[])?;

        let mut conflicts = Vec::new();
        let mut ref_commands = String::new();
        let mut rejection = None;
        for update in updates {
            let (machine, commit) = (&update.machine, update.new_commit);
            match PushStatus::parse(&output.stdout, machine) {
                PushStatus::Accepted => {
                    ref_commands += &format!("update {REF_PREFIX}{machine} {commit}\n")
                }
                PushStatus::Conflict => conflicts.push(machine.clone()),
                PushStatus::Rejected { reason } => rejection = Some(reason),
            }
        }
        self.remove_mirror_locks();
        self.git
            .run(
                &self.mirror_path,
                &["update-ref", "--stdin"],
                ref_commands.as_bytes(),
            )?
            .into_stdout()?;
        if let Some(reason) = rejection {
            let url = redact_url(&self.url);
            let message = format!("cannot push to {url}; git says: {} {reason}", output.stderr);
            if reason.starts_with("[remote rejected]") {
                bail!(PushRefused(message));
            }
            bail!(message);
        }
        Ok(conflicts)
    }

    fn push_args(&self, updates: &[BranchUpdate], is_atomic: bool) -> Vec<String> {
        let mut args =
            Vec::from(["push", "--porcelain", "--progress", "--no-verify"].map(String::from));
        for update in updates {
            let machine = &update.machine;
            let expected = update.expected_commit.map(|commit| commit.to_string());
            let expected = expected.unwrap_or_default();
            args.push(format!(
                "--force-with-lease={REF_PREFIX}{machine}:{expected}"
            ));
        }
        if is_atomic {
            args.push("--atomic".to_owned());
        }
        args.extend(["--".to_owned(), self.url.clone()]);
        for update in updates {
            args.push(format!(
                "{}:{REF_PREFIX}{}",
                update.new_commit, update.machine
            ));
        }
        args
    }

    /// Makes the mirror a shallow clone that has no commit before these tips, so that the next
    /// prune deletes those commits here although the remote keeps them.
    pub fn cut_off_history(&self, tips: &BranchTips) -> Result<()> {
        if tips.is_empty() {
            return Ok(());
        }
        let lines: String = tips.values().map(|tip| format!("{tip}\n")).collect();
        files::write_durably(&self.mirror_path.join("shallow"), lines.as_bytes())
    }

    /// Deletes the objects that no branch needs, in the mirror and in a remote on a local disk.
    pub fn prune(&self) -> Result<()> {
        let remote_lock = self.lock_disk_remote(File::lock);
        self.remove_mirror_locks();
        files::remove_if_exists(&self.mirror_path.join("FETCH_HEAD"))?;
        self.prune_repo(&self.mirror_path)?;
        if let Some(lock) = &remote_lock {
            self.prune_repo(&lock.repo_path)?;
        }
        Ok(())
    }

    fn prune_repo(&self, repo: &Path) -> Result<()> {
        // These commands never prompt, and must not time out: on a large repository they are silent
        // for a long time.
        let git = GitRunner::interactive(self.git.progress);
        for command in [
            "reflog expire --expire=now --all",
            "repack -a -d -q",
            "prune --expire=now",
        ] {
            let args: Vec<_> = command.split(' ').collect();
            git.run(repo, &args, &[])?.into_stdout()?;
        }
        // An interrupted transfer leaves objects in `tmp_` files and folders.
        for entry in std::fs::read_dir(repo.join("objects"))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"tmp_") {
                files::remove_if_exists(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Returns the remote's path if it is a bare repository on a local disk.
    pub fn remote_disk_path(&self) -> Option<&Path> {
        let path = Path::new(self.url.strip_prefix("file://").unwrap_or(&self.url));
        (path.is_absolute() && path.join("objects").is_dir()).then_some(path)
    }

    /// Locks a remote on a local disk with `acquire`. Returns `None` for any other remote, or if
    /// locking fails. Pruning is safe only while nobody pushes, and no server ensures that there.
    fn lock_disk_remote(
        &self,
        acquire: fn(&File) -> std::io::Result<()>,
    ) -> Option<DiskRemoteLock> {
        let repo_path = self.remote_disk_path()?;
        let file = File::options()
            .append(true)
            .create(true)
            .open(repo_path.join("deja-lock"))
            .ok()?;
        acquire(&file).ok()?;
        Some(DiskRemoteLock {
            repo_path: repo_path.to_owned(),
            _file: file,
        })
    }

    /// Removes git's lock files from the mirror. The caller's lock ensures that no git is running
    /// there, so they were left by one that was killed.
    fn remove_mirror_locks(&self) {
        remove_git_lock_files(&self.mirror_path, Duration::ZERO);
    }
}

/// Holds deja's lock on a remote that is on a local disk, until it is dropped.
struct DiskRemoteLock {
    repo_path: PathBuf,
    _file: File,
}

/// The refs that `git ls-remote` or `git for-each-ref` printed.
#[derive(Default)]
struct RefList {
    tips: BranchTips,
    /// The name of the first ref that is not a machine's branch.
    first_foreign_ref: Option<String>,
}

impl RefList {
    fn parse(output: &str) -> Self {
        let mut refs = Self::default();
        for (commit, name) in output
            .lines()
            .filter_map(|line| line.split_once(['\t', ' ']))
        {
            if let Some(machine) = name.strip_prefix(REF_PREFIX)
                && is_machine_id(machine)
                && let Ok(commit) = Oid::from_hex(commit.as_bytes())
            {
                refs.tips.insert(machine.to_owned(), commit);
            } else if refs.first_foreign_ref.is_none() {
                refs.first_foreign_ref = Some(name.to_owned());
            }
        }
        refs
    }
}

fn is_machine_id(text: &str) -> bool {
    text.len() == MACHINE_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What became of one branch in a push.
enum PushStatus<'a> {
    Accepted,
    /// Another push got there first.
    Conflict,
    /// The push failed in a way that a retry will not fix. The reason is empty if git gave none.
    Rejected {
        reason: &'a str,
    },
}

impl<'a> PushStatus<'a> {
    /// Finds the machine's branch in the output of `git push --porcelain`, whose lines have the
    /// form `<flag> TAB <from>:<to> TAB <summary>`. The flag `!` marks a failure.
    fn parse(output: &'a str, machine: &str) -> Self {
        let destination = format!(":{REF_PREFIX}{machine}\t");
        let Some(line) = output.lines().find(|line| line.contains(&destination)) else {
            return Self::Rejected { reason: "" };
        };
        if !line.starts_with('!') {
            Self::Accepted
        } else if PUSH_CONFLICT_PHRASES
            .iter()
            .any(|phrase| line.contains(phrase))
        {
            Self::Conflict
        } else {
            let reason = line.rsplit('\t').next().unwrap_or_default();
            Self::Rejected { reason }
        }
    }
}

/// Removes every `*.lock` file below `folder`, first waiting until each is `min_age` old.
fn remove_git_lock_files(folder: &Path, min_age: Duration) {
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
