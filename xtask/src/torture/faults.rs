//! Tests recovery from faults of the machine: its disk, its clock and its files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::machine::{Machine, files_under, run_expecting_no_crash, run_expecting_success};
use super::repairs;
use super::test_run::TestRun;
use super::world::{RemoteKind, SESSIONS, World};

/// Injects one kind of fault, and returns how many cases it tried.
type Fault = fn(&World, &mut TestRun) -> Result<usize>;

/// The user id of `nobody`.
const NOBODY: u32 = 65534;

const FAULTS: [(&str, Fault); 9] = [
    ("full disk", full_disk),
    ("read-only archive", read_only_archive),
    ("unmounted source", unmounted_source),
    ("clock set back", clock_set_back),
    ("stale locks", stale_locks),
    ("damaged index file", damaged_index),
    ("flipped byte in a pack", flipped_bit_in_pack),
    ("lost branch", repairs::lost_branch),
    ("damaged catalog", repairs::damaged_catalog),
];

/// Injects each fault while the archive still lacks the sessions' last turns. After a sync, the
/// archive must equal one that met no fault.
pub fn run(world: &World, run: &mut TestRun) -> Result<String> {
    world.append_turns(&mut run.rng, 0..3)?;
    world.set_up_sync(RemoteKind::Encrypted)?;
    repairs::forget_a_session(world)?;
    world.append_turns(&mut run.rng, 3..12)?;
    world.save()?;
    world.laptop.run("snapshot")?;
    let (expected, mut counts) = (world.laptop.fingerprint()?, Vec::new());
    for (name, fault) in FAULTS {
        world.restore()?;
        let mut attempt = || {
            let cases = fault(world, run)?;
            world.laptop.run("sync")?;
            world.laptop.verify_archive()?;
            ensure!(
                world.laptop.fingerprint()? == expected,
                "the end state differs"
            );
            Ok(cases)
        };
        counts.push(format!("{name} ({})", attempt().context(name)?));
    }
    Ok(format!("{}; nothing lost", counts.join(", ")))
}

/// Simulates a full disk with a growing limit on file size, so that writes fail at one place after
/// another.
fn full_disk(world: &World, run: &mut TestRun) -> Result<usize> {
    let limits = Vec::from_iter((0..run.rounds(4, 40)).map(|n| n * 600 / run.rounds(4, 40)));
    for (limit, args) in limits
        .iter()
        .flat_map(|n| ["snapshot", "gc", "sync"].map(|args| (n, args)))
    {
        run_expecting_no_crash(
            &mut world
                .laptop
                .deja_after_shell(&format!("trap '' XFSZ; ulimit -f {limit}"), args),
        )?;
        world.laptop.verify_archive()?;
        let setup = format!("trap '' XFSZ; ulimit -f {limit}");
        let found =
            run_expecting_success(&mut world.laptop.deja_after_shell(&setup, "search zeppelin"))?;
        ensure!(found.contains(SESSIONS[0]), "a search found nothing");
    }
    Ok(limits.len() * 3)
}

/// Checks that a snapshot fails with a clear message, and that search still works.
fn read_only_archive(world: &World, _: &mut TestRun) -> Result<usize> {
    let laptop = &world.laptop;
    let shell = |script: &str| run_expecting_success(laptop.command("sh").args(["-c", script]));
    // Permissions do not apply to root, so root runs deja as another user.
    let is_root = shell("id -u")?.trim() == "0";
    fs::copy(&laptop.deja, laptop.home.join("deja"))?;
    shell("chmod a+rx .. ../.. && chmod -R a+rwX . && chmod -R a-w data")?;
    let run_unprivileged = |args: &str| {
        let mut command = laptop.command(laptop.home.join("deja"));
        if is_root {
            std::os::unix::process::CommandExt::uid(&mut command, NOBODY);
        }
        run_expecting_no_crash(command.args(args.split(' ')))
    };
    let refusal = String::from_utf8(run_unprivileged("snapshot")?.stderr)?;
    ensure!(
        refusal.contains("Permission denied"),
        "a snapshot said: {refusal}"
    );
    let found = String::from_utf8(run_unprivileged("search zeppelin")?.stdout)?;
    ensure!(found.contains(SESSIONS[0]), "a search found nothing");
    shell("chmod -R u+w data")?;
    Ok(1)
}

/// Checks that sessions stay archived while the agent's folder is empty.
fn unmounted_source(world: &World, _: &mut TestRun) -> Result<usize> {
    let store = world.laptop.home.join(".claude");
    let away = world.laptop.home.join("away");
    fs::rename(&store, &away)?;
    fs::create_dir(&store)?;
    world.laptop.run("snapshot")?;
    ensure!(
        world.laptop.search_hits()?.lines().count() == SESSIONS.len(),
        "sessions went missing"
    );
    fs::rename(away, store)?;
    Ok(1)
}

/// Dates everything that deja wrote in the future, and makes the newer transcripts look older.
fn clock_set_back(world: &World, _: &mut TestRun) -> Result<usize> {
    let laptop = &world.laptop;
    let now = SystemTime::now();
    let year = Duration::from_hours(24 * 365);
    for (folder, time) in [
        (laptop.data_dir(), now + year),
        (laptop.cache_dir(), now + year),
        (laptop.home.join(".claude"), now - year),
    ] {
        files_under(&folder)
            .iter()
            .try_for_each(|file| File::open(file)?.set_modified(time))?;
    }
    let state = laptop.data_dir().join("sync/state.json");
    let future = regex::Regex::new(r#""20\d\d-"#)?
        .replace_all(&fs::read_to_string(&state)?, "\"2099-")
        .into_owned();
    fs::write(state, future)?;
    Ok(1)
}

/// Leaves behind the lock files that a crashed git or deja would.
fn stale_locks(world: &World, _: &mut TestRun) -> Result<usize> {
    let laptop = &world.laptop;
    let is_lockable =
        |file: &&PathBuf| file.iter().any(|name| name == "refs") || file.ends_with("config");
    let files = files_under(&laptop.data_dir());
    let mut locks = Vec::from_iter(
        files
            .iter()
            .filter(is_lockable)
            .map(|file| file.with_added_extension("lock")),
    );
    locks.extend([
        laptop.data_dir().join("lock"),
        laptop.data_dir().join("sync/lock"),
    ]);
    locks.iter().try_for_each(|lock| fs::write(lock, "1\n"))?;
    Ok(locks.len())
}

/// Deletes, truncates or corrupts a file of the cache, and checks that search finds the same
/// afterwards.
fn damaged_index(world: &World, run: &mut TestRun) -> Result<usize> {
    let (laptop, rounds) = (&world.laptop, run.rounds(9, 150));
    let found = laptop.search_hits()?;
    for round in 0..rounds {
        let file = run
            .rng
            .choice(files_under(&laptop.cache_dir()))
            .context("no cache")?;
        match round % 3 {
            0 => fs::remove_file(&file)?,
            1 => fs::write(&file, fs::read(&file)?.get(..20).unwrap_or_default())?,
            _ => {
                flip_random_bit(&file, run)?;
                // A search verifies no checksums, so only `doctor --deep` is sure to notice the
                // damage.
                run_expecting_no_crash(&mut laptop.deja("search zeppelin"))?;
                if !run_expecting_no_crash(&mut laptop.deja("doctor --deep"))?
                    .status
                    .success()
                {
                    laptop.run("index --rebuild")?;
                }
            }
        }
        ensure!(
            laptop.search_hits()? == found,
            "other hits after damage to {}",
            file.display()
        );
    }
    Ok(rounds)
}

/// Corrupts a pack of the archive. The sources and the remote are hidden in alternate rounds, so
/// that the repair must work from either alone.
fn flipped_bit_in_pack(world: &World, run: &mut TestRun) -> Result<usize> {
    let (laptop, rounds) = (&world.laptop, run.rounds(4, 100));
    let (store, away) = (laptop.home.join(".claude"), laptop.home.join("away"));
    laptop.run("sync")?;
    let state = laptop.fingerprint()?;
    for round in 0..rounds {
        let mut packs = files_under(&laptop.data_dir().join("archive"));
        packs.retain(|file| file.extension().is_some_and(|end| end == "pack"));
        let pack = run.rng.choice(packs).context("no pack")?;
        let hidden = if round % 2 == 0 {
            &store
        } else {
            &world.remote
        };
        let offset = flip_random_bit(&pack, run)?;
        fs::rename(hidden, &away)?;
        let repaired = check_repair(laptop, &state);
        fs::rename(&away, hidden)?;
        repaired.with_context(|| format!("byte {offset} of {}", pack.display()))?;
        laptop.run("sync")?;
    }
    Ok(rounds)
}

/// Checks that `deja verify` repairs the archive back to the given fingerprint.
pub fn check_repair(machine: &Machine, state: &str) -> Result<()> {
    let said = String::from_utf8(run_expecting_no_crash(&mut machine.deja("verify"))?.stderr)?;
    ensure!(said.contains("is whole again"), "verify said: {said}");
    ensure!(
        machine.fingerprint()? == state,
        "the repaired archive differs"
    );
    machine.verify_archive()
}

/// Flips one bit of a file, and returns the offset of its byte.
pub fn flip_random_bit(file: &Path, run: &mut TestRun) -> Result<usize> {
    let mut bytes = fs::read(file)?;
    let offset = run.rng.usize(..bytes.len().max(1));
    if let Some(byte) = bytes.get_mut(offset) {
        *byte ^= 1 << run.rng.u8(..8);
    }
    fs::remove_file(file)?;
    fs::write(file, bytes)?;
    Ok(offset)
}
