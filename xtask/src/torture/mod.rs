//! `cargo xtask torture`: kills, races, faults and garbage, after which nothing may be lost.

mod faults;
mod fuzz;
mod kills;
mod machine;
mod races;
mod sizes;
mod world;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;

use self::world::World;

const USAGE: &str = "usage: cargo xtask torture [kills|races|faults|fuzz|sizes]... [options]

  --short       a small run on a debug build, without `sizes`
  --seed N      of all that is random but the timing (default: 1)
  --deja PATH   the program to try (default: a build of this checkout)";

pub struct Run {
    pub rng: Rng,
    is_short: bool,
}

impl Run {
    pub fn rounds(&self, short: usize, full: usize) -> usize {
        if self.is_short { short } else { full }
    }
}

/// Returns its counts.
type Part = fn(&World, &mut Run) -> Result<String>;

const PARTS: [(&str, Part); 5] = [
    ("kills", kills::run),
    ("races", races::run),
    ("faults", faults::run),
    ("fuzz", fuzz::run),
    ("sizes", sizes::run),
];

pub fn run(args: &[String]) -> Result<()> {
    let (mut is_short, mut seed, mut deja, mut chosen) = (false, 1, None, Vec::new());
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--short" => is_short = true,
            "--seed" => seed = args.next().context(USAGE)?.parse().context(USAGE)?,
            "--deja" => deja = Some(PathBuf::from(args.next().context(USAGE)?).canonicalize()?),
            name if PARTS.iter().any(|(part, _)| *part == name) => chosen.push(name),
            _ => bail!(USAGE),
        }
    }
    ensure!(cfg!(unix), "this needs Linux or macOS");
    let deja = deja.map_or_else(|| crate::build_deja(!is_short), Ok)?;
    let is_wanted =
        |name: &str| chosen.contains(&name) || chosen.is_empty() && !(is_short && name == "sizes");
    let mut failed = Vec::new();
    for (name, part) in PARTS.into_iter().filter(|(name, _)| is_wanted(name)) {
        let world = World::new(&deja)?;
        match part(
            &world,
            &mut Run {
                rng: Rng::with_seed(seed),
                is_short,
            },
        ) {
            Ok(counts) => println!("{name}: {counts}"),
            Err(error) => {
                println!(
                    "{name} FAILED: {error:#}\nThe files are in {}",
                    world.keep().display()
                );
                failed.push(name);
            }
        }
    }
    ensure!(
        failed.is_empty(),
        "{} failed with seed {seed}",
        failed.join(", ")
    );
    Ok(())
}
