//! Where what has arrived waits until it is checked. It is emptied before and after every sync.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::branch::Branch;
use super::key::SyncKey;
use super::listing::{Item, in_project};
use super::transport::Transport;
use crate::archive::{Archive, Oid, Repo, StagedObjects};
use crate::model::ProjectId;
use crate::util::files;

pub struct Quarantine<'a> {
    path: PathBuf,
    archive: &'a Archive,
    transport: &'a Transport<'a>,
    key: Option<&'a SyncKey>,
    unpacked: RefCell<HashSet<(Option<Oid>, usize)>>,
    /// Opened when first needed, and again once packs have been added.
    arrived: RefCell<Option<Repo>>,
    archived: RefCell<HashMap<ProjectId, Option<Repo>>>,
}

/// Whether the fault lies with what arrived, and not with this machine's disk.
pub fn is_damage(error: &anyhow::Error) -> bool {
    let from_system = |cause: &(dyn std::error::Error + 'static)| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.raw_os_error().is_some())
    };
    !error.chain().any(from_system)
}

impl<'a> Quarantine<'a> {
    pub fn new(
        path: PathBuf,
        archive: &'a Archive,
        transport: &'a Transport,
        key: Option<&'a SyncKey>,
    ) -> Result<Self> {
        files::remove_if_exists(&path)?;
        Repo::open_or_create(&path)?;
        let (unpacked, arrived, archived) = Default::default();
        Ok(Self {
            path,
            archive,
            transport,
            key,
            unpacked,
            arrived,
            archived,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Call after the archive has changed.
    pub fn reopen_archive(&self) {
        self.archived.take();
    }

    fn archived(&self, project: &ProjectId) -> Option<Repo> {
        let mut open = self.archived.borrow_mut();
        open.entry(project.clone())
            .or_insert_with(|| self.archive.open_repo(project).ok())
            .clone()
    }

    /// If so, the archive has all below it too, and that obeys the rules.
    pub fn is_archived(&self, project: &ProjectId, tree: Oid) -> bool {
        self.archived(project)
            .is_some_and(|repo| repo.has_object(tree))
    }

    /// All that has arrived, and behind it the project's own repository.
    pub fn repo(&self, project: &ProjectId) -> Result<Repo> {
        let arrived = match self.arrived.take() {
            Some(open) => open,
            None => Repo::open(&self.path)?.with_fallback(self.transport.repo()?),
        };
        self.arrived.replace(Some(arrived.clone()));
        Ok(self
            .archived(project)
            .into_iter()
            .fold(arrived, Repo::with_fallback))
    }

    /// Adds all of a session that its earlier version `known` does not have.
    pub fn copy(
        &self,
        path: &str,
        tree: Oid,
        known: Option<Oid>,
        to: &mut StagedObjects,
    ) -> Result<()> {
        let (project, _) =
            in_project(path).with_context(|| format!("{path} is no place for a session"))?;
        to.copy_tree(&self.repo(&project)?, tree, known, &|_, _| Ok(()))
            .with_context(|| format!("cannot send {path}"))
    }

    pub fn add(&self, objects: StagedObjects) -> Result<()> {
        objects.write_missing_as_pack(&Repo::open(&self.path)?)?;
        self.arrived.take();
        Ok(())
    }

    /// Decrypts the parcels that these paths need, and notes those that are damaged.
    pub fn unpack(&self, branch: &mut Branch, paths: &[String]) -> Result<()> {
        let (Some(key), Some(commit)) = (self.key, branch.commit) else {
            return Ok(());
        };
        let mut needed = BTreeSet::new();
        for (path, (project, _)) in paths
            .iter()
            .filter_map(|path| Some((path, in_project(path)?)))
        {
            let versions = branch.lists.iter().enumerate().rev();
            let versions =
                versions.filter_map(|(at, list)| Some((at, list.get(path).and_then(Item::tree)?)));
            needed.extend(
                versions
                    .take_while(|(_, tree)| !self.is_archived(&project, *tree))
                    .map(|(at, _)| at),
            );
        }
        needed.retain(|at| self.unpacked.borrow_mut().insert((branch.commit, *at)));
        let (repo, progress) = (self.transport.repo()?, self.transport.git.progress);
        progress.start("Opening", needed.len() as u64);
        for at in needed {
            match self.index(branch.manifest.parcels[at].parts(
                &repo,
                repo.root_tree_id(commit)?,
                key,
            )) {
                Err(error) if error.is::<Tampered>() => {
                    branch.problems.push(error.root_cause().to_string())
                }
                other => other?,
            }
            progress.advance(1);
        }
        self.arrived.take();
        Ok(())
    }

    fn index(&self, parts: impl Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        let mut file = tempfile::Builder::new()
            .prefix("pack-")
            .suffix(".pack")
            .tempfile_in(self.path.join("objects/pack"))?;
        for part in parts {
            file.write_all(&part.map_err(|error| {
                if is_damage(&error) {
                    error.context(Tampered)
                } else {
                    error
                }
            })?)?;
        }
        let (_, pack) = file.keep()?;
        // git hashes every object on the way.
        let git = super::git::Git {
            unattended: false,
            ..self.transport.git
        };
        git.run(&self.path, &["index-pack", &pack.to_string_lossy()], &[])?
            .stdout()
            .map(drop)
    }
}

#[derive(Debug)]
struct Tampered;

impl std::fmt::Display for Tampered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a parcel is damaged")
    }
}

impl Drop for Quarantine<'_> {
    fn drop(&mut self) {
        // What is left now is removed by the next sync.
        let _ = files::remove_if_exists(&self.path);
    }
}
