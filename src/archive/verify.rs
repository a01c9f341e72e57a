//! Reading the whole archive back and checking every object against its name.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;

use super::git::Repo;
use super::{Archive, CopyLocation, Oid, StoredSession};
use crate::model::{ProjectId, SessionKey};

#[derive(Default, Serialize)]
pub struct VerifyReport {
    pub projects: usize,
    pub sessions: usize,
    pub objects: usize,
    pub problems: Vec<String>,
    #[serde(skip)]
    pub damaged_projects: Vec<ProjectId>,
}

impl Archive {
    pub fn verify(&self) -> Result<VerifyReport> {
        let mut verified = VerifyReport::default();
        for (id, tip) in self.tips()? {
            verified.projects += 1;
            let known = verified.problems.len();
            let tip = tip.map_err(anyhow::Error::msg);
            if let Err(error) = tip.and_then(|tip| self.verify_project(&id, tip, &mut verified)) {
                verified.problems.push(format!("{error:#}"));
            }
            verified
                .damaged_projects
                .extend((verified.problems.len() > known).then_some(id));
        }
        if let Err(error) = self.project_merges().and_then(|_| self.removal_rules()) {
            verified.problems.push(format!("{error:#}"));
        }
        Ok(verified)
    }

    fn verify_project(&self, id: &ProjectId, tip: Oid, verified: &mut VerifyReport) -> Result<()> {
        let check = |(CopyLocation { key, .. }, tree): &(CopyLocation, Oid)| {
            self.open_session(id, *tree)
                .and_then(|stored| verify_session(key, &stored))
                .with_context(|| format!("session {key}"))
        };
        let sessions = self.project_contents(id, tip)?.sessions;
        let keys: HashSet<_> = sessions.iter().map(|(slot, _)| &slot.key).collect();
        verified.sessions += keys.len();
        for result in sessions.par_iter().map(check).collect::<Vec<_>>() {
            match result {
                Ok(objects) => verified.objects += objects,
                Err(error) => verified.problems.push(format!("{error:#}")),
            }
        }
        Repo::open(&self.repo_path(id))?.verify_packs()
    }
}

/// Returns how many objects it has.
pub fn verify_session(key: &SessionKey, stored: &StoredSession) -> Result<usize> {
    let session = stored.session()?;
    let named = SessionKey::new(session.agent, session.id);
    ensure!(named == *key, "its session.json names {named}");
    let mut objects = 0;
    for part in stored.turns()?.iter().flat_map(|turn| &turn.parts) {
        let (found, listed) = (
            stored.part_messages(part)?.len(),
            part.message_count as usize,
        );
        ensure!(found == listed, "a turn has {found} messages, not {listed}");
        objects += 1;
    }
    for piece in stored.all_native_chunks()? {
        stored.read_content(piece.content)?;
        objects += 1;
    }
    Ok(objects)
}
