//! Carries on when the remote refuses force-pushes, so that a branch cannot be replaced.
//!
//! The purged content is then committed on top of the branch. Machines read only a branch's tip, so
//! none receives what was removed, but the earlier commits keep it. The manifest records that, and
//! a later sync tries again to replace the branch.

use super::branch::{Branches, MachineBranch};
use super::transport::{BranchTips, MachineId, REF_PREFIX};

/// What a sync does with the history of a branch that needs replacing.
#[derive(Clone, Copy, PartialEq)]
pub enum HistoryPolicy {
    /// Drop it, and also that of the branches whose replacement was refused before. The attempt
    /// uploads those branches again, so only a sync that the user has started does this.
    DropAndRetry,
    /// Drop it.
    Drop,
    /// Keep it, because the remote has just refused a force-push.
    Keep,
}

/// Returns the tips of the branches whose earlier commits hold something forgotten or scrubbed.
pub fn tips_above_removed_data(branches: &Branches, remote_tips: &BranchTips) -> BranchTips {
    let has_removed_data = |machine: &MachineId| {
        branches
            .get(machine)
            .is_some_and(MachineBranch::has_removed_data_in_history)
    };
    let mut tips = remote_tips.clone();
    tips.retain(|machine, _| has_removed_data(machine));
    tips
}

/// Tells the user what remains in these machines' branches, and how to remove it.
pub fn describe_remaining_data(machines: &[MachineId], is_plain: bool) -> String {
    let branch_names: Vec<_> = machines
        .iter()
        .map(|machine| format!("{}{machine}", REF_PREFIX.trim_start_matches("refs/heads/")))
        .collect();
    let readers = if is_plain {
        "anyone who can read the repository"
    } else {
        "anyone who has the repository and its key"
    };
    format!(
        "the remote refused a force-push, so what was forgotten or scrubbed remains in the earlier commits of {}. \
         No machine receives it, but {readers} can read it there. \
         To remove it, allow force-pushes (unprotect the branch, or unset receive.denyNonFastForwards) and run `deja sync`",
        branch_names.join(", ")
    )
}
