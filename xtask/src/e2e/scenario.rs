//! The scenario that every agent runs: a problem is solved once, and deja later brings the fix
//! back.

use std::fs;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::agent_spec::{Check, ToolCalls};
use super::model::ModelRequest;
use super::reply::Reply::{self, Say};
use super::sandbox::{Sandbox, retry_until_ok};

pub const PROBLEM: &str =
    "The ledger migration dies with QuorumLeaseExpired on the tarragon shard. Please fix it.";
/// This script fails until `ledger.conf` has the setting that fixes the problem.
const MIGRATION_SCRIPT: &str = "grep -qs lease_grace ledger.conf || \
    { echo 'error: QuorumLeaseExpired on shard tarragon' >&2; exit 1; }\necho migrated\n";
pub const ANSWER: &str = "QuorumLeaseExpired came from a lease that was too short for the tarragon \
    shard. The fix is lease_grace=45s in ledger.conf; I call it the marzipan setting.";
/// Only [`ANSWER`] has this word, so finding it in a request proves that deja supplied the fix.
const FIX_MARKER: &str = "marzipan";
const SAME_PROBLEM: &str =
    "Staging hit QuorumLeaseExpired while migrating the ledger's tarragon shard. Any idea why?";
const OTHER_PROBLEM: &str = "Write a haiku about autumn rain for our landing page.";
/// The closing tag of recalled text, without the angle brackets that some agents escape.
const RECALL_TAG: &str = "/deja-recall";

/// A session that an agent ran and deja archived.
pub struct RecordedSession {
    pub id: String,
    /// What the agent sent to the model during the session.
    requests: Vec<ModelRequest>,
}

pub fn run(sandbox: &Sandbox) -> Result<()> {
    step("the client accepts the config", || install_wiring(sandbox))?;
    let solved = step("a session is archived with no manual command", || {
        solve_problem(sandbox)
    })?;
    let agent = sandbox.agent;
    if agent.runs(Check::Overview) {
        step("an unrelated prompt gets the digest and no fix", || {
            check_unrelated_prompt(sandbox, &solved.id)
        })?;
    }
    if let Some(tools) = &agent.tools {
        check_recall(sandbox, tools, &solved)?;
    }
    if agent.runs(Check::Resume) {
        let which = agent.store.map_or("the", |_| "a deleted");
        step(
            &format!("{which} session resumes with its earlier turns"),
            || check_resume(sandbox, &solved.id),
        )?;
    }
    if agent.runs(Check::Handoff) {
        step("a handoff carries the goal and the fix", || {
            check_handoff(sandbox, &solved.id)
        })?;
    }
    step("doctor finds nothing wrong", || check_doctor(sandbox))?;
    step("uninstall leaves the user's config as it was", || {
        check_uninstall(sandbox)
    })
}

/// Checks each way in which the fix from the session `solved` can reach the model.
fn check_recall(sandbox: &Sandbox, tools: &ToolCalls, solved: &RecordedSession) -> Result<()> {
    step("the skill is listed", || {
        let listed = solved.requests[0].contains_text("deja-history");
        ensure!(listed, "the request does not name the skill");
        Ok(())
    })?;
    if sandbox.agent.runs(Check::PromptRecall) {
        step("the same problem in other words recalls the fix", || {
            check_similar_prompt(sandbox)
        })?;
    }
    step("the model finds the fix through MCP", || {
        check_mcp_tool(sandbox, tools)
    })?;
    step("recalled text is not indexed again", || {
        check_recall_is_not_indexed(sandbox, &solved.id)
    })?;
    if sandbox.agent.has_tool_hook {
        step("a failed command gets its known fix", || {
            check_failed_command_gets_fix(sandbox, tools).map(drop)
        })?;
    }
    if let Some(other) = sandbox.agent.also_loads_hooks_of {
        step(
            &format!("the hooks of {other} recall nothing twice"),
            || check_nothing_is_recalled_twice(sandbox, tools, other),
        )?;
    }
    Ok(())
}

/// Returns the request that follows the failed command.
fn check_failed_command_gets_fix(sandbox: &Sandbox, tools: &ToolCalls) -> Result<ModelRequest> {
    fs::write(sandbox.project.join("ledger.conf"), "")?;
    let mut session = run_one_turn(
        sandbox,
        "Run the script.",
        vec![(tools.shell)("sh migrate.sh")],
        "It failed.",
    )?;
    let [before, after] = [0, 1].map(|n| session.requests[n].contains_text("echo lease_grace"));
    ensure!(
        !before && after,
        "the fix came before the command, or not at all"
    );
    Ok(session.requests.remove(1))
}

fn check_nothing_is_recalled_twice(
    sandbox: &Sandbox,
    tools: &ToolCalls,
    other: &str,
) -> Result<()> {
    let count_recalls =
        || check_failed_command_gets_fix(sandbox, tools).map(|request| request.count(RECALL_TAG));
    let alone = count_recalls()?;
    sandbox.run(&mut sandbox.deja(&["install", &format!("{other}-auto")]))?;
    let together = count_recalls()?;
    ensure!(together == alone, "{alone} recalls became {together}");
    sandbox.run(&mut sandbox.deja(&["uninstall", other]))?;
    // `deja doctor` would take the empty folder for an agent that lacks its hooks.
    Ok(fs::remove_dir_all(sandbox.home.join(format!(".{other}")))?)
}

fn check_doctor(sandbox: &Sandbox) -> Result<()> {
    let report = sandbox.run(&mut sandbox.deja(&["doctor"]))?;
    ensure!(report.contains("Nothing is wrong"), "it says:\n{report}");
    Ok(())
}

/// Runs one check, and prints `claim` with its outcome.
pub fn step<T>(claim: &str, check: impl FnOnce() -> Result<T>) -> Result<T> {
    print!("  {claim} ... ");
    std::io::stdout().flush()?;
    let outcome = check();
    println!("{}", if outcome.is_ok() { "ok" } else { "FAILED" });
    outcome
}

/// Runs `deja install` for the current agent, and has the agent check its config if it can.
pub fn install_wiring(sandbox: &Sandbox) -> Result<()> {
    let target = format!("{}-auto", sandbox.agent.name);
    sandbox.run(&mut sandbox.deja(&["install", &target]))?;
    if let Some((args, approval)) = sandbox.agent.self_check {
        let verdict = sandbox.run(&mut sandbox.agent_command(args))?;
        ensure!(verdict.contains(approval), "it says:\n{verdict}");
    }
    Ok(())
}

/// Runs the session in which the model is given [`PROBLEM`], fixes it, and replies with [`ANSWER`].
pub fn solve_problem(sandbox: &Sandbox) -> Result<RecordedSession> {
    let Some(tools) = &sandbox.agent.tools else {
        return run_one_turn(sandbox, PROBLEM, Vec::new(), ANSWER);
    };
    fs::write(sandbox.project.join("migrate.sh"), MIGRATION_SCRIPT)?;
    let commands = [
        "sh migrate.sh",
        "echo lease_grace=45s > ledger.conf && sh migrate.sh",
    ];
    let session = run_one_turn(sandbox, PROBLEM, commands.map(tools.shell).into(), ANSWER)?;
    let fixed = sandbox.project.join("ledger.conf").exists();
    ensure!(fixed, "the client did not run the model's commands");
    Ok(session)
}

fn check_unrelated_prompt(sandbox: &Sandbox, solved: &str) -> Result<()> {
    let tools = sandbox.agent.tools.iter();
    let tools = tools.filter(|_| sandbox.agent.overview_follows_tool_call);
    let tool_calls = Vec::from_iter(tools.map(|tools| (tools.shell)("true")));
    let last = tool_calls.len();
    let session = run_one_turn(sandbox, OTHER_PROBLEM, tool_calls, "Rain on red maples.")?;
    let request = &session.requests[last];
    let cited = &solved.trim_start_matches(|c| "session_-".contains(c))[..6];
    let digest = request.contains_text(RECALL_TAG) && request.contains_text(cited);
    ensure!(digest, "the request has no digest of the project");
    ensure!(
        !request.contains_text(FIX_MARKER),
        "the request holds the fix"
    );
    Ok(())
}

fn check_similar_prompt(sandbox: &Sandbox) -> Result<()> {
    let session = run_one_turn(sandbox, SAME_PROBLEM, vec![], "That has happened before.")?;
    ensure!(
        session.requests[0].contains_text(FIX_MARKER),
        "the request lacks the fix"
    );
    let log = sandbox.run(&mut sandbox.deja(&["log", "--recalls", "--json"]))?;
    ensure!(
        log.contains(FIX_MARKER),
        "the recall was not logged:\n{log}"
    );
    Ok(())
}

fn check_mcp_tool(sandbox: &Sandbox, tools: &ToolCalls) -> Result<()> {
    let args = json!({"mode": "recall", "q": "QuorumLeaseExpired lease_grace"});
    let tool_calls = vec![(tools.deja)(args)];
    let session = run_one_turn(sandbox, "Consult your notes.", tool_calls, "Found it.")?;
    let [before, after] = [0, 1].map(|n| session.requests[n].contains_text(FIX_MARKER));
    ensure!(!before, "the fix was there before the call");
    ensure!(after, "the tool's result lacks the fix");
    Ok(())
}

/// Checks that only the original session matches the fix. By now two more transcripts hold it as
/// recalled text: one from a hook and one from the MCP tool.
fn check_recall_is_not_indexed(sandbox: &Sandbox, solved: &str) -> Result<()> {
    let found = sandbox.run(&mut sandbox.deja(&["search", "--json", FIX_MARKER]))?;
    let found: Value = serde_json::from_str(&found)?;
    let hits = found["hits"].as_array().context("no `hits`")?;
    let ids: Vec<_> = hits.iter().map(|hit| &hit["session"]["id"]).collect();
    ensure!(ids == [solved], "found {ids:?}, not just {solved}");
    Ok(())
}

fn check_resume(sandbox: &Sandbox, id: &str) -> Result<()> {
    sandbox.delete_sessions()?;
    let answer = "We had just finished.";
    let mut command = sandbox.deja(&["resume", id, "--exec", "--"]);
    command
        .args(sandbox.agent.resume_args)
        .arg("Where were we?");
    // The command starts outside the project, because deja has to find the session's directory
    // itself.
    let requests = sandbox.run_with_model(command.current_dir(&sandbox.home), vec![Say(answer)])?;
    ensure!(
        requests[0].contains_from_role("user", PROBLEM),
        "the earlier prompt is missing"
    );
    ensure!(
        requests[0].contains_from_role("assistant", ANSWER),
        "the earlier answer is missing"
    );

    if sandbox.agent.tools.is_none() {
        // Each of aider's launches is a session of its own.
        return Ok(());
    }
    let messages = wait_for_archived_message(sandbox, id, answer)?;
    let copies = messages.iter().filter(|text| *text == PROBLEM).count();
    ensure!(
        copies == 1,
        "the archive has the first prompt {copies} times"
    );
    Ok(())
}

fn check_handoff(sandbox: &Sandbox, id: &str) -> Result<()> {
    let agent = sandbox.agent;
    let mut command = sandbox.deja(&["handoff", id, "--to", agent.name, "--exec", "--"]);
    // Recall is off, so the text can only come from the handoff.
    command.args(agent.handoff_args).env("DEJA_RECALL", "off");
    let answer = "I will take it from here.";
    let requests = sandbox.run_with_model(&mut command, vec![Say(answer)])?;
    for text in [PROBLEM, FIX_MARKER] {
        ensure!(
            requests[0].contains_from_role("user", text),
            "the prompt lacks \"{text}\""
        );
    }
    Ok(())
}

fn check_uninstall(sandbox: &Sandbox) -> Result<()> {
    sandbox.run(&mut sandbox.deja(&["uninstall", sandbox.agent.name]))?;
    for (path, text) in sandbox.user_config_files() {
        let now = fs::read_to_string(&path)?;
        let is_restored = match sandbox.agent.runs(Check::UnchangedConfig) {
            true => now == text,
            false => !now.contains("deja\""),
        };
        ensure!(is_restored, "{} is now:\n{now}", path.display());
    }
    let mut command = sandbox.agent_command(sandbox.agent.prompt_args);
    let requests = sandbox.run_with_model(command.arg(SAME_PROBLEM), vec![Say("No idea.")])?;
    for trace in [
        RECALL_TAG,
        "mcp__deja",
        "deja_deja",
        "deja__deja",
        "deja___deja",
        "deja-deja",
        "deja-history",
    ] {
        ensure!(
            !requests[0].contains_text(trace),
            "the request still holds {trace}"
        );
    }
    Ok(())
}

/// Runs a new session of one turn, in which the model makes `tool_calls` and then gives `answer`.
/// Waits until the hooks have archived it.
fn run_one_turn(
    sandbox: &Sandbox,
    prompt: &str,
    mut tool_calls: Vec<Reply>,
    answer: &'static str,
) -> Result<RecordedSession> {
    tool_calls.push(Say(answer));
    let before = archived_ids(sandbox)?;
    let mut command = sandbox.agent_command(sandbox.agent.prompt_args);
    let requests = sandbox.run_with_model(command.arg(prompt), tool_calls)?;
    let id = retry_until_ok(|| {
        let mut ids = archived_ids(sandbox)?.into_iter();
        ids.find(|id| !before.contains(id))
            .context("the archive has no new session")
    })?;
    wait_for_archived_message(sandbox, &id, answer)?;
    Ok(RecordedSession { id, requests })
}

/// Returns the ids of the archived sessions, without taking a snapshot.
pub fn archived_ids(sandbox: &Sandbox) -> Result<Vec<String>> {
    // A copy made while a hook's snapshot writes can be incomplete.
    let listed = retry_until_ok(|| sandbox.query_archive_copy(&["last", "100", "--json"]))?;
    let listed: Value = serde_json::from_str(&listed)?;
    let sessions = listed["sessions"].as_array().into_iter().flatten();
    Ok(sessions
        .filter_map(|s| Some(s["id"].as_str()?.to_owned()))
        .collect())
}

/// Waits until the archived session has a message with this text, and returns the texts of all its
/// messages.
pub fn wait_for_archived_message(
    sandbox: &Sandbox,
    id: &str,
    expected_text: &str,
) -> Result<Vec<Value>> {
    retry_until_ok(|| {
        let shown =
            sandbox.query_archive_copy(&["show", id, "--json", "--harness", sandbox.agent.name])?;
        let shown: Value = serde_json::from_str(&shown)?;
        let messages = shown["session"]["messages"]
            .as_array()
            .into_iter()
            .flatten();
        let texts: Vec<_> = messages.map(|message| message["text"].clone()).collect();
        ensure!(
            texts.iter().any(|text| text == expected_text),
            "the archive lacks \"{expected_text}\""
        );
        Ok(texts)
    })
}
