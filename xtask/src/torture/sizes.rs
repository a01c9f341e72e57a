//! Very large input under a cap on memory, and a first snapshot that is killed halfway.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use super::Run;
use super::machine::{Machine, turn, words};
use super::world::World;

const CAP: &str = "ulimit -d 1000000";

pub fn run(world: &World, run: &mut Run) -> Result<String> {
    let (laptop, text) = (&world.laptop, words(&mut run.rng, 1 << 20));
    let mut write = |session: &str, turns: usize| {
        (0..turns).try_for_each(|n| {
            let start = run.rng.usize(..text.len() - 100_000);
            laptop.append(session, &turn(session, n, &text[start..][..100_000]))
        })
    };
    (0..40).try_for_each(|n| write(&format!("{n}-a"), 100))?;
    let mut first = laptop.deja("snapshot").stdout(Stdio::null()).spawn()?;
    while laptop.repositories().is_empty() && first.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    first.kill().and_then(|()| first.wait())?;
    let left = laptop.json("snapshot --json")?["new_sessions"]
        .as_u64()
        .context("no count")?;
    ensure!(
        (1..40).contains(&left),
        "{left} of 40 sessions were left after the kill"
    );

    world.clear()?;
    write("long-a", 20_000)?;
    let long = capped(laptop, "long-a", 20_000)?;
    world.clear()?;
    for session in ["wide-a", "wide-b"] {
        laptop.append(session, &turn(session, 0, &words(&mut run.rng, 50_000_000)))?;
    }
    let wide = capped(laptop, "wide-a", 1)?;
    Ok(format!(
        "a killed first snapshot kept {} of 40 sessions; under a cap of 1 GB, a 2 GB transcript took {long} MB and two 50 MB lines {wide} MB",
        40 - left
    ))
}

/// Returns the snapshot's peak memory.
fn capped(machine: &Machine, session: &str, turns: usize) -> Result<u64> {
    let ended = machine
        .deja_after(CAP, "snapshot")
        .stdout(Stdio::null())
        .spawn()?
        .wait4()?;
    ensure!(
        ended.status.success(),
        "the snapshot of {session} ended with {}",
        ended.status
    );
    let shown = machine.json(&format!("show {session} --json --limit 1"))?;
    ensure!(
        shown["window"]["total"] == turns * 4,
        "{session} has {} messages",
        shown["window"]["total"]
    );
    machine.check().map(|()| ended.rusage.maxrss / 1_000_000)
}
