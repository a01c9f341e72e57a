//! A machine that misbehaves: its disk, its clock and its files.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::Run;
use super::machine::{Machine, files_under, succeed, survive};
use super::world::{SESSIONS, World};

/// Returns how many cases it tried.
type Fault = fn(&World, &mut Run) -> Result<usize>;

const FAULTS: [(&str, Fault); 7] = [
    ("full disk", full_disk),
    ("read-only archive", read_only),
    ("unmounted source", unmounted),
    ("clock set back", clock_set_back),
    ("stale locks", stale_locks),
    ("damaged index file", damaged_index),
    ("flipped byte in a pack", flipped_byte),
];

/// Each fault meets an archive that lacks the sources' last turns.
pub fn run(world: &World, run: &mut Run) -> Result<String> {
    world.work(&mut run.rng, 0..3)?;
    world.join(false)?;
    world.work(&mut run.rng, 3..12)?;
    world.save()?;
    world.laptop.ok("snapshot")?;
    let (undisturbed, mut counts) = (world.laptop.state()?, Vec::new());
    for (name, fault) in FAULTS {
        world.restore()?;
        let mut attempt = || {
            let cases = fault(world, run)?;
            world.laptop.ok("sync")?;
            world.laptop.check()?;
            ensure!(
                world.laptop.state()? == undisturbed,
                "the end state differs"
            );
            Ok(cases)
        };
        counts.push(format!("{name} ({})", attempt().context(name)?));
    }
    Ok(format!("{}; nothing lost", counts.join(", ")))
}

/// A limit on the size of files, in blocks, makes writes fail at one place after another.
fn full_disk(world: &World, run: &mut Run) -> Result<usize> {
    let limits = Vec::from_iter((0..run.rounds(4, 40)).map(|n| n * 600 / run.rounds(4, 40)));
    for (limit, args) in limits
        .iter()
        .flat_map(|n| ["snapshot", "gc", "sync"].map(|args| (n, args)))
    {
        survive(
            &mut world
                .laptop
                .deja_after(&format!("trap '' XFSZ; ulimit -f {limit}"), args),
        )?;
        world.laptop.check()?;
    }
    Ok(limits.len() * 3)
}

fn read_only(world: &World, _: &mut Run) -> Result<usize> {
    let laptop = &world.laptop;
    let shell = |script: &str| succeed(laptop.command("sh").args(["-c", script]));
    // Permissions do not bind root, so root lets another user try.
    let is_root = shell("id -u")?.trim() == "0";
    fs::copy(&laptop.deja, laptop.home.join("deja"))?;
    shell("chmod a+rx .. ../.. && chmod -R a+rwX . && chmod -R a-w data")?;
    let as_user = |args: &str| {
        let mut command = laptop.command(laptop.home.join("deja"));
        #[cfg(unix)]
        if is_root {
            std::os::unix::process::CommandExt::uid(&mut command, 65534);
        }
        survive(command.args(args.split(' ')))
    };
    let refusal = String::from_utf8(as_user("snapshot")?.stderr)?;
    ensure!(
        refusal.contains("Permission denied"),
        "a snapshot said: {refusal}"
    );
    let found = String::from_utf8(as_user("search zeppelin")?.stdout)?;
    ensure!(found.contains(SESSIONS[0]), "a search found nothing");
    shell("chmod -R u+w data").map(|_| 1)
}

fn unmounted(world: &World, _: &mut Run) -> Result<usize> {
    let (store, away) = (
        world.laptop.home.join(".claude"),
        world.laptop.home.join("away"),
    );
    fs::rename(&store, &away)?;
    fs::create_dir(&store)?;
    world.laptop.ok("snapshot")?;
    ensure!(
        world.laptop.found()?.lines().count() == SESSIONS.len(),
        "sessions went missing"
    );
    Ok(fs::rename(away, store).map(|()| 1)?)
}

/// All that deja wrote is then from the future, and the newer transcripts look older.
fn clock_set_back(world: &World, _: &mut Run) -> Result<usize> {
    let (laptop, now, year) = (
        &world.laptop,
        SystemTime::now(),
        Duration::from_hours(24 * 365),
    );
    for (folder, time) in [
        (laptop.data(), now + year),
        (laptop.cache(), now + year),
        (laptop.home.join(".claude"), now - year),
    ] {
        files_under(&folder)
            .iter()
            .try_for_each(|file| File::open(file)?.set_modified(time))?;
    }
    let state = laptop.data().join("sync/state.json");
    let future = regex::Regex::new(r#""20\d\d-"#)?
        .replace_all(&fs::read_to_string(&state)?, "\"2099-")
        .into_owned();
    Ok(fs::write(state, future).map(|()| 1)?)
}

fn stale_locks(world: &World, _: &mut Run) -> Result<usize> {
    let laptop = &world.laptop;
    let is_lockable = |file: &&std::path::PathBuf| {
        file.iter().any(|name| name == "refs") || file.ends_with("config")
    };
    let files = files_under(&laptop.data());
    let mut locks = Vec::from_iter(
        files
            .iter()
            .filter(is_lockable)
            .map(|file| file.with_added_extension("lock")),
    );
    locks.extend([laptop.data().join("lock"), laptop.data().join("sync/lock")]);
    locks.iter().try_for_each(|lock| fs::write(lock, "1\n"))?;
    Ok(locks.len())
}

fn damaged_index(world: &World, run: &mut Run) -> Result<usize> {
    let (laptop, rounds) = (&world.laptop, run.rounds(9, 150));
    let found = laptop.found()?;
    for round in 0..rounds {
        let file = run
            .rng
            .choice(files_under(&laptop.cache()))
            .context("no cache")?;
        match round % 3 {
            0 => fs::remove_file(&file)?,
            1 => fs::write(&file, fs::read(&file)?.get(..20).unwrap_or_default())?,
            _ => {
                flip(&file, run)?;
                // A search checks no sums, so only this is sure to notice.
                survive(&mut laptop.deja("search zeppelin"))?;
                if !survive(&mut laptop.deja("doctor --deep"))?.status.success() {
                    laptop.ok("index --rebuild")?;
                }
            }
        }
        ensure!(
            laptop.found()? == found,
            "other hits after damage to {}",
            file.display()
        );
    }
    Ok(rounds)
}

/// Every other time the sources are away, and only the remote can help.
fn flipped_byte(world: &World, run: &mut Run) -> Result<usize> {
    let (laptop, rounds) = (&world.laptop, run.rounds(4, 100));
    let (store, away) = (laptop.home.join(".claude"), laptop.home.join("away"));
    laptop.ok("sync")?;
    let state = laptop.state()?;
    for round in 0..rounds {
        let mut packs = files_under(&laptop.data().join("archive"));
        packs.retain(|file| file.extension().is_some_and(|end| end == "pack"));
        let pack = run.rng.choice(packs).context("no pack")?;
        let hidden = if round % 2 == 0 {
            &store
        } else {
            &world.remote
        };
        let offset = flip(&pack, run)?;
        fs::rename(hidden, &away)?;
        let repaired = repair(laptop, &state);
        fs::rename(&away, hidden)?;
        repaired.with_context(|| format!("byte {offset} of {}", pack.display()))?;
        laptop.ok("sync")?;
    }
    Ok(rounds)
}

fn repair(machine: &Machine, state: &str) -> Result<()> {
    let said = String::from_utf8(survive(&mut machine.deja("verify"))?.stderr)?;
    ensure!(said.contains("is whole again"), "verify said: {said}");
    ensure!(machine.state()? == state, "the repaired archive differs");
    machine.check()
}

fn flip(file: &Path, run: &mut Run) -> Result<usize> {
    let mut bytes = fs::read(file)?;
    let offset = run.rng.usize(..bytes.len().max(1));
    bytes
        .iter_mut()
        .skip(offset)
        .take(1)
        .for_each(|byte| *byte ^= 1 << run.rng.u8(..8));
    fs::remove_file(file)?;
    Ok(fs::write(file, bytes).map(|()| offset)?)
}
