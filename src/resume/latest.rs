//! Chooses the session to resume when the user names none.

use anyhow::{Result, bail};

use super::forks::count_own_turns;
use super::restore::is_nested_session;
use crate::agents;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::SessionKind;
use crate::project::GitCheckout;

/// How the chosen session relates to the branch that the user is on.
pub enum BranchMatch {
    /// It is the latest session on this branch.
    OnBranch(String),
    /// This branch has no session, so it is the project's latest.
    NoneOnBranch(String),
    /// The checkout is on no branch, so it is the project's latest.
    DetachedHead,
    /// The directory is in no checkout, so it is the directory's latest.
    NoRepository,
}

/// The session that `deja resume` continues by default.
pub struct LatestSession<'h> {
    pub row: &'h SessionRow,
    pub branch_match: BranchMatch,
    /// A later session whose agent recorded no branch, and which may have been on this one.
    pub later_without_branch: Option<&'h SessionRow>,
}

/// Finds the latest session of the current project and branch. `agent` narrows the choice to one
/// agent's sessions. It never chooses a session of another project.
pub fn find_latest_session<'h>(
    history: &'h History,
    agent: Option<String>,
) -> Result<LatestSession<'h>> {
    let env = &history.app.env;
    let project = history.project_at(&env.cwd);
    let everywhere = history.list(&SessionFilter {
        agent,
        ..SessionFilter::default()
    })?;
    let here = || {
        let rows = everywhere.iter().copied();
        rows.filter(|row| Some(history.project_of(row)) == project)
    };
    let Some(latest) = first_worked_in(history, here())? else {
        let Some(elsewhere) = first_worked_in(history, everywhere.iter().copied())? else {
            bail!("there is no session to resume; `deja sources` shows where deja looks for them");
        };
        bail!(
            "no session to resume in {}; the latest elsewhere is in {}: `deja resume {}`. `deja log --all` lists the others",
            env.display_path(&env.cwd),
            history.project_name(elsewhere),
            history.short_id(elsewhere)
        );
    };
    let project_latest = |branch_match| LatestSession {
        row: latest,
        branch_match,
        later_without_branch: None,
    };
    let Some(checkout) = GitCheckout::containing(&env.cwd, &env.home) else {
        return Ok(project_latest(BranchMatch::NoRepository));
    };
    let Some(branch) = checkout.branch() else {
        return Ok(project_latest(BranchMatch::DetachedHead));
    };
    let on_branch = here().filter(|row| row.branches.contains(&branch));
    let Some(row) = first_worked_in(history, on_branch)? else {
        return Ok(project_latest(BranchMatch::NoneOnBranch(branch)));
    };
    let later = here().take_while(|other| other.key != row.key);
    let without_branch = later.filter(|other| other.branches.is_empty());
    Ok(LatestSession {
        row,
        branch_match: BranchMatch::OnBranch(branch),
        later_without_branch: first_worked_in(history, without_branch)?,
    })
}

/// Returns the first of `rows` that is the user's own conversation with an agent. That rules out
/// notes, subagents, side questions, and forks that nobody has continued.
fn first_worked_in<'h>(
    history: &History,
    rows: impl Iterator<Item = &'h SessionRow>,
) -> Result<Option<&'h SessionRow>> {
    for row in rows {
        if row.note_state.is_some()
            || is_nested_session(row)
            || agents::find(&row.key.agent).is_err()
        {
            continue;
        }
        let is_copy = row.kind == SessionKind::Fork && row.parent_agent.is_some();
        if !is_copy || count_own_turns(&history.open_session(row)?.turns()?) > 0 {
            return Ok(Some(row));
        }
    }
    Ok(None)
}
