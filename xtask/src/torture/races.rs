//! Runs sixteen deja processes at once while an agent appends to its sessions.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;

use super::machine::{Machine, random_words, run_expecting_success, turn_records, with_stdin};
use super::test_run::TestRun;
use super::world::{SESSIONS, World};

/// Each entry is a job for [`run_job`], and the number of threads that repeat it.
const JOBS: [(&str, usize); 5] = [
    ("snapshot", 4),
    ("search", 5),
    ("hook", 4),
    ("gc", 2),
    ("index --rebuild", 1),
];

pub fn run(world: &World, run: &mut TestRun) -> Result<String> {
    let (laptop, turns) = (&world.laptop, run.rounds(12, 300));
    let known_problem =
        turn_records("known-d", 0, "ok").replace("zeppelin", "QuorumLeaseExpired tarragon");
    laptop.append("known-d", &known_problem)?;
    world.append_turns(&mut run.rng, 0..1)?;
    laptop.run("snapshot")?;

    let (is_done, counts) = (AtomicBool::new(false), JOBS.map(|_| AtomicUsize::new(0)));
    let repeat_job = |job: usize| -> Result<()> {
        while !is_done.load(Relaxed) {
            run_job(laptop, JOBS[job].0)?;
            counts[job].fetch_add(1, Relaxed);
        }
        Ok(())
    };

    std::thread::scope(|scope| {
        let jobs = (0..JOBS.len()).flat_map(|job| std::iter::repeat_n(job, JOBS[job].1));
        let threads = Vec::from_iter(jobs.map(|job| scope.spawn(move || repeat_job(job))));
        let appended = append_turns_in_halves(laptop, &mut run.rng, turns);
        is_done.store(true, Relaxed);
        let mut outcomes = threads
            .into_iter()
            .map(|thread| thread.join().expect("no panic"));
        outcomes.try_for_each(|outcome| outcome).and(appended)
    })?;

    ensure_same_as_fresh_archive(laptop)?;
    let counts = JOBS
        .iter()
        .zip(counts)
        .map(|((job, _), count)| format!("{} of {job}", count.into_inner()));
    let (turns, counts) = (turns * SESSIONS.len(), Vec::from_iter(counts).join(", "));
    Ok(format!(
        "{turns} turns during {counts}; none lost or doubled, and every search and hook answered"
    ))
}

/// Runs a job once. `search` and `hook` must give the right answer, and any other job is a deja
/// command that must succeed.
fn run_job(machine: &Machine, job: &str) -> Result<()> {
    match job {
        "search" => {
            let found = machine.search_hits()?;
            ensure!(
                found.lines().count() == SESSIONS.len(),
                "a search found only:\n{found}"
            );
        }
        "hook" => {
            let prompt = "Why does QuorumLeaseExpired tarragon leak helium at the seam?";
            let event = json!({"session_id": fastrand::u64(..).to_string(), "prompt": prompt});
            let mut hook = with_stdin(
                machine.deja("hook-prompt --plain"),
                event.to_string().as_bytes(),
            )?;
            // A hook that times out prints nothing, so DEJA_DEBUG is set to learn the reason.
            let output = hook.env("DEJA_DEBUG", "1").output()?;
            let stdout = String::from_utf8(output.stdout)?;
            let stderr = String::from_utf8(output.stderr)?;
            ensure!(
                stdout.contains("known-d"),
                "a hook did not answer: {stderr}"
            );
        }
        _ => drop(run_expecting_success(&mut machine.deja(job))?),
    }
    Ok(())
}

/// Appends each turn after the first in two writes, so that readers meet half-written lines.
fn append_turns_in_halves(machine: &Machine, rng: &mut Rng, turns: usize) -> Result<()> {
    for number in 1..turns {
        for session in SESSIONS {
            let text = turn_records(session, number, &random_words(rng, 2000));
            let (start, end) = text.split_at(rng.usize(..text.len()));
            for piece in [start, end] {
                machine.append(session, piece)?;
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
    Ok(())
}

/// Checks that the archive equals one that is made from scratch by a single process.
fn ensure_same_as_fresh_archive(machine: &Machine) -> Result<()> {
    machine.run("snapshot")?;
    machine.verify_archive()?;
    let after_race = machine.fingerprint()?;
    std::fs::remove_dir_all(machine.data_dir())?;
    std::fs::remove_dir_all(machine.cache_dir())?;
    ensure!(
        machine.fingerprint()? == after_race,
        "the archive differs from one made in peace"
    );
    Ok(())
}
