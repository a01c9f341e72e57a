//! Bare git repositories, read through gix and written one pack at a time.
//! Nothing here knows what the files in them mean.

mod copy;
mod delta;
mod pack;
mod prune;
mod repack;
mod salvage;
mod staging;
mod tree;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use gix::objs::{CommitRefIter, Find, Kind};
use tempfile::NamedTempFile;

pub use copy::is_safe_name;
pub use gix::ObjectId as Oid;
pub use repack::RepackMode;
pub use salvage::DonorRepos;
pub use staging::{ObjectSpool, StagedObjects};
pub use tree::{Tree, TreeEntry};

use crate::util::files;

const SHA1: gix::hash::Kind = gix::hash::Kind::Sha1;
const BRANCH: &str = "refs/heads/main";

/// Git must not prune or repack behind deja's lock, nor keep purged commits in a reflog.
const REPO_CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\
    \tlogAllRefUpdates = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// One thread's view of a repository. Clones share its open packs.
#[derive(Clone)]
pub struct Repo {
    path: PathBuf,
    odb: gix::odb::Handle,
    /// Where objects that this repository lacks are looked for.
    fallback_odbs: Vec<gix::odb::Handle>,
}

impl Repo {
    pub fn open(path: &Path) -> Result<Self> {
        let odb = gix::odb::at(path.join("objects"), SHA1)
            .with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            odb,
            fallback_odbs: Vec::new(),
        })
    }

    /// Reads the other repository's objects as if they were this one's.
    pub fn with_fallback(mut self, other: Self) -> Self {
        self.odb.refresh_never();
        self.fallback_odbs
            .extend([other.odb].into_iter().chain(other.fallback_odbs));
        self
    }

    pub fn has_object(&self, oid: Oid) -> bool {
        // Every miss would otherwise list the pack folder again.
        let mut odb = self.odb.clone();
        odb.refresh_never();
        gix::objs::Exists::exists(&odb, &oid)
    }

    /// Also completes a repository whose creation was interrupted.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        if !path.join("HEAD").exists() {
            for folder in ["objects/pack", "refs/heads"] {
                files::create_private_dir(&path.join(folder))?;
            }
            files::write_atomic(&path.join("config"), REPO_CONFIG.as_bytes())?;
            write_repo_file(path, "HEAD", &format!("ref: {BRANCH}\n"))?;
        }
        Self::open(path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The newest commit, found without opening the objects.
    pub fn tip(path: &Path) -> Result<Option<Oid>> {
        // Every search asks this of every project, and gix tries a dozen other places first.
        if let Ok(loose) = fs::read(path.join(BRANCH))
            && let Ok(commit) = Oid::from_hex(loose.trim_ascii())
        {
            return Ok(Some(commit));
        }
        let found = gix::refs::file::Store::at(path.to_owned(), SHA1)
            .try_find(BRANCH)
            .with_context(|| format!("cannot read the branch of {}", path.display()))?;
        Ok(found.and_then(|branch| branch.target.try_id().map(ToOwned::to_owned)))
    }

    pub fn read_object(&self, oid: Oid) -> Result<(Kind, Vec<u8>)> {
        let mut bytes = Vec::new();
        let damaged = || format!("{} is damaged at object {oid}", self.path.display());
        for odb in [&self.odb].into_iter().chain(&self.fallback_odbs) {
            if let Some(found) = odb.try_find(&oid, &mut bytes).with_context(damaged)? {
                let (kind, len) = (found.kind, found.data.len());
                bytes.truncate(len);
                return Ok((kind, bytes));
            }
        }
        Err(anyhow!("it is missing").context(damaged()))
    }

    pub fn read(&self, oid: Oid) -> Result<Vec<u8>> {
        Ok(self.read_object(oid)?.1)
    }

    /// The root tree of a commit.
    pub fn root_tree_id(&self, commit: Oid) -> Result<Oid> {
        Ok(CommitRefIter::from_bytes(&self.read(commit)?, SHA1).tree_id()?)
    }

    /// Writes `objects` as one pack, then moves the branch. The caller holds the archive's lock.
    pub fn commit(&self, objects: StagedObjects, root: Oid, message: &str) -> Result<Oid> {
        self.commit_onto(Self::tip(&self.path)?, objects, root, message)
    }

    fn commit_onto(
        &self,
        parent: Option<Oid>,
        mut objects: StagedObjects,
        root: Oid,
        message: &str,
    ) -> Result<Oid> {
        let commit = objects.add_commit(root, parent, message)?;
        objects
            .write_missing_as_pack(self)
            .with_context(|| format!("cannot write to {}", self.path.display()))?;
        // Not git's `.lock` protocol: a kill would leave that file behind and block every snapshot.
        write_repo_file(&self.path, BRANCH, &format!("{commit}\n"))?;
        Ok(commit)
    }

    /// Checks that every pack's bytes are those that were written.
    pub fn verify_packs(&self) -> Result<()> {
        for path in self.pack_paths()? {
            verify_pack(&path).with_context(|| format!("{} is damaged", path.display()))?;
        }
        Ok(())
    }

    /// The packs that have an index, which is written last.
    pub fn pack_paths(&self) -> Result<Vec<PathBuf>> {
        let mut packs = Vec::new();
        for entry in fs::read_dir(self.pack_dir())? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "idx") {
                packs.push(path.with_extension("pack"));
            }
        }
        Ok(packs)
    }

    fn pack_dir(&self) -> PathBuf {
        self.path.join("objects/pack")
    }
}

fn write_repo_file(repo: &Path, name: &str, text: &str) -> Result<()> {
    let path = repo.join(name);
    let write = || {
        // `git pack-refs` removes the empty folder.
        fs::create_dir_all(path.parent().unwrap_or(repo))?;
        let mut file = NamedTempFile::new_in(repo)?;
        file.as_file_mut().write_all(text.as_bytes())?;
        files::persist_durably(file, &path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Checks that a pack's bytes, and its index's, are those that were written.
fn verify_pack(path: &Path) -> Result<()> {
    let (stop, progress) = (
        std::sync::atomic::AtomicBool::new(false),
        &mut gix::progress::Discard,
    );
    let bundle = gix::odb::pack::Bundle::at(path, SHA1)?;
    bundle.index.verify_checksum(progress, &stop)?;
    bundle.pack.verify_checksum(progress, &stop)?;
    Ok(())
}
