//! Tests `deja resume --in`, which continues one agent's session in another agent.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::agent_spec::AgentSpec;
use super::agents::{CLAUDE, CODEX, GEMINI, KIMI, OPENCODE};
use super::package;
use super::reply::Reply::Say;
use super::sandbox::{Sandbox, retry_until_ok};
use super::scenario::{
    ANSWER, PROBLEM, archived_ids, install_wiring, solve_problem, step, wait_for_archived_message,
};
use super::streams::OUTPUT_TOKENS;

const LAST_ANSWER: &str = "Now we rest.";

pub fn run(sandbox: &mut Sandbox) -> Result<()> {
    for agent in [&KIMI, &CODEX, &GEMINI, &OPENCODE, &CLAUDE] {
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
    })?;
    let gemini = step("and in Gemini CLI", || {
        resume_in(sandbox, &GEMINI, &kimi, "Gemini here.")
    })?;
    let opencode = step("that fork resumes in opencode", || {
        resume_in(sandbox, &OPENCODE, &gemini, "opencode here.")
    })?;
    step("and that one in Gemini CLI again", || {
        resume_in(sandbox, &GEMINI, &opencode, "Gemini here again.").map(drop)
    })
}

/// Installs the latest release of an agent, and makes the sandbox use it.
fn switch_to_latest(sandbox: &mut Sandbox, agent: &'static AgentSpec) -> Result<()> {
    sandbox.switch_to_agent(agent, &package::install(agent, "latest")?)
}

/// Resumes session `id` in `agent`. Checks that the model receives the earlier turns, and that the
/// continuation is archived as a fork with no doubled turn or token. Returns the fork's id.
fn resume_in(
    sandbox: &mut Sandbox,
    agent: &'static AgentSpec,
    id: &str,
    answer: &'static str,
) -> Result<String> {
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
    wait_for_archived_message(sandbox, &fork, answer)?;

    // An agent may rewrite its log when it resumes, so the fork is continued once more.
    let mut command = sandbox.deja(&["resume", &fork, "--exec", "--"]);
    command.env("DEJA_RECALL", "off");
    command.args(agent.resume_args).arg("And now?");
    let requests = sandbox.run_with_model(&mut command, vec![Say(LAST_ANSWER)])?;
    let copies = requests[0].count(ANSWER);
    ensure!(copies == 1, "the model got the answer {copies} times");
    wait_for_archived_message(sandbox, &fork, LAST_ANSWER)?;
    let (parent, continued) = (show(sandbox, id)?, show(sandbox, &fork)?);
    let mut expected = message_texts(&parent);
    expected.extend(["Where were we?", answer, "And now?", LAST_ANSWER]);
    let found = message_texts(&continued);
    ensure!(found == expected, "the fork has {found:#?}");
    ensure!(
        continued["parent"] == id,
        "the fork's parent is {}",
        continued["parent"]
    );
    let usage = continued["tokens"].as_object().into_iter().flatten();
    let tokens: u64 = usage
        .filter_map(|(_, usage)| usage["output"].as_u64())
        .sum();
    ensure!(
        tokens == 2 * OUTPUT_TOKENS,
        "the fork's tokens are {}",
        continued["tokens"]
    );
    Ok(fork)
}

/// Takes a snapshot, and returns a session with its messages.
fn show(sandbox: &Sandbox, id: &str) -> Result<Value> {
    let shown = sandbox.run(&mut sandbox.deja(&["show", id, "--json"]))?;
    Ok(serde_json::from_str::<Value>(&shown)?["session"].take())
}

fn message_texts(session: &Value) -> Vec<&str> {
    let messages = session["messages"].as_array().into_iter().flatten();
    messages
        .filter_map(|message| message["text"].as_str())
        .collect()
}
