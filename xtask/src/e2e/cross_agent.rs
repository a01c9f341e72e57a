//! Tests `deja resume --in`, which continues one agent's session in another agent.

use anyhow::{Context, Result, ensure};

use super::agent_spec::AgentSpec;
use super::agents::{CLAUDE, CODEX, KIMI};
use super::package;
use super::reply::Reply::Say;
use super::sandbox::{Sandbox, retry_until_ok};
use super::scenario::{
    ANSWER, PROBLEM, archived_ids, install_wiring, solve_problem, step, wait_for_archived_message,
};

pub fn run(sandbox: &mut Sandbox) -> Result<()> {
    for agent in [&KIMI, &CODEX, &CLAUDE] {
        switch_to_latest(sandbox, agent)?;
        install_wiring(sandbox)?;
    }
    let claude = step("Claude Code solves the problem", || solve_problem(sandbox))?.id;
    step("its session resumes in Kimi Code", || {
        resume_in(sandbox, &KIMI, &claude, "Kimi here.")
    })?;
    std::fs::remove_file(sandbox.project.join("ledger.conf"))?;
    let kimi = step("Kimi Code solves it afresh", || solve_problem(sandbox))?.id;
    step("its session resumes in Claude Code", || {
        resume_in(sandbox, &CLAUDE, &kimi, "Claude here.")
    })?;
    step("and in Codex", || {
        resume_in(sandbox, &CODEX, &kimi, "Codex here.")
    })
}

/// Installs the latest release of an agent, and makes the sandbox use it.
fn switch_to_latest(sandbox: &mut Sandbox, agent: &'static AgentSpec) -> Result<()> {
    sandbox.switch_to_agent(agent, &package::install(agent, "latest")?)
}

/// Resumes session `id` in `agent`. Checks that the model receives the earlier turns, and that the
/// continuation is archived as a fork.
fn resume_in(
    sandbox: &mut Sandbox,
    agent: &'static AgentSpec,
    id: &str,
    answer: &'static str,
) -> Result<()> {
    switch_to_latest(sandbox, agent)?;
    let before = archived_ids(sandbox)?;
    let mut command = sandbox.deja(&["resume", id, "--in", agent.name, "--exec", "--"]);
    // Recall is off, so the earlier text can only come from the resumed session.
    command.env("DEJA_RECALL", "off");
    command.args(agent.resume_args).arg("Where were we?");
    let request = sandbox
        .run_with_model(&mut command, vec![Say(answer)])?
        .remove(0);
    ensure!(
        request.contains_from_role("user", PROBLEM),
        "the prompt is missing"
    );
    ensure!(
        request.contains_from_role("assistant", ANSWER),
        "the answer is missing"
    );
    for text in ["> ledger.conf", "error: QuorumLeaseExpired on shard"] {
        ensure!(
            request.contains_text(text),
            "the tool traffic lacks \"{text}\""
        );
    }

    let fork = retry_until_ok(|| {
        let mut ids = archived_ids(sandbox)?.into_iter();
        ids.find(|id| !before.contains(id))
            .context("the archive has no fork")
    })?;
    let messages = wait_for_archived_message(sandbox, &fork, answer)?;
    let copies = messages.iter().filter(|text| *text == PROBLEM).count();
    ensure!(copies == 1, "the fork has the first prompt {copies} times");
    Ok(())
}
