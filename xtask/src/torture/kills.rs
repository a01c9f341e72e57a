//! Sends SIGKILL at a random moment of each command that writes, and checks that the next run
//! reaches the same result.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::machine::{Machine, random_words, turn_records};
use super::test_run::TestRun;
use super::world::{RemoteKind, World};

/// The session that the `forget` case removes.
const FORGOTTEN_SESSION: &str = "two-a";
/// The agents' files that the `install` case edits.
const CONFIG_FILES: [&str; 4] = [
    ".kimi-code/config.toml",
    ".kimi-code/mcp.json",
    ".claude/settings.json",
    ".claude.json",
];

/// A deja command to kill.
struct KillCase {
    name: &'static str,
    args: &'static str,
    /// Sets up the world so that the command has work to do.
    prepare: fn(&World, &mut Rng) -> Result<()>,
}

const CASES: [KillCase; 8] = [
    KillCase {
        name: "first snapshot",
        args: "snapshot",
        prepare: |world, rng| world.append_turns(rng, 0..8),
    },
    KillCase {
        name: "later snapshot",
        args: "snapshot",
        prepare: |world, rng| {
            snapshot_four_turns(world, rng).and_then(|()| world.append_turns(rng, 4..8))
        },
    },
    KillCase {
        name: "sync",
        args: "sync",
        prepare: diverge_machines,
    },
    KillCase {
        name: "forget",
        args: "forget --yes --session two-a",
        prepare: diverge_machines,
    },
    KillCase {
        name: "gc",
        args: "gc",
        prepare: snapshot_four_turns,
    },
    KillCase {
        name: "gc after a sync",
        args: "gc",
        prepare: compact_then_grow,
    },
    KillCase {
        name: "rebuild",
        args: "index --rebuild",
        prepare: snapshot_four_turns,
    },
    KillCase {
        name: "install",
        args: "install kimi-auto claude-auto",
        prepare: write_user_configs,
    },
];

/// Adds four turns to each session, with a snapshot after each.
fn snapshot_four_turns(world: &World, rng: &mut Rng) -> Result<()> {
    for turn in 0..4 {
        world.append_turns(rng, turn..turn + 1)?;
        world.laptop.run("snapshot")?;
    }
    Ok(())
}

/// Sets up sync, and gives each machine turns that the other lacks.
fn diverge_machines(world: &World, rng: &mut Rng) -> Result<()> {
    world.append_turns(rng, 0..2)?;
    world.set_up_sync(RemoteKind::Encrypted)?;
    world
        .desktop
        .append("desk-a", &turn_records("desk-a", 0, "ok"))?;
    world.desktop.run("sync")?;
    world.append_turns(rng, 2..4)
}

/// Syncs sessions that are compacted already and have grown since, and one that is too large to be
/// stored as deltas. Its agent has deleted that one, so only the archive has it.
fn compact_then_grow(world: &World, rng: &mut Rng) -> Result<()> {
    let laptop = &world.laptop;
    world.append_turns(rng, 0..2)?;
    laptop.run("snapshot")?;
    laptop.run("gc")?;
    world.append_turns(rng, 2..4)?;
    for turn in 0..4 {
        let output = random_words(rng, 40_000);
        laptop.append("large-a", &turn_records("large-a", turn, &output))?;
    }
    world.set_up_sync(RemoteKind::Encrypted)?;
    Ok(fs::remove_file(laptop.transcript_path("large-a"))?)
}

fn write_user_configs(world: &World, rng: &mut Rng) -> Result<()> {
    world.append_turns(rng, 0..1)?;
    fs::create_dir_all(world.laptop.home.join(".kimi-code"))?;
    for config in CONFIG_FILES {
        let text = if config.ends_with("toml") {
            "# Mine\ntheme = 'dark'\n"
        } else {
            "{\"mine\": 1}\n"
        };
        fs::write(world.laptop.home.join(config), text)?;
    }
    Ok(())
}

pub fn run(world: &World, run: &mut TestRun) -> Result<String> {
    let (kills_per_case, mut counts) = (run.rounds(4, 143), Vec::new());
    for case in &CASES {
        world.clear()?;
        (case.prepare)(world, &mut run.rng)?;
        world.save()?;
        world.restore()?;
        let start = Instant::now();
        world.laptop.run(case.args)?;
        let mut duration = start.elapsed();
        let expected = end_state(world, case)?;

        let mut kills = 0;
        while kills < kills_per_case {
            world.restore()?;
            let (delay, whole_group) = (duration.mul_f64(run.rng.f64()), run.rng.bool());
            let Some(group) = kill_after(&mut world.laptop.deja(case.args), delay, whole_group)?
            else {
                // The command ended before the kill, so later delays are made shorter.
                duration = (duration + delay) / 2;
                continue;
            };
            kills += 1;
            let recovered = check_recovery(world, case, &expected);
            send_sigkill(&format!("-{group}"))?;
            recovered
                .with_context(|| format!("after kill {kills} of {}, at {delay:?}", case.name))?;
        }
        counts.push(format!("{kills} of {}", case.name));
    }
    Ok(format!(
        "{} kills ({}), none with another end state",
        kills_per_case * CASES.len(),
        counts.join(", ")
    ))
}

/// Starts a command and kills it after `delay`. Its git processes are killed too only if
/// `whole_group` is set. Returns the process group, or `None` if the command had already ended.
fn kill_after(command: &mut Command, delay: Duration, whole_group: bool) -> Result<Option<u32>> {
    std::os::unix::process::CommandExt::process_group(command, 0);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    std::thread::sleep(delay);
    match whole_group {
        true => send_sigkill(&format!("-{}", child.id()))?,
        false => child.kill()?,
    }
    Ok(child.wait()?.code().is_none().then(|| child.id()))
}

/// Kills `target`, which is a process id, or a process group's id after a `-`.
fn send_sigkill(target: &str) -> Result<()> {
    Command::new("sh")
        .args(["-c", "kill -s KILL -- $0", target])
        .output()?;
    Ok(())
}

/// Checks that the archive is intact after a kill, and that finishing the command gives the
/// `expected` state.
fn check_recovery(world: &World, case: &KillCase, expected: &str) -> Result<()> {
    let laptop = &world.laptop;
    laptop.verify_archive()?;
    let found = laptop.search_hits()?;
    if case.name != "forget" || found.contains(FORGOTTEN_SESSION) {
        laptop.run(case.args)?;
    }
    ensure!(end_state(world, case)? == expected, "the end state differs");
    laptop.verify_archive()
}

/// Syncs the machines if there is a remote, then describes their archives, whether the forgotten
/// session was purged, and their config files.
fn end_state(world: &World, case: &KillCase) -> Result<String> {
    let mut machines = vec![&world.laptop];
    if world.remote.exists() {
        machines.push(&world.desktop);
        machines
            .iter()
            .try_for_each(|machine| machine.run("sync").map(drop))?;
        world.laptop.git(&world.remote, "fsck --strict")?;
    }
    let mut outcome = String::new();
    for machine in machines {
        outcome += &machine.fingerprint()?;
        if case.args == "gc" {
            outcome += &list_native_chunks(machine)?;
        }
        outcome += &format!("{}\n", has_objects_of_forgotten_session(machine)?);
        outcome.extend(
            CONFIG_FILES
                .iter()
                .flat_map(|config| fs::read_to_string(machine.home.join(config))),
        );
    }
    Ok(outcome)
}

/// Lists every native chunk by its path, which has its end offset and the hash of its content.
fn list_native_chunks(machine: &Machine) -> Result<String> {
    let mut chunks = String::new();
    for repository in machine.repositories() {
        let listed = machine.git(&repository, "ls-tree -r --name-only main")?;
        let native = listed.split_inclusive('\n');
        chunks.extend(native.filter(|path| path.contains("/native/")));
    }
    Ok(chunks)
}

/// Returns whether any git object, reachable or not, names the forgotten session.
fn has_objects_of_forgotten_session(machine: &Machine) -> Result<bool> {
    let mut is_named = false;
    for repository in machine
        .repositories()
        .iter()
        .filter(|path| !path.ends_with("catalog.git"))
    {
        let mut git = machine.command("git");
        git.arg("--git-dir")
            .arg(repository)
            .args(["cat-file", "--batch", "--batch-all-objects"]);
        is_named |= String::from_utf8_lossy(&git.output()?.stdout).contains(FORGOTTEN_SESSION);
    }
    Ok(is_named)
}
