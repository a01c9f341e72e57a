//! The steps of one sync: fetch, apply tombstones and scrub rules, archive what is new, and push
//! what the remote lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::branch::{BranchHeader, Branches};
use super::encrypted;
use super::filter::SyncFilter;
use super::filter_branch::filter_branch;
use super::key::SyncKey;
use super::listing::{Listing, count_sessions, session_keys};
use super::local::LocalInventory;
use super::quarantine::Quarantine;
use super::receive::{BranchReceiver, allowed_projects, merge_catalog_records};
use super::refused_purge::{HistoryPolicy, describe_remaining_data, tips_above_removed_data};
use super::send::BranchWriter;
use super::state::{LastPrune, SyncFolder, SyncState, random_id};
use super::survey::BranchSurvey;
use super::transport::{BranchTips, BranchUpdate, FetchResult, MachineId, PushRefused, Transport};
use crate::app::App;
use crate::archive::{ArchiveLock, CatalogRecords, RemovalRules};
use crate::forget::{self, PurgeDepth, PurgeReport};
use crate::model::SessionKey;
use crate::notes;
use crate::redact::Redactor;
use crate::util::files;
use crate::util::text::pluralize;

/// How often a sync is tried before it gives up. A push conflicts only if another machine purged
/// the same branch a moment before, so few attempts are needed.
const MAX_ATTEMPTS: usize = 5;

/// How much of the remote a sync writes.
pub enum SyncMode {
    /// Sends only what the remote lacks.
    Normal,
    /// Rewrites every branch, leaving out what is damaged.
    Resend,
    /// Rewrites every branch as `Resend` does, encrypted with this new key.
    Rekey(Box<SyncKey>),
}

impl SyncMode {
    /// Returns the key that the remote is being changed to, if any.
    pub(super) fn new_key(&self) -> Option<&SyncKey> {
        match self {
            Self::Rekey(key) => Some(key),
            Self::Normal | Self::Resend => None,
        }
    }
}

/// What a sync did, for the message to the user.
#[derive(Default)]
pub struct SyncSummary {
    pub sent: BTreeSet<SessionKey>,
    pub received: BTreeSet<SessionKey>,
    /// The names of the machines that the received sessions came from.
    pub source_machines: BTreeSet<String>,
    /// The number of sessions purged here because of a forget or a scrub on another machine.
    pub purged_sessions: usize,
    /// The number of branches that were replaced by a commit without history.
    pub replaced_branches: usize,
    /// The machines whose branches keep removed data in their earlier commits.
    pub branches_with_removed_data: Vec<MachineId>,
    /// The number of branches that a newer deja wrote, which are neither read nor purged.
    pub skipped_branches: usize,
    /// The remote is a local folder, so deja also deletes the objects of replaced branches there.
    pub is_remote_on_disk: bool,
    /// Remarks for the user that are not failures.
    pub notes: Vec<String>,
    /// Why something was refused. Everything else has been synced.
    pub problems: Vec<String>,
}

/// One sync in progress. The caller holds the sync folder's lock.
pub struct Exchange<'a> {
    pub app: &'a App,
    pub folder: &'a SyncFolder,
    pub state: &'a mut SyncState,
    pub transport: &'a Transport<'a>,
    pub mode: &'a SyncMode,
    pub history_policy: HistoryPolicy,
    pub summary: SyncSummary,
}

/// How one round of fetching and pushing ended.
enum AttemptOutcome {
    Synced,
    /// A branch moved between the fetch and the push, so the round must be repeated.
    PushConflict,
    /// The remote refused a force-push, so the round must be repeated without one.
    ReplacementRefused,
}

/// Commits that have been written to the mirror and are ready to push.
struct PendingPush {
    updates: Vec<BranchUpdate>,
    /// The sessions that those commits add to the remote.
    sessions: BTreeSet<SessionKey>,
}

impl Exchange<'_> {
    /// Syncs, and starts over if the remote changes meanwhile.
    pub fn run(mut self) -> Result<SyncSummary> {
        self.attempt_until_synced()?;
        let machines = &self.state.branches_with_removed_data;
        if !machines.is_empty() {
            let note = describe_remaining_data(machines, self.state.is_plain);
            self.summary.notes.push(note);
            self.summary.branches_with_removed_data.clone_from(machines);
        }
        Ok(self.summary)
    }

    /// Runs only the first half of a sync, and so leaves the remote as it is. `network` is used
    /// for the steps that contact the remote.
    pub(super) fn run_without_pushing(mut self, network: &Transport) -> Result<SyncSummary> {
        let (app, transport) = (self.app, self.transport);
        let advertised = network.list_remote_tips()?;
        if self.is_up_to_date(&advertised)? {
            return Ok(self.summary);
        }
        let fetched = network.fetch(&advertised)?;
        let key = self.load_current_key(&fetched.tips)?;
        let mut survey = self.read_branches(&advertised, &fetched, key.as_ref())?;
        let quarantine_path = self.folder.quarantine_path();
        let mut quarantine =
            Quarantine::new(quarantine_path, &app.archive, transport, key.as_ref())?;
        let lock = app.lock(transport.git.progress)?;
        let filter = SyncFilter::new(app);
        let local = self.receive(&lock, &filter, &mut quarantine, &mut survey.branches)?;
        self.summary.skipped_branches = survey.newer_format.len();
        self.report_problems(&local, &survey);
        // The notes describe repairs that only a push carries out.
        self.summary.notes.clear();
        Ok(self.summary)
    }

    fn attempt_until_synced(&mut self) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            let advertised = self.transport.list_remote_tips()?;
            if matches!(self.mode, SyncMode::Normal) && self.is_up_to_date(&advertised)? {
                return Ok(());
            }
            self.summary.problems.clear();
            match self.attempt(&advertised)? {
                AttemptOutcome::Synced => return Ok(()),
                AttemptOutcome::PushConflict => {}
                AttemptOutcome::ReplacementRefused => self.history_policy = HistoryPolicy::Keep,
            }
        }
        bail!("the remote kept changing, or one of its branches is locked; try again")
    }

    /// Returns whether neither side has changed since a sync last left nothing to do.
    fn is_up_to_date(&self, remote_tips: &BranchTips) -> Result<bool> {
        let digest = combined_digest(remote_tips, local_digest(self.app)?);
        let has_purge_to_retry = self.history_policy == HistoryPolicy::DropAndRetry
            && !self.state.branches_with_removed_data.is_empty();
        // A refused push leaves objects in the mirror, which only a whole round prunes.
        let was_refused = self.history_policy == HistoryPolicy::Keep;
        Ok(self.state.up_to_date_digest == digest && !has_purge_to_retry && !was_refused)
    }

    /// Runs one round of the sync. `advertised` holds the branches that the remote says it has.
    fn attempt(&mut self, advertised: &BranchTips) -> Result<AttemptOutcome> {
        let (app, transport) = (self.app, self.transport);
        let fetched = transport.fetch(advertised)?;
        let key = self.load_current_key(&fetched.tips)?;
        let mut survey = self.read_branches(advertised, &fetched, key.as_ref())?;
        let filter = SyncFilter::new(app);
        let quarantine_path = self.folder.quarantine_path();
        let mut quarantine =
            Quarantine::new(quarantine_path, &app.archive, transport, key.as_ref())?;

        // The lock lasts until the commits are written, so that nothing purges the archive while
        // it is being read. It is not held while waiting for the network.
        let lock = app.lock(transport.git.progress)?;
        let branches = &mut survey.branches;
        let local = self.receive(&lock, &filter, &mut quarantine, branches)?;
        let rules = app.archive.removal_rules()?;
        let synced_digest = local_digest(app)?;
        let writer = BranchWriter {
            transport,
            quarantine: &quarantine,
            key: self.mode.new_key().or(key.as_ref()),
            keeps_history: self.history_policy == HistoryPolicy::Keep,
        };
        self.prepare_replacements(&writer, &filter, &local, branches)?;
        let outgoing = local.outgoing(&filter, &rules, &self.state.machine_id, branches)?;
        let push = self.write_commits(&writer, outgoing, branches)?;
        drop(lock);

        // The new push token is saved first, in case the push arrives and deja is then killed.
        self.folder.save_state(self.state)?;
        if !push.updates.is_empty() {
            // A rekey must reach every branch or none.
            let is_atomic = self.mode.new_key().is_some();
            match transport.push(&push.updates, is_atomic) {
                Ok(conflicts) if conflicts.is_empty() => {}
                Ok(_) => return Ok(AttemptOutcome::PushConflict),
                Err(error) if error.is::<PushRefused>() && self.can_do_without_force(branches) => {
                    return Ok(AttemptOutcome::ReplacementRefused);
                }
                Err(error) => return Err(error),
            }
        }
        let mut remote_tips = fetched.tips;
        self.record_push(push, branches, &mut remote_tips);
        if let Some(new_key) = self.mode.new_key() {
            self.finish_rekey(new_key)?;
        }
        let unpurged_tips = tips_above_removed_data(branches, &remote_tips);
        self.state.branches_with_removed_data = unpurged_tips.keys().cloned().collect();
        self.prune_if_needed(&rules, branches, &unpurged_tips)?;
        self.summary.skipped_branches = survey.newer_format.len();
        self.report_problems(&local, &survey);
        if self.summary.problems.is_empty() && survey.newer_format.is_empty() {
            self.state.up_to_date_digest = combined_digest(&remote_tips, synced_digest);
        }
        Ok(AttemptOutcome::Synced)
    }

    /// Returns whether this round replaces a branch, and could add a commit to it instead. A resend
    /// and a rekey exist to drop the old commits, so they cannot.
    fn can_do_without_force(&self, branches: &Branches) -> bool {
        matches!(self.mode, SyncMode::Normal)
            && self.history_policy != HistoryPolicy::Keep
            && branches
                .values()
                .any(|branch| branch.needs_replacing && branch.fetched_commit.is_some())
    }

    /// Loads the key that the remote is encrypted with now, or `None` for a plain remote.
    ///
    /// It first finishes an interrupted rekey whose push arrived. If this sync is a rekey, it saves
    /// the new key so that this one can be finished in the same way.
    fn load_current_key(&self, tips: &BranchTips) -> Result<Option<SyncKey>> {
        if let Some(next_key) = SyncKey::load(&self.folder.next_key_path())? {
            let repo = self.transport.open_mirror()?;
            if let Some(&own_tip) = tips.get(&self.state.machine_id)
                && let Ok(header) = BranchHeader::read(&repo, own_tip)
                && header.uses_key(Some(&next_key))
            {
                self.finish_rekey(&next_key)?;
            }
        }
        if let Some(new_key) = self.mode.new_key() {
            new_key.save(&self.folder.next_key_path())?;
        }
        self.folder.load_key(self.state)
    }

    /// Makes `key` this machine's key, once the remote is known to use it.
    fn finish_rekey(&self, key: &SyncKey) -> Result<()> {
        key.save(&self.folder.key_path())?;
        files::remove_if_exists(&self.folder.next_key_path())
    }

    /// Reads the fetched branches, and makes sure that this machine has one to add to.
    fn read_branches(
        &mut self,
        advertised: &BranchTips,
        fetched: &FetchResult,
        key: Option<&SyncKey>,
    ) -> Result<BranchSurvey> {
        let repo = self.transport.open_mirror()?;
        let mut survey = BranchSurvey::read(&repo, &fetched.tips, key, self.state);
        let own_id = &self.state.machine_id;
        let own_tip = match fetched.failures.get(own_id) {
            None => fetched.tips.get(own_id),
            // A resend overwrites the branch, so it only needs to know where the remote has it.
            Some(_) if matches!(self.mode, SyncMode::Resend) => advertised.get(own_id),
            Some(reason) => bail!(
                "cannot fetch this machine's own branch ({reason}); if that lasts, run `deja sync --resend`"
            ),
        };
        survey.refused.extend(fetched.failures.clone());
        let note = survey.ensure_own_branch(&repo, own_tip.copied(), self.state)?;
        self.summary.notes.extend(note);

        let unread_count = survey.refused.len() + survey.newer_format.len();
        if self.mode.new_key().is_some() && unread_count > 0 {
            self.summary.notes.push(format!(
                "{} could not be read, and keeps the old key",
                pluralize(unread_count, "machine's branch")
            ));
        }
        Ok(survey)
    }

    /// Archives what the branches hold, and returns what the archive has afterwards.
    fn receive(
        &mut self,
        lock: &ArchiveLock,
        filter: &SyncFilter,
        quarantine: &mut Quarantine,
        branches: &mut Branches,
    ) -> Result<LocalInventory> {
        let purge_report = self.receive_catalog(lock, branches)?;
        let rules = self.app.archive.removal_rules()?;
        let mut local = LocalInventory::read(self.app)?;
        for (project, reason) in &purge_report.unpurged_projects {
            local.set_aside(project, reason);
            quarantine.unpurged_projects.insert(project.clone());
        }
        self.receive_sessions(lock, filter, &rules, quarantine, &mut local, branches)?;
        Ok(local)
    }

    /// Archives the branches' catalog records, and purges what they forbid.
    ///
    /// This comes before any session, so that a machine that has been away neither receives nor
    /// sends what was forgotten meanwhile.
    fn receive_catalog(
        &mut self,
        lock: &ArchiveLock,
        branches: &mut Branches,
    ) -> Result<PurgeReport> {
        let archive = &self.app.archive;
        let mut catalog = archive.catalog_records(|_| true)?;
        let mut received = CatalogRecords::new();
        for (machine, branch) in branches {
            merge_catalog_records(branch, &mut catalog, &mut received);
            let seen_versions = &mut self.state.seen_versions;
            seen_versions.insert(machine.clone(), branch.version());
        }
        let message = format!("Receive {}", pluralize(received.len(), "record"));
        archive.commit_catalog_records(lock, &received, &message)?;
        let progress = self.transport.git.progress;
        let report = forget::purge(self.app, lock, PurgeDepth::Pending, progress)?;
        self.summary.purged_sessions += count_sessions(&report.changed_sessions);
        Ok(report)
    }

    /// Filters each branch by the rules, then archives and indexes its new sessions. They are added
    /// to `local` too.
    fn receive_sessions(
        &mut self,
        lock: &ArchiveLock,
        filter: &SyncFilter,
        rules: &RemovalRules,
        quarantine: &Quarantine,
        local: &mut LocalInventory,
        branches: &mut Branches,
    ) -> Result<()> {
        let (app, progress) = (self.app, self.transport.git.progress);
        let receiver = BranchReceiver {
            app,
            lock,
            filter,
            quarantine,
            scrubber: &Redactor::new(false).with_scrubs(&rules.scrubs),
            own_id: &self.state.machine_id,
            progress,
        };
        for branch in branches.values_mut() {
            // The receiver reports invalid projects, so the problems found here are dropped.
            let projects = allowed_projects(&branch.listing, local, filter, &mut Vec::new());
            filter_branch(
                branch,
                rules,
                quarantine,
                &app.archive.new_spool(lock)?,
                // A fork must lose its inherited turns even in a project that is not received.
                |session| {
                    projects.contains_key(&session.project)
                        || rules.own_tombstone(&session.location.key).is_some()
                },
            )?;
            let received = receiver.receive(branch, local)?;
            if !received.is_empty() {
                self.summary.source_machines.insert(branch.display_name());
                self.summary.received.extend(received);
            }
        }
        self.merge_received_notes(lock, local);
        app.update_index(lock, false, progress)
    }

    /// Joins the notes that another machine changed while this one did, so that this sync sends the
    /// result. One that cannot be joined does not hold up the rest.
    fn merge_received_notes(&mut self, lock: &ArchiveLock, local: &mut LocalInventory) {
        let is_note = |key: &SessionKey| key.agent == notes::NOTE_AGENT && !key.is_label_change();
        if !self.summary.received.iter().any(is_note) {
            return;
        }
        match notes::merge_diverged_notes(self.app, lock) {
            Ok(merged) => {
                for copy in merged {
                    if let Some(trees) = local.session_trees.get_mut(&copy.project) {
                        trees.insert(copy.location, copy.tree);
                    }
                }
            }
            Err(error) => self.summary.problems.push(format!("{error:#}")),
        }
    }

    /// Decides which further branches must be replaced, and readies the listing of each one.
    fn prepare_replacements(
        &self,
        writer: &BranchWriter,
        filter: &SyncFilter,
        local: &LocalInventory,
        branches: &mut Branches,
    ) -> Result<()> {
        let replaces_all = !matches!(self.mode, SyncMode::Normal);
        for (machine, branch) in branches {
            let is_own = *machine == self.state.machine_id;
            let retries_purge = self.history_policy == HistoryPolicy::DropAndRetry
                && branch.has_removed_data_in_history();
            branch.needs_replacing |= replaces_all
                || retries_purge
                || (is_own && encrypted::needs_compaction(&branch.manifest));
            if branch.needs_replacing {
                writer.drop_damaged_sessions(branch)?;
                // The catalog goes along, so that the branch's machine cannot see a purge without
                // the rules that caused it.
                branch.listing.extend(local.shareable_catalog(filter));
            }
        }
        Ok(())
    }

    /// Writes a commit for each branch that changes. `outgoing` goes into this machine's own.
    fn write_commits(
        &mut self,
        writer: &BranchWriter,
        mut outgoing: Listing,
        branches: &mut Branches,
    ) -> Result<PendingPush> {
        let sessions = session_keys(&outgoing);
        let machine_name = self.app.machine_name();
        let mut updates = Vec::new();
        for (machine, branch) in branches {
            let is_own = *machine == self.state.machine_id;
            let manifest = &mut branch.manifest;
            let is_renamed = manifest.machine_name != machine_name;
            if is_own && (branch.needs_replacing || !outgoing.is_empty() || is_renamed) {
                manifest.machine_name = machine_name.clone();
                manifest.pushed_at = Timestamp::now();
                manifest.sequence = manifest.sequence.saturating_add(1);
                manifest.push_token = random_id();
                self.state.push_tokens.push(manifest.push_token.clone());
                updates.push(writer.write_commit(branch, std::mem::take(&mut outgoing))?);
            } else if branch.needs_replacing {
                updates.push(writer.write_commit(branch, Listing::new())?);
            }
        }
        Ok(PendingPush { updates, sessions })
    }

    /// Updates the summary, the saved state and `remote_tips` after a successful push.
    fn record_push(
        &mut self,
        push: PendingPush,
        branches: &Branches,
        remote_tips: &mut BranchTips,
    ) {
        self.summary.sent.extend(push.sessions);
        for update in push.updates {
            let branch = &branches[&update.machine];
            let is_replaced = branch.needs_replacing && self.history_policy != HistoryPolicy::Keep;
            if is_replaced && branch.fetched_commit.is_some() {
                self.summary.replaced_branches += 1;
            }
            let seen_versions = &mut self.state.seen_versions;
            seen_versions.insert(update.machine.clone(), branch.version());
            if update.machine == self.state.machine_id {
                self.state.own_commit = update.new_commit.to_string();
                self.state.push_tokens = vec![branch.manifest.push_token.clone()];
            }
            remote_tips.insert(update.machine, update.new_commit);
        }
    }

    /// Deletes unreachable git objects if a branch was replaced, by any machine, or the rules have
    /// changed. Git would otherwise keep what was forgotten. The commits before `unpurged_tips` go
    /// too, from the mirror only.
    fn prune_if_needed(
        &mut self,
        rules: &RemovalRules,
        branches: &Branches,
        unpurged_tips: &BranchTips,
    ) -> Result<()> {
        let epochs: BTreeMap<_, _> = branches
            .iter()
            .map(|(machine, branch)| (machine.clone(), branch.manifest.epoch))
            .collect();
        let earlier_epochs = &self.state.last_prune.epochs;
        let has_epoch_changed = earlier_epochs
            .iter()
            .any(|(machine, earlier)| epochs.get(machine).is_some_and(|now| now != earlier));
        if has_epoch_changed
            || self.summary.replaced_branches > 0
            || self.history_policy == HistoryPolicy::Keep
            || self.state.has_unpruned_rules(rules)
        {
            self.transport.cut_off_history(unpurged_tips)?;
            self.transport.prune()?;
        }
        self.state.last_prune = LastPrune {
            rules_digest: rules.digest.clone(),
            epochs,
        };
        Ok(())
    }

    /// Adds everything that was unreadable, refused, repaired or skipped to the summary.
    fn report_problems(&mut self, local: &LocalInventory, survey: &BranchSurvey) {
        let SyncSummary {
            problems, notes, ..
        } = &mut self.summary;
        problems.extend(local.unreadable_projects.values().cloned());
        for (machine, reason) in &survey.refused {
            problems.push(format!("refused the branch of machine {machine}: {reason}"));
        }
        for branch in survey.branches.values() {
            let name = branch.display_name();
            let distinct_problems: BTreeSet<_> = branch.problems.iter().collect();
            for problem in distinct_problems {
                if branch.needs_replacing {
                    notes.push(format!("mended the branch of {name}: {problem}"));
                } else {
                    problems.push(format!("in the branch of {name}: {problem}"));
                }
            }
        }
        for machine in &survey.newer_format {
            notes.push(format!(
                "skipped machine {machine}, which uses a newer format; upgrade deja to get its sessions"
            ));
        }
    }
}

/// Hashes everything on this machine that decides what a sync does.
fn local_digest(app: &App) -> Result<u128> {
    let settings = (app.exclusions.hashable_settings(), app.machine_name());
    let (tips, catalog_tip) = (app.archive.tips()?, app.archive.catalog_tip()?);
    Ok(hash_128((tips, catalog_tip, settings)))
}

/// Hashes both sides of a sync, for [`SyncState::up_to_date_digest`].
fn combined_digest(remote_tips: &BranchTips, local_digest: u128) -> String {
    hash_128((remote_tips, local_digest)).to_string()
}

fn hash_128(value: impl Hash) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest128()
}
