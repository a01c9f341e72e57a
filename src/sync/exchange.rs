//! One sync: fetch, obey the rules, take what is new, push what the remote lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::branch::{Branch, Header};
use super::key::SyncKey;
use super::local::{Gate, Local, session_keys};
use super::quarantine::Quarantine;
use super::receive::{self, Receiver};
use super::send::Sender;
use super::state::{Pruned, SyncFolder, SyncState, random_id};
use super::survey::Survey;
use super::transport::{Refs, Transport, Update};
use super::{SyncMode, SyncSummary, cleanse, sealed};
use crate::app::App;
use crate::archive::{ArchiveLock, CatalogRecords, RemovalRules};
use crate::forget;
use crate::model::SessionKey;
use crate::redact::Redactor;
use crate::util::files;
use crate::util::text::{pluralize, to_single_line};

/// A push fails only if another machine purged the same branch in the moment before.
const ATTEMPTS: usize = 5;

pub struct Exchange<'a> {
    pub deja: &'a App,
    pub folder: &'a SyncFolder,
    pub state: &'a mut SyncState,
    pub transport: &'a Transport<'a>,
    pub mode: &'a SyncMode,
    pub summary: SyncSummary,
}

impl Exchange<'_> {
    pub fn run(mut self) -> Result<SyncSummary> {
        for _ in 0..ATTEMPTS {
            let refs = self.transport.ask()?;
            if matches!(self.mode, SyncMode::Normal)
                && self.state.settled == settled(&refs, archive_digest(self.deja)?)
            {
                return Ok(self.summary);
            }
            self.summary.problems.clear();
            if self.attempt(&refs)? {
                return Ok(self.summary);
            }
        }
        bail!("the remote kept changing, or one of its branches is locked; try again")
    }

    /// Returns false if the remote changed meanwhile.
    fn attempt(&mut self, listed: &Refs) -> Result<bool> {
        let (deja, transport) = (self.deja, self.transport);
        let (mut refs, unfetched) = transport.fetch(listed)?;
        let key = self.current_key(&refs)?;
        let mut survey = Survey::read(&transport.repo()?, &refs, key.as_ref(), &self.state.marks);
        let me = &self.state.machine;
        if let Some(reason) = unfetched
            .get(me)
            .filter(|_| !matches!(self.mode, SyncMode::Resend))
        {
            bail!(
                "cannot fetch this machine's own branch ({reason}); if that lasts, run `deja sync --resend`"
            );
        }
        let found = refs
            .get(me)
            .or(listed.get(me).filter(|_| unfetched.contains_key(me)))
            .copied();
        survey.refused.extend(unfetched);
        self.summary
            .notes
            .extend(survey.settle_own(&transport.repo()?, found, self.state)?);
        let Survey {
            mut branches,
            refused,
            newer,
            ..
        } = survey;
        if matches!(self.mode, SyncMode::Rekey(_)) && refused.len() + newer.len() > 0 {
            self.summary.notes.push(format!(
                "{} could not be read, and keeps the old key",
                pluralize(refused.len() + newer.len(), "machine's branch")
            ));
        }

        let gate = Gate::new(deja)?;
        let quarantine = Quarantine::new(
            self.folder.quarantine(),
            &deja.archive,
            transport,
            key.as_ref(),
        )?;
        // Nothing may purge the archive while it is being read for sending.
        let lock = deja.lock(transport.git.progress)?;
        let (rules, local) = self.take_in(&lock, &gate, &quarantine, &mut branches)?;
        let digest = archive_digest(deja)?;
        let key = if let SyncMode::Rekey(new) = self.mode {
            Some(new.as_ref())
        } else {
            key.as_ref()
        };
        let sender = Sender {
            transport,
            quarantine: &quarantine,
            key,
        };
        let (updates, sent) = self.prepare(&sender, &gate, &rules, &local, &mut branches)?;
        drop(lock);

        self.folder.save(self.state)?;
        if !updates.is_empty()
            && !transport
                .push(&updates, matches!(self.mode, SyncMode::Rekey(_)))?
                .is_empty()
        {
            return Ok(false);
        }
        self.summary.sent.extend(sent);
        for Update {
            machine, commit, ..
        } in updates
        {
            let branch = &branches[&machine];
            self.summary.replaced_branches +=
                usize::from(branch.replace && branch.commit.is_some());
            self.state.marks.insert(machine.clone(), branch.mark());
            if machine == self.state.machine {
                (self.state.commit, self.state.tokens) =
                    (commit.to_string(), vec![branch.manifest.token.clone()]);
            }
            refs.insert(machine, commit);
        }
        if let SyncMode::Rekey(new) = self.mode {
            self.adopt(new)?;
        }
        self.prune(&rules, &branches)?;
        self.report(&local, &branches, refused, &newer);
        if self.summary.problems.is_empty() && newer.is_empty() {
            self.state.settled = settled(&refs, digest);
        }
        Ok(true)
    }

    /// A change of key that was killed is finished if its push arrived.
    fn current_key(&self, refs: &Refs) -> Result<Option<SyncKey>> {
        if let Some(next) = SyncKey::load(&self.folder.next_key_path())? {
            let repo = self.transport.repo()?;
            let header = refs
                .get(&self.state.machine)
                .and_then(|commit| Header::read(&repo, *commit).ok());
            if header.and_then(|header| header.key) == Some(next.id()) {
                self.adopt(&next)?;
            }
        }
        if let SyncMode::Rekey(new) = self.mode {
            new.save(&self.folder.next_key_path())?;
        }
        self.folder.key(self.state)
    }

    fn adopt(&self, key: &SyncKey) -> Result<()> {
        key.save(&self.folder.key_path())?;
        files::remove_if_exists(&self.folder.next_key_path())
    }

    /// The rules come first, so that a stale machine neither takes nor sends what they forbid.
    fn take_in(
        &mut self,
        lock: &ArchiveLock,
        gate: &Gate,
        quarantine: &Quarantine,
        branches: &mut BTreeMap<String, Branch>,
    ) -> Result<(RemovalRules, Local)> {
        let (deja, progress) = (self.deja, self.transport.git.progress);
        let (mut ours, mut new) = (
            deja.archive.catalog_records(|_| true)?,
            CatalogRecords::new(),
        );
        for (machine, branch) in branches.iter_mut() {
            receive::take_records(branch, &mut ours, &mut new);
            self.state.marks.insert(machine.clone(), branch.mark());
        }
        deja.archive.commit_catalog_records(
            lock,
            &new,
            &format!("Receive {}", pluralize(new.len(), "record")),
        )?;
        self.summary.purged_sessions += forget::finish_purge(deja, lock, false, progress)?;

        let (rules, mut local) = (deja.archive.removal_rules()?, Local::read(deja)?);
        let (scrubber, me) = (
            &Redactor::new(false).with_scrubs(&rules.scrubs),
            &self.state.machine,
        );
        let receiver = Receiver {
            deja,
            lock,
            gate,
            quarantine,
            scrubber,
            me,
            progress,
        };
        for branch in branches.values_mut() {
            let wanted = receive::projects(&branch.listing, &local, gate, &mut Vec::new());
            cleanse::apply(
                branch,
                &rules,
                quarantine,
                &deja.archive.new_spool(lock)?,
                |listed| wanted.contains_key(&listed.project),
            )?;
            let received = receiver.receive(branch, &mut local)?;
            if !received.is_empty() {
                self.summary
                    .source_machines
                    .insert(to_single_line(&branch.manifest.name, 60));
                self.summary.received.extend(received);
            }
        }
        deja.update_index(lock, false, progress)?;
        Ok((rules, local))
    }

    fn prepare(
        &mut self,
        sender: &Sender,
        gate: &Gate,
        rules: &RemovalRules,
        local: &Local,
        branches: &mut BTreeMap<String, Branch>,
    ) -> Result<(Vec<Update>, BTreeSet<SessionKey>)> {
        let me = &self.state.machine.clone();
        for (machine, branch) in branches.iter_mut() {
            branch.replace |= !matches!(self.mode, SyncMode::Normal)
                || machine == me && sealed::is_wasteful(&branch.manifest);
            if branch.replace {
                sender.salvage(branch)?;
                // With its reasons, so that its machine cannot see the purge and miss them.
                branch.listing.extend(local.shared_catalog(gate));
            }
        }
        let mut outgoing = local.outgoing(gate, rules, me, branches)?;
        let (sent, name, mut updates) = (
            session_keys(&outgoing),
            self.deja.machine_name(),
            Vec::new(),
        );
        for (machine, branch) in branches.iter_mut() {
            if machine == me
                && (branch.replace || !outgoing.is_empty() || branch.manifest.name != name)
            {
                let manifest = &mut branch.manifest;
                (manifest.name, manifest.time) = (name.clone(), Timestamp::now());
                (manifest.sequence, manifest.token) =
                    (manifest.sequence.saturating_add(1), random_id());
                self.state.tokens.push(manifest.token.clone());
                updates.push(sender.write(branch, std::mem::take(&mut outgoing))?);
            } else if branch.replace {
                updates.push(sender.write(branch, Default::default())?);
            }
        }
        Ok((updates, sent))
    }

    /// A replaced branch leaves its old objects behind in git.
    fn prune(&mut self, rules: &RemovalRules, branches: &BTreeMap<String, Branch>) -> Result<()> {
        let epochs: BTreeMap<_, _> = branches
            .iter()
            .map(|(machine, branch)| (machine.clone(), branch.manifest.epoch))
            .collect();
        let Pruned {
            rules: before,
            epochs: known,
        } = &self.state.pruned;
        let replaced = known
            .iter()
            .any(|(machine, epoch)| epochs.get(machine).is_some_and(|now| now != epoch));
        if replaced
            || self.summary.replaced_branches > 0
            || !rules.is_empty() && *before != rules.digest
        {
            self.transport.prune()?;
        }
        self.state.pruned = Pruned {
            rules: rules.digest.clone(),
            epochs,
        };
        Ok(())
    }

    fn report(
        &mut self,
        local: &Local,
        branches: &BTreeMap<String, Branch>,
        refused: BTreeMap<String, String>,
        newer: &[String],
    ) {
        let SyncSummary {
            problems, notes, ..
        } = &mut self.summary;
        problems.extend(local.broken.values().cloned());
        problems.extend(
            refused.into_iter().map(|(machine, reason)| {
                format!("refused the branch of machine {machine}: {reason}")
            }),
        );
        for branch in branches.values() {
            let name = to_single_line(&branch.manifest.name, 60);
            let found: BTreeSet<_> = branch.problems.iter().collect();
            match branch.replace {
                true => notes.extend(
                    found
                        .into_iter()
                        .map(|problem| format!("mended the branch of {name}: {problem}")),
                ),
                false => problems.extend(
                    found
                        .into_iter()
                        .map(|problem| format!("in the branch of {name}: {problem}")),
                ),
            }
        }
        let skipped = |machine| {
            format!(
                "skipped machine {machine}, which uses a newer format; upgrade deja to get its sessions"
            )
        };
        notes.extend(newer.iter().map(skipped));
    }
}

fn digest_of(value: impl Hash) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

/// Stands for all on this machine that decides what a sync does.
fn archive_digest(deja: &App) -> Result<u128> {
    let settings = (
        deja.exclusions.hashable_settings(),
        &deja.config.sync_exclude,
        deja.machine_name(),
    );
    Ok(digest_of((
        deja.archive.tips()?,
        deja.archive.catalog_tip()?,
        settings,
    )))
}

fn settled(refs: &Refs, archive: u128) -> String {
    digest_of((refs, archive)).to_string()
}
