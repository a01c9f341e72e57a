//! SIGKILL at a random moment of each command that writes.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::Run;
use super::machine::{Machine, turn};
use super::world::World;

const FORGOTTEN: &str = "two-a";
const CONFIGS: [&str; 4] = [
    ".kimi-code/config.toml",
    ".kimi-code/mcp.json",
    ".claude/settings.json",
    ".claude.json",
];

struct Victim {
    name: &'static str,
    args: &'static str,
    prepare: fn(&World, &mut Rng) -> Result<()>,
}

const VICTIMS: [Victim; 7] = [
    Victim {
        name: "first snapshot",
        args: "snapshot",
        prepare: |world, rng| world.work(rng, 0..8),
    },
    Victim {
        name: "later snapshot",
        args: "snapshot",
        prepare: |world, rng| grown(world, rng).and_then(|()| world.work(rng, 4..8)),
    },
    Victim {
        name: "sync",
        args: "sync",
        prepare: apart,
    },
    Victim {
        name: "forget",
        args: "forget --yes --session two-a",
        prepare: apart,
    },
    Victim {
        name: "gc",
        args: "gc",
        prepare: grown,
    },
    Victim {
        name: "rebuild",
        args: "index --rebuild",
        prepare: grown,
    },
    Victim {
        name: "install",
        args: "install kimi-auto claude-auto",
        prepare: configured,
    },
];

fn grown(world: &World, rng: &mut Rng) -> Result<()> {
    (0..4).try_for_each(|n| {
        world
            .work(rng, n..n + 1)
            .and_then(|()| world.laptop.ok("snapshot").map(drop))
    })
}

/// Each machine has what the other lacks.
fn apart(world: &World, rng: &mut Rng) -> Result<()> {
    world.work(rng, 0..2)?;
    world.join(false)?;
    world.desktop.append("desk-a", &turn("desk-a", 0, "ok"))?;
    world.desktop.ok("sync")?;
    world.work(rng, 2..4)
}

fn configured(world: &World, rng: &mut Rng) -> Result<()> {
    world.work(rng, 0..1)?;
    fs::create_dir_all(world.laptop.home.join(".kimi-code"))?;
    for config in CONFIGS {
        let text = if config.ends_with("toml") {
            "# Mine\ntheme = 'dark'\n"
        } else {
            "{\"mine\": 1}\n"
        };
        fs::write(world.laptop.home.join(config), text)?;
    }
    Ok(())
}

pub fn run(world: &World, run: &mut Run) -> Result<String> {
    let (each, mut counts) = (run.rounds(4, 143), Vec::new());
    for victim in &VICTIMS {
        world.clear()?;
        (victim.prepare)(world, &mut run.rng)?;
        world.save()?;
        world.restore()?;
        let start = Instant::now();
        world.laptop.ok(victim.args)?;
        let mut span = start.elapsed();
        let undisturbed = outcome(world)?;

        let mut kills = 0;
        while kills < each {
            world.restore()?;
            let (delay, whole_group) = (span.mul_f64(run.rng.f64()), run.rng.bool());
            let Some(group) = kill(&mut world.laptop.deja(victim.args), delay, whole_group)? else {
                // It was quicker this time.
                span = (span + delay) / 2;
                continue;
            };
            kills += 1;
            let recovered = recover(world, victim, &undisturbed);
            signal(&format!("-{group}"))?;
            recovered
                .with_context(|| format!("after kill {kills} of {}, at {delay:?}", victim.name))?;
        }
        counts.push(format!("{kills} of {}", victim.name));
    }
    Ok(format!(
        "{} kills ({}), none with another end state",
        each * VICTIMS.len(),
        counts.join(", ")
    ))
}

/// The process group of a command that was still running. Its git may be killed too, or go on.
fn kill(command: &mut Command, delay: Duration, whole_group: bool) -> Result<Option<u32>> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    std::thread::sleep(delay);
    match whole_group {
        true => signal(&format!("-{}", child.id()))?,
        false => child.kill()?,
    }
    Ok(child.wait()?.code().is_none().then(|| child.id()))
}

fn signal(target: &str) -> Result<()> {
    Command::new("sh")
        .args(["-c", "kill -s KILL -- $0", target])
        .output()?;
    Ok(())
}

fn recover(world: &World, victim: &Victim, undisturbed: &str) -> Result<()> {
    let laptop = &world.laptop;
    laptop.check()?;
    let found = laptop.found()?;
    if victim.name != "forget" || found.contains(FORGOTTEN) {
        laptop.ok(victim.args)?;
    }
    ensure!(outcome(world)? == undisturbed, "the end state differs");
    laptop.check()
}

/// Once both machines have caught up. Where objects were to be purged, it counts those too.
fn outcome(world: &World) -> Result<String> {
    let mut machines = vec![&world.laptop];
    if world.remote.exists() {
        machines.push(&world.desktop);
        machines
            .iter()
            .try_for_each(|machine| machine.ok("sync").map(drop))?;
        world.laptop.git(&world.remote, "fsck --strict")?;
    }
    let mut outcome = String::new();
    for machine in machines {
        outcome += &machine.state()?;
        outcome += &format!("{}\n", holds_forgotten(machine)?);
        outcome.extend(
            CONFIGS
                .iter()
                .flat_map(|config| fs::read_to_string(machine.home.join(config))),
        );
    }
    Ok(outcome)
}

/// Whether any object, reachable or not, names the session.
fn holds_forgotten(machine: &Machine) -> Result<bool> {
    let mut holds = false;
    for repository in machine
        .repositories()
        .iter()
        .filter(|path| !path.ends_with("catalog.git"))
    {
        let mut git = machine.command("git");
        git.arg("--git-dir")
            .arg(repository)
            .args(["cat-file", "--batch", "--batch-all-objects"]);
        holds |= String::from_utf8_lossy(&git.output()?.stdout).contains(FORGOTTEN);
    }
    Ok(holds)
}
