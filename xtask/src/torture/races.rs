//! Sixteen processes at once, while an agent appends.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Run;
use super::machine::{Machine, succeed, turn, with_input, words};
use super::world::{SESSIONS, World};

const JOBS: [(&str, usize); 5] = [
    ("snapshot", 4),
    ("search", 5),
    ("hook", 4),
    ("gc", 2),
    ("index --rebuild", 1),
];

pub fn run(world: &World, run: &mut Run) -> Result<String> {
    let (laptop, turns) = (&world.laptop, run.rounds(12, 300));
    let precedent = turn("known-d", 0, "ok").replace("zeppelin", "QuorumLeaseExpired tarragon");
    laptop.append("known-d", &precedent)?;
    world.work(&mut run.rng, 0..1)?;
    laptop.ok("snapshot")?;

    let (is_done, counts) = (AtomicBool::new(false), JOBS.map(|_| AtomicUsize::new(0)));
    let repeat = |job: usize| -> Result<()> {
        while !is_done.load(Relaxed) {
            act(laptop, JOBS[job].0)?;
            counts[job].fetch_add(1, Relaxed);
        }
        Ok(())
    };
    let mut append = || -> Result<()> {
        for (number, session) in (1..turns).flat_map(|n| SESSIONS.map(|session| (n, session))) {
            let text = turn(session, number, &words(&mut run.rng, 2000));
            let (start, end) = text.split_at(run.rng.usize(..text.len()));
            for piece in [start, end] {
                laptop.append(session, piece)?;
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let jobs = (0..JOBS.len()).flat_map(|job| std::iter::repeat_n(job, JOBS[job].1));
        let threads = Vec::from_iter(jobs.map(|job| scope.spawn(move || repeat(job))));
        let appended = append();
        is_done.store(true, Relaxed);
        let mut outcomes = threads
            .into_iter()
            .map(|thread| thread.join().expect("no panic"));
        outcomes.try_for_each(|outcome| outcome).and(appended)
    })?;

    laptop.ok("snapshot")?;
    laptop.check()?;
    let raced = laptop.state()?;
    std::fs::remove_dir_all(laptop.data())?;
    std::fs::remove_dir_all(laptop.cache())?;
    ensure!(
        laptop.state()? == raced,
        "the archive differs from one made in peace"
    );
    let counts = JOBS
        .iter()
        .zip(counts)
        .map(|((job, _), count)| format!("{} of {job}", count.into_inner()));
    let (turns, counts) = (turns * SESSIONS.len(), Vec::from_iter(counts).join(", "));
    Ok(format!(
        "{turns} turns during {counts}; none lost or doubled, and every search and hook answered"
    ))
}

fn act(machine: &Machine, job: &str) -> Result<()> {
    match job {
        "search" => {
            let found = machine.found()?;
            ensure!(
                found.lines().count() == SESSIONS.len(),
                "a search found only:\n{found}"
            );
        }
        "hook" => {
            let prompt = "Why does QuorumLeaseExpired tarragon leak helium at the seam?";
            let event = json!({"session_id": fastrand::u64(..).to_string(), "prompt": prompt});
            let mut hook = with_input(
                machine.deja("hook-prompt --plain"),
                event.to_string().as_bytes(),
            )?;
            // One that is held up ends in silence.
            let output = hook.env("DEJA_DEBUG", "1").output()?;
            let (said, why) = (
                String::from_utf8(output.stdout)?,
                String::from_utf8(output.stderr)?,
            );
            ensure!(said.contains("known-d"), "a hook did not answer: {why}");
        }
        _ => drop(succeed(&mut machine.deja(job))?),
    }
    Ok(())
}
