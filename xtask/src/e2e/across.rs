//! `deja resume --in`: one session, continued in one real client after another.

use anyhow::{Context, Result, ensure};

use super::client::Client;
use super::clients::{CLAUDE, CODEX, KIMI};
use super::model::Reply::Say;
use super::package;
use super::sandbox::{Sandbox, eventually};
use super::scenario::{ANSWER, PROBLEM, archived, archived_ids, install, solve, step};

pub fn run(sandbox: &mut Sandbox) -> Result<()> {
    for client in [&KIMI, &CODEX, &CLAUDE] {
        switch(sandbox, client)?;
        install(sandbox)?;
    }
    let claude = step("Claude Code solves the problem", || solve(sandbox))?.id;
    step("its session resumes in Kimi Code", || {
        resume_in(sandbox, &KIMI, &claude, "Kimi here.")
    })?;
    std::fs::remove_file(sandbox.project.join("ledger.conf"))?;
    let kimi = step("Kimi Code solves it afresh", || solve(sandbox))?.id;
    step("its session resumes in Claude Code", || {
        resume_in(sandbox, &CLAUDE, &kimi, "Claude here.")
    })?;
    step("and in Codex", || {
        resume_in(sandbox, &CODEX, &kimi, "Codex here.")
    })
}

fn switch(sandbox: &mut Sandbox, client: &'static Client) -> Result<()> {
    sandbox.switch_to(client, &package::install(client, "latest")?)
}

fn resume_in(
    sandbox: &mut Sandbox,
    client: &'static Client,
    id: &str,
    answer: &'static str,
) -> Result<()> {
    switch(sandbox, client)?;
    let before = archived_ids(sandbox)?;
    let mut command = sandbox.deja(&["resume", id, "--in", client.name, "--exec", "--"]);
    // With recall off, only the session itself can bring the text.
    command.env("DEJA_RECALL", "off");
    command.args(client.resume_args).arg("Where were we?");
    let request = sandbox.converse(&mut command, vec![Say(answer)])?.remove(0);
    ensure!(request.holds_from("user", PROBLEM), "the prompt is missing");
    ensure!(
        request.holds_from("assistant", ANSWER),
        "the answer is missing"
    );
    for text in ["> ledger.conf", "error: QuorumLeaseExpired on shard"] {
        ensure!(request.holds(text), "the tool traffic lacks \"{text}\"");
    }

    let fork = eventually(|| {
        let mut ids = archived_ids(sandbox)?.into_iter();
        ids.find(|id| !before.contains(id))
            .context("the archive has no fork")
    })?;
    let messages = archived(sandbox, &fork, answer)?;
    let copies = messages.iter().filter(|text| *text == PROBLEM).count();
    ensure!(copies == 1, "the fork has the first prompt {copies} times");
    Ok(())
}
