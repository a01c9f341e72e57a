//! One story for every client: a problem is solved once, and deja brings the fix back.

use std::fs;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::client::Tools;
use super::model::Reply::{self, Say};
use super::model::Request;
use super::sandbox::{Sandbox, eventually};

pub const PROBLEM: &str =
    "The ledger migration dies with QuorumLeaseExpired on the tarragon shard. Please fix it.";
const MIGRATION: &str = "grep -qs lease_grace ledger.conf || \
    { echo 'error: QuorumLeaseExpired on shard tarragon' >&2; exit 1; }\necho migrated\n";
pub const ANSWER: &str = "QuorumLeaseExpired came from a lease that was too short for the tarragon \
    shard. The fix is lease_grace=45s in ledger.conf; I call it the marzipan setting.";
/// A word of the answer that no prompt, file or command holds.
const FIX: &str = "marzipan";
const SAME_PROBLEM: &str =
    "Staging hit QuorumLeaseExpired while migrating the ledger's tarragon shard. Any idea why?";
const OTHER_PROBLEM: &str = "Write a haiku about autumn rain for our landing page.";
/// Without its brackets, which some clients escape.
const FRAME: &str = "/deja-recall";

pub struct Session {
    pub id: String,
    requests: Vec<Request>,
}

pub fn run(sandbox: &Sandbox) -> Result<()> {
    step("the client accepts the config", || install(sandbox))?;
    let solved = step("a session is archived with no manual command", || {
        solve(sandbox)
    })?;
    step("an unrelated prompt gets the digest and no fix", || {
        ask_other(sandbox, &solved.id)
    })?;
    if let Some(tools) = &sandbox.client.tools {
        recall(sandbox, tools, &solved)?;
    }
    let which = sandbox.client.store.map_or("the", |_| "a deleted");
    step(
        &format!("{which} session resumes with its earlier turns"),
        || resume(sandbox, &solved.id),
    )?;
    step("a handoff carries the goal and the fix", || {
        hand_off(sandbox, &solved.id)
    })?;
    step("uninstall leaves the user's config as it was", || {
        uninstall(sandbox)
    })
}

fn recall(sandbox: &Sandbox, tools: &Tools, solved: &Session) -> Result<()> {
    step("the skill is listed", || {
        let listed = solved.requests[0].holds("deja-history");
        ensure!(listed, "the request does not name the skill");
        Ok(())
    })?;
    step("the same problem in other words recalls the fix", || {
        ask_again(sandbox)
    })?;
    step("the model finds the fix through MCP", || {
        call_tool(sandbox, tools)
    })?;
    step("recalled text is not indexed again", || {
        search(sandbox, &solved.id)
    })?;
    match sandbox.client.has_tool_hook {
        true => step("a failed command gets its known fix", || {
            fail_again(sandbox, tools)
        }),
        false => Ok(()),
    }
}

fn fail_again(sandbox: &Sandbox, tools: &Tools) -> Result<()> {
    fs::remove_file(sandbox.project.join("ledger.conf"))?;
    let session = chat(
        sandbox,
        "Run the script.",
        vec![(tools.shell)("sh migrate.sh")],
        "It failed.",
    )?;
    let [before, after] = [0, 1].map(|n| session.requests[n].holds("echo lease_grace"));
    ensure!(
        !before && after,
        "the fix came before the command, or not at all"
    );
    Ok(())
}

pub fn step<T>(claim: &str, check: impl FnOnce() -> Result<T>) -> Result<T> {
    print!("  {claim} ... ");
    std::io::stdout().flush()?;
    let outcome = check();
    println!("{}", if outcome.is_ok() { "ok" } else { "FAILED" });
    outcome
}

pub fn install(sandbox: &Sandbox) -> Result<()> {
    let target = format!("{}-auto", sandbox.client.name);
    sandbox.run(&mut sandbox.deja(&["install", &target]))?;
    if let Some((args, approval)) = sandbox.client.self_check {
        let verdict = sandbox.run(&mut sandbox.agent(args))?;
        ensure!(verdict.contains(approval), "it says:\n{verdict}");
    }
    Ok(())
}

pub fn solve(sandbox: &Sandbox) -> Result<Session> {
    let Some(tools) = &sandbox.client.tools else {
        return chat(sandbox, PROBLEM, Vec::new(), ANSWER);
    };
    fs::write(sandbox.project.join("migrate.sh"), MIGRATION)?;
    let commands = [
        "sh migrate.sh",
        "echo lease_grace=45s > ledger.conf && sh migrate.sh",
    ];
    let session = chat(sandbox, PROBLEM, commands.map(tools.shell).into(), ANSWER)?;
    let fixed = sandbox.project.join("ledger.conf").exists();
    ensure!(fixed, "the client did not run the model's commands");
    Ok(session)
}

fn ask_other(sandbox: &Sandbox, solved: &str) -> Result<()> {
    let session = chat(sandbox, OTHER_PROBLEM, vec![], "Rain on red maples.")?;
    let request = &session.requests[0];
    let cited = &solved.trim_start_matches(|c| "session_-".contains(c))[..6];
    let digest = request.holds(FRAME) && request.holds(cited);
    ensure!(digest, "the request has no digest of the project");
    ensure!(!request.holds(FIX), "the request holds the fix");
    Ok(())
}

fn ask_again(sandbox: &Sandbox) -> Result<()> {
    let session = chat(sandbox, SAME_PROBLEM, vec![], "That has happened before.")?;
    ensure!(session.requests[0].holds(FIX), "the request lacks the fix");
    let log = sandbox.run(&mut sandbox.deja(&["log", "--recalls", "--json"]))?;
    ensure!(log.contains(FIX), "the recall was not logged:\n{log}");
    Ok(())
}

fn call_tool(sandbox: &Sandbox, tools: &Tools) -> Result<()> {
    let args = json!({"mode": "recall", "q": "QuorumLeaseExpired lease_grace"});
    let work = vec![(tools.deja)(args)];
    let session = chat(sandbox, "Consult your notes.", work, "Found it.")?;
    let [before, after] = [0, 1].map(|n| session.requests[n].holds(FIX));
    ensure!(!before, "the fix was there before the call");
    ensure!(after, "the tool's result lacks the fix");
    Ok(())
}

/// By now two more transcripts hold the fix: one from a hook and one from the tool.
fn search(sandbox: &Sandbox, solved: &str) -> Result<()> {
    let found = sandbox.run(&mut sandbox.deja(&["search", "--json", FIX]))?;
    let found: Value = serde_json::from_str(&found)?;
    let hits = found["hits"].as_array().context("no `hits`")?;
    let ids: Vec<_> = hits.iter().map(|hit| &hit["session"]["id"]).collect();
    ensure!(ids == [solved], "found {ids:?}, not just {solved}");
    Ok(())
}

fn resume(sandbox: &Sandbox, id: &str) -> Result<()> {
    sandbox.delete_sessions()?;
    let answer = "We had just finished.";
    let mut command = sandbox.deja(&["resume", id, "--exec", "--"]);
    command
        .args(sandbox.client.resume_args)
        .arg("Where were we?");
    // From elsewhere, since deja has to find the session's directory.
    let requests = sandbox.converse(command.current_dir(&sandbox.home), vec![Say(answer)])?;
    ensure!(
        requests[0].holds_from("user", PROBLEM),
        "the earlier prompt is missing"
    );
    ensure!(
        requests[0].holds_from("assistant", ANSWER),
        "the earlier answer is missing"
    );

    if sandbox.client.tools.is_none() {
        // Each of aider's launches is a session of its own.
        return Ok(());
    }
    let messages = archived(sandbox, id, answer)?;
    let copies = messages.iter().filter(|text| *text == PROBLEM).count();
    ensure!(
        copies == 1,
        "the archive has the first prompt {copies} times"
    );
    Ok(())
}

fn hand_off(sandbox: &Sandbox, id: &str) -> Result<()> {
    let client = sandbox.client;
    let mut command = sandbox.deja(&["handoff", id, "--to", client.name, "--exec", "--"]);
    // With recall off, only the handoff itself can bring the text.
    command.args(client.handoff_args).env("DEJA_RECALL", "off");
    let answer = "I will take it from here.";
    let requests = sandbox.converse(&mut command, vec![Say(answer)])?;
    for text in [PROBLEM, FIX] {
        ensure!(
            requests[0].holds_from("user", text),
            "the prompt lacks \"{text}\""
        );
    }
    Ok(())
}

fn uninstall(sandbox: &Sandbox) -> Result<()> {
    sandbox.run(&mut sandbox.deja(&["uninstall", sandbox.client.name]))?;
    for (path, text) in sandbox.users_files() {
        let now = fs::read_to_string(&path)?;
        ensure!(now == text, "{} is now:\n{now}", path.display());
    }
    let mut command = sandbox.agent(sandbox.client.ask_args);
    let requests = sandbox.converse(command.arg(SAME_PROBLEM), vec![Say("No idea.")])?;
    for trace in [FRAME, "mcp__deja", "deja_deja", "deja-deja", "deja-history"] {
        ensure!(!requests[0].holds(trace), "the request still holds {trace}");
    }
    Ok(())
}

/// A new session of one turn, in which the model does `work` and then gives `answer`.
/// Waits for the hooks to archive it.
fn chat(
    sandbox: &Sandbox,
    prompt: &str,
    mut work: Vec<Reply>,
    answer: &'static str,
) -> Result<Session> {
    work.push(Say(answer));
    let before = archived_ids(sandbox)?;
    let mut command = sandbox.agent(sandbox.client.ask_args);
    let requests = sandbox.converse(command.arg(prompt), work)?;
    let id = eventually(|| {
        let mut ids = archived_ids(sandbox)?.into_iter();
        ids.find(|id| !before.contains(id))
            .context("the archive has no new session")
    })?;
    archived(sandbox, &id, answer)?;
    Ok(Session { id, requests })
}

pub fn archived_ids(sandbox: &Sandbox) -> Result<Vec<String>> {
    // A copy made while a hook's snapshot writes can be incomplete.
    let listed = eventually(|| sandbox.ask_archive(&["last", "100", "--json"]))?;
    let listed: Value = serde_json::from_str(&listed)?;
    let sessions = listed["sessions"].as_array().into_iter().flatten();
    Ok(sessions
        .filter_map(|s| Some(s["id"].as_str()?.to_owned()))
        .collect())
}

/// The texts of a session's messages, once `last` is among them.
pub fn archived(sandbox: &Sandbox, id: &str, last: &str) -> Result<Vec<Value>> {
    eventually(|| {
        let shown =
            sandbox.ask_archive(&["show", id, "--json", "--harness", sandbox.client.name])?;
        let shown: Value = serde_json::from_str(&shown)?;
        let messages = shown["session"]["messages"]
            .as_array()
            .into_iter()
            .flatten();
        let texts: Vec<_> = messages.map(|message| message["text"].clone()).collect();
        ensure!(
            texts.iter().any(|text| text == last),
            "the archive lacks \"{last}\""
        );
        Ok(texts)
    })
}
