//! Reads the fetched branches, and works out where this machine's own stands.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::branch::{Branch, Header, Manifest};
use super::key::SyncKey;
use super::state::{SyncState, random_id};
use super::transport::Refs;
use crate::archive::{FORMAT_VERSION, Oid, Repo};

#[derive(Default)]
pub struct Survey {
    pub branches: BTreeMap<String, Branch>,
    /// Branches that are not to be trusted, and why.
    pub refused: BTreeMap<String, String>,
    /// Branches of a newer format.
    pub newer: Vec<String>,
    pub other_key: Vec<String>,
}

impl Survey {
    pub fn read(
        repo: &Repo,
        refs: &Refs,
        key: Option<&SyncKey>,
        marks: &BTreeMap<String, (u64, u64)>,
    ) -> Self {
        let mut survey = Self::default();
        for (machine, &commit) in refs {
            match Header::read(repo, commit) {
                Ok(header) if header.format > FORMAT_VERSION => {
                    survey.newer.push(machine.clone());
                    continue;
                }
                Ok(Header { key: Some(id), .. }) if key.is_some_and(|key| key.id() != id) => {
                    survey.other_key.push(machine.clone())
                }
                _ => {}
            }
            let reason = match Branch::read(repo, machine, commit, key) {
                Ok(branch) if marks.get(machine).is_none_or(|mark| branch.mark() >= *mark) => {
                    survey.branches.insert(machine.clone(), branch);
                    continue;
                }
                Ok(_) => "it has been set back to an earlier state".to_owned(),
                Err(error) => format!("{error:#}"),
            };
            survey.refused.insert(machine.clone(), reason);
        }
        survey
    }

    /// Makes sure that this machine has a branch here which it may add to. `found` is where the
    /// remote has it. Returns a note if the machine had to take a new id.
    pub fn settle_own(
        &mut self,
        repo: &Repo,
        found: Option<Oid>,
        state: &mut SyncState,
    ) -> Result<Option<String>> {
        let me = state.machine.clone();
        if self.other_key.contains(&me)
            || !self.other_key.is_empty() && !self.branches.contains_key(&me) && found.is_some()
            || self.branches.is_empty() && !self.other_key.is_empty()
        {
            bail!(
                "the remote's key has been changed, so nothing was sent; run `deja sync key` on the machine that changed it, then `deja sync init URL --key-file FILE` here"
            );
        }
        let note;
        match self.branches.get_mut(&me) {
            Some(own) if state.tokens.contains(&own.manifest.token) => {
                let commit = own
                    .commit
                    .map(|commit| commit.to_string())
                    .unwrap_or_default();
                // Someone else has written it: a machine that purged it, or a meddler.
                if commit != state.commit {
                    let root = own
                        .commit
                        .map(|commit| repo.root_tree_id(commit))
                        .transpose()?;
                    let parcels = own
                        .manifest
                        .parcels
                        .iter()
                        .zip(std::iter::repeat(root).flatten());
                    own.problems.extend(parcels.filter_map(|(parcel, root)| {
                        Some(parcel.check(repo, root).err()?.to_string())
                    }));
                    // Only a purge, which raises the epoch, changes a branch without a new token.
                    let is_purge = state.marks.get(&me).is_none_or(|mark| own.mark() > *mark);
                    own.replace = !own.problems.is_empty() || !is_purge;
                    if !own.replace {
                        state.commit = commit;
                    }
                }
                state.tokens = vec![own.manifest.token.clone()];
                return Ok(None);
            }
            None if !self.newer.contains(&me) => {
                let reason = self.refused.remove(&me);
                note = reason.map(|reason| {
                    format!("this machine's branch was damaged ({reason}), and is sent anew")
                });
            }
            _ => {
                note = Some(
                    "another copy of this machine has used its branch, so it has taken a new id"
                        .to_owned(),
                )
                .filter(|_| !self.newer.contains(&me));
                (state.machine, state.tokens) = (random_id(), Vec::new());
            }
        }
        let (epoch, sequence) = state.marks.get(&state.machine).copied().unwrap_or_default();
        let manifest = Manifest {
            machine: state.machine.clone(),
            epoch,
            sequence,
            ..Manifest::default()
        };
        let commit = found.filter(|_| state.machine == me);
        self.branches.insert(
            state.machine.clone(),
            Branch {
                commit,
                manifest,
                replace: true,
                ..Branch::default()
            },
        );
        Ok(note)
    }
}
