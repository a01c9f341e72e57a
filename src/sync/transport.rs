//! The remote's branches, and the repository that mirrors them here.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::git::Git;
use crate::archive::{Oid, RepackMode, Repo};
use crate::redact::Redactor;
use crate::util::files;

const PREFIX: &str = "refs/heads/deja/";

/// Each machine's branch, by its id.
pub type Refs = BTreeMap<String, Oid>;

pub struct Update {
    pub machine: String,
    pub expected: Option<Oid>,
    pub commit: Oid,
}

pub struct Transport<'a> {
    pub git: Git<'a>,
    pub url: String,
    pub path: PathBuf,
}

/// Without a password that it may hold.
pub fn shown(url: &str) -> String {
    Redactor::new(true).redact_str(url).into_owned()
}

/// The branches, and the first ref that is not deja's.
fn parse_refs(lines: &str) -> (Refs, Option<String>) {
    let (mut refs, mut other) = (Refs::new(), None);
    for (commit, name) in lines
        .lines()
        .filter_map(|line| line.split_once(['\t', ' ']))
    {
        let is_id = |id: &&str| id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        match name
            .strip_prefix(PREFIX)
            .filter(is_id)
            .zip(Oid::from_hex(commit.as_bytes()).ok())
        {
            Some((machine, commit)) => drop(refs.insert(machine.to_owned(), commit)),
            None => other = other.or(Some(name.to_owned())),
        }
    }
    (refs, other)
}

impl Transport<'_> {
    pub fn repo(&self) -> Result<Repo> {
        Repo::open_or_create(&self.path)
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        self.git.run(&self.path, args, &[])?.stdout()
    }

    /// One connection. Fails if the remote holds something else and nothing of deja's.
    pub fn ask(&self) -> Result<Refs> {
        self.repo()?;
        let url = shown(&self.url);
        let listed = self.run(&["ls-remote", "--refs", "--", &self.url]);
        match parse_refs(&listed.with_context(|| format!("cannot reach {url}"))?) {
            (refs, Some(name)) if refs.is_empty() => {
                bail!(
                    "{url} holds something else ({name}); deja needs an empty repository of its own"
                )
            }
            (refs, _) => Ok(refs),
        }
    }

    pub fn mirrored(&self) -> Result<Refs> {
        self.repo()?;
        Ok(
            parse_refs(&self.run(&[
                "for-each-ref",
                "--format=%(objectname) %(refname)",
                PREFIX,
            ])?)
            .0,
        )
    }

    /// Returns the branches that arrived, and why others did not.
    pub fn fetch(&self, wanted: &Refs) -> Result<(Refs, BTreeMap<String, String>)> {
        if self.mirrored().is_ok_and(|mirrored| mirrored == *wanted) {
            return Ok((wanted.clone(), BTreeMap::new()));
        }
        let _shared = self.lock_if_on_disk(File::lock_shared);
        // The caller's lock says that no git is at work here, so these are from one that was killed.
        remove_locks(&self.path, Duration::ZERO);
        let fetch = |name: &str| {
            let refspec = format!("+{PREFIX}{name}:{PREFIX}{name}");
            self.run(&[
                "fetch",
                "--progress",
                "--prune",
                "--no-tags",
                "--no-recurse-submodules",
                "--",
                &self.url,
                &refspec,
            ])
        };
        let mut failed = BTreeMap::new();
        if let Err(error) = fetch("*") {
            if super::git::is_offline(&error.to_string()) {
                return Err(error);
            }
            // One damaged branch fails them all.
            for machine in wanted.keys() {
                failed.extend(
                    fetch(machine)
                        .err()
                        .map(|error| (machine.clone(), error.to_string())),
                );
            }
        }
        self.repo()?.repack(RepackMode::IfNeeded)?;
        let mut arrived = self.mirrored()?;
        arrived.retain(|machine, _| !failed.contains_key(machine));
        Ok((arrived, failed))
    }

    /// Returns the machines whose branch was not where it was expected, or was being written.
    pub fn push(&self, updates: &[Update], atomic: bool) -> Result<Vec<String>> {
        let lock = self.lock_if_on_disk(File::lock);
        if let Some((remote, _)) = &lock {
            remove_locks(&remote.join(PREFIX), Duration::from_secs(2));
        }
        let leases = updates.iter().map(
            |Update {
                 machine, expected, ..
             }| {
                let expected = expected
                    .map(|commit| commit.to_string())
                    .unwrap_or_default();
                format!("--force-with-lease={PREFIX}{machine}:{expected}")
            },
        );
        let mut args: Vec<String> = ["push", "--porcelain", "--progress", "--no-verify"]
            .map(Into::into)
            .into();
        args.extend(
            leases
                .chain(atomic.then(|| "--atomic".into()))
                .chain(["--".into(), self.url.clone()]),
        );
        args.extend(
            updates
                .iter()
                .map(|update| format!("{}:{PREFIX}{}", update.commit, update.machine)),
        );
        let outcome = self.git.run(
            &self.path,
            &args.iter().map(String::as_str).collect::<Vec<_>>(),
            &[],
        )?;

        let (mut overtaken, mut moved, mut refused) = (Vec::new(), String::new(), None);
        for Update {
            machine, commit, ..
        } in updates
        {
            let races = [
                "stale info",
                "failed to update ref",
                "cannot lock ref",
                "atomic",
                "incorrect old value",
                "already exists",
            ];
            match outcome
                .stdout
                .lines()
                .find(|line| line.contains(&format!(":{PREFIX}{machine}\t")))
            {
                Some(line) if !line.starts_with('!') => {
                    moved += &format!("update {PREFIX}{machine} {commit}\n")
                }
                Some(line) if races.iter().any(|sign| line.contains(sign)) => {
                    overtaken.push(machine.clone())
                }
                line => {
                    refused = Some(
                        line.and_then(|line| line.rsplit('\t').next())
                            .unwrap_or_default(),
                    )
                }
            }
        }
        remove_locks(&self.path, Duration::ZERO);
        self.git
            .run(&self.path, &["update-ref", "--stdin"], moved.as_bytes())?
            .stdout()?;
        if let Some(reason) = refused {
            bail!(
                "cannot push to {}; git says: {} {reason}",
                shown(&self.url),
                outcome.stderr
            );
        }
        Ok(overtaken)
    }

    /// Drops the objects that no branch has any more, here and in a remote that is on a disk.
    pub fn prune(&self) -> Result<()> {
        let lock = self.lock_if_on_disk(File::lock);
        remove_locks(&self.path, Duration::ZERO);
        files::remove_if_exists(&self.path.join("FETCH_HEAD"))?;
        for repo in [&self.path]
            .into_iter()
            .chain(lock.as_ref().map(|(remote, _)| remote))
        {
            // Nobody can be asked anything here, and a large repository takes its time in silence.
            let git = Git {
                unattended: false,
                ..self.git
            };
            for args in [
                "reflog expire --expire=now --all",
                "repack -a -d -q",
                "prune --expire=now",
            ] {
                git.run(repo, &args.split(' ').collect::<Vec<_>>(), &[])?
                    .stdout()?;
            }
            let unfinished = std::fs::read_dir(repo.join("objects"))?.flatten();
            for entry in
                unfinished.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"tmp_"))
            {
                files::remove_if_exists(&entry.path())?;
            }
        }
        Ok(())
    }

    pub fn on_disk(&self) -> Option<&Path> {
        let path = Path::new(self.url.strip_prefix("file://").unwrap_or(&self.url));
        (path.is_absolute() && path.join("objects").is_dir()).then_some(path)
    }

    /// Pruning is safe only while nobody pushes, and on a disk no server sees to that.
    fn lock_if_on_disk(&self, take: fn(&File) -> std::io::Result<()>) -> Option<(PathBuf, File)> {
        let remote = self.on_disk()?;
        let file = File::options()
            .append(true)
            .create(true)
            .open(remote.join("deja-lock"))
            .ok()?;
        take(&file).ok().map(|()| (remote.to_owned(), file))
    }
}

fn remove_locks(folder: &Path, older_than: Duration) {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    for lock in entries.filter(|entry| {
        entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "lock")
    }) {
        let age = lock
            .metadata()
            .ok()
            .and_then(|meta| meta.modified().ok()?.elapsed().ok());
        std::thread::sleep(older_than.saturating_sub(age.unwrap_or(older_than)));
        // If it cannot be removed, git will name it.
        let _ = std::fs::remove_file(lock.path());
    }
}
