//! A Kimi Code session goes to a machine with another home and checkout, and comes back.

use std::fs;

use anyhow::{Result, ensure};

use super::clients::KIMI;
use super::model::Reply::Say;
use super::package;
use super::sandbox::Sandbox;
use super::scenario::{ANSWER, PROBLEM, archived, archived_ids, install, solve, step};

const ELSEWHERE: &str = "The desktop raised the grace to ninety seconds.";

pub fn run(laptop: &mut Sandbox) -> Result<()> {
    let mut desktop = laptop.another("code/store")?;
    let (kimi, remote) = (
        package::install(&KIMI, "latest")?,
        laptop.home.join("remote.git"),
    );
    for machine in [&mut *laptop, &mut desktop] {
        machine.switch_to(&KIMI, &kimi)?;
        let origin = [
            "remote",
            "add",
            "origin",
            "https://example.test/acme/shop.git",
        ];
        machine.run(machine.command("git").args(origin))?;
        install(machine)?;
    }
    let id = step("the laptop records a session", || solve(laptop))?.id;
    step("the desktop joins the encrypted remote", || {
        let (url, key) = (remote.to_string_lossy(), desktop.home.join("key"));
        laptop.run(laptop.command("git").args(["init", "--bare", &url]))?;
        laptop.run(&mut laptop.deja(&["sync", "init", &url]))?;
        fs::write(&key, laptop.run(&mut laptop.deja(&["sync", "key"]))?)?;
        desktop.run(desktop.deja(&["sync", "init", &url, "--key-file"]).arg(key))
    })?;
    step("it resumes there, in its own checkout", || {
        resume(&desktop, &id, &[ANSWER], ELSEWHERE)
    })?;
    step("and back on the laptop, with the desktop's turn", || {
        for machine in [&desktop, &*laptop] {
            machine.run(&mut machine.deja(&["sync"]))?;
        }
        resume(laptop, &id, &[ANSWER, ELSEWHERE], "Back on the laptop.")
    })
}

fn resume(machine: &Sandbox, id: &str, earlier: &[&str], answer: &'static str) -> Result<()> {
    let mut command = machine.deja(&["resume", id, "--exec", "--"]);
    // With recall off, only the session itself can bring the text.
    command
        .env("DEJA_RECALL", "off")
        .args(KIMI.resume_args)
        .arg("Where were we?");
    let request = machine.converse(&mut command, vec![Say(answer)])?.remove(0);
    ensure!(
        request.holds(&machine.project.to_string_lossy()),
        "it ran in another directory"
    );
    for text in earlier {
        ensure!(
            request.holds_from("assistant", text),
            "the request lacks \"{text}\""
        );
    }
    let messages = archived(machine, id, answer)?;
    for text in earlier.iter().chain([&PROBLEM]) {
        let copies = messages.iter().filter(|message| message == text).count();
        ensure!(copies == 1, "the archive has \"{text}\" {copies} times");
    }
    ensure!(archived_ids(machine)? == [id], "it became several sessions");
    Ok(())
}
