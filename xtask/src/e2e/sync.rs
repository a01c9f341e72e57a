//! Tests that a Kimi Code session syncs to a machine with another home and checkout, resumes there,
//! and comes back.

use std::fs;

use anyhow::{Result, ensure};

use super::agents::KIMI;
use super::package;
use super::reply::Reply::Say;
use super::sandbox::Sandbox;
use super::scenario::{
    ANSWER, PROBLEM, archived_ids, install_wiring, solve_problem, step, wait_for_archived_message,
};

const DESKTOP_ANSWER: &str = "The desktop raised the grace to ninety seconds.";

pub fn run(laptop: &mut Sandbox) -> Result<()> {
    let mut desktop = laptop.second_machine("code/store")?;
    let kimi = package::install(&KIMI, "latest")?;
    let remote = laptop.home.join("remote.git");
    for machine in [&mut *laptop, &mut desktop] {
        machine.switch_to_agent(&KIMI, &kimi)?;
        let origin = [
            "remote",
            "add",
            "origin",
            "https://example.test/acme/shop.git",
        ];
        machine.run(machine.command("git").args(origin))?;
        install_wiring(machine)?;
    }
    let id = step("the laptop records a session", || solve_problem(laptop))?.id;
    step("the desktop joins the encrypted remote", || {
        let (url, key) = (remote.to_string_lossy(), desktop.home.join("key"));
        laptop.run(laptop.command("git").args(["init", "--bare", &url]))?;
        laptop.run(&mut laptop.deja(&["sync", "init", &url]))?;
        fs::write(&key, laptop.run(&mut laptop.deja(&["sync", "key"]))?)?;
        desktop.run(desktop.deja(&["sync", "init", &url, "--key-file"]).arg(key))
    })?;
    step("it resumes there, in its own checkout", || {
        check_resume(&desktop, &id, &[ANSWER], DESKTOP_ANSWER)
    })?;
    step("and back on the laptop, with the desktop's turn", || {
        for machine in [&desktop, &*laptop] {
            machine.run(&mut machine.deja(&["sync"]))?;
        }
        check_resume(
            laptop,
            &id,
            &[ANSWER, DESKTOP_ANSWER],
            "Back on the laptop.",
        )
    })
}

/// Resumes the session for one more turn. Checks that the model receives the earlier answers, and
/// that the archive has each of them once.
fn check_resume(
    machine: &Sandbox,
    id: &str,
    earlier_answers: &[&str],
    answer: &'static str,
) -> Result<()> {
    let mut command = machine.deja(&["resume", id, "--exec", "--"]);
    // Recall is off, so the earlier text can only come from the resumed session.
    command
        .env("DEJA_RECALL", "off")
        .args(KIMI.resume_args)
        .arg("Where were we?");
    let request = machine
        .run_with_model(&mut command, vec![Say(answer)])?
        .remove(0);
    ensure!(
        request.contains_text(&machine.project.to_string_lossy()),
        "it ran in another directory"
    );
    for text in earlier_answers {
        ensure!(
            request.contains_from_role("assistant", text),
            "the request lacks \"{text}\""
        );
    }
    let messages = wait_for_archived_message(machine, id, answer)?;
    for text in earlier_answers.iter().chain([&PROBLEM]) {
        let copies = messages.iter().filter(|message| message == text).count();
        ensure!(copies == 1, "the archive has \"{text}\" {copies} times");
    }
    ensure!(archived_ids(machine)? == [id], "it became several sessions");
    Ok(())
}
