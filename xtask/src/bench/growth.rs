//! The cases in which a session grows between snapshots.

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::cases::SHORT_RUNS;
use super::corpus::flush_disks;
use super::home::Home;
use super::program::Program;
use super::samples::Samples;
use super::session::Session;
use super::vocabulary::Vocabulary;

pub const SMALL: u64 = 100_000;
pub const LARGE: u64 = 100_000_000;
pub const SNAPSHOTS: usize = 500;

/// For each program, the snapshots after one new turn in a session of `size` bytes.
pub fn new_turn(programs: &[&Program], size: u64, runs: usize) -> Result<Vec<Samples>> {
    eprintln!(
        "Timing a new turn in a session of {}",
        super::report::bytes(size)
    );
    let (projects, vocabulary) = (TempDir::new()?, Vocabulary::new());
    let mut session = Session::create(projects.path(), &vocabulary, 0, 0)?;
    session.grow_to(size)?;
    flush_disks();
    let mut subjects = Vec::new();
    for program in programs {
        let home = Home::new(program, projects.path())?;
        home.snapshot()?;
        subjects.push((home, Samples::default()));
    }

    // The new turns say the same whatever the size of the session.
    session.reseed(1);
    for _ in 0..runs * SHORT_RUNS {
        session.add_turn()?;
        for (home, samples) in &mut subjects {
            let before = (home.archive_bytes()?, home.index_bytes()?);
            samples.push(home.snapshot()?);
            let after = (home.archive_bytes()?, home.index_bytes()?);
            ensure!(before != after, "{} missed a new turn", home.program.name);
        }
    }
    Ok(subjects.into_iter().map(|(_, samples)| samples).collect())
}

/// The bytes of two repacked archives of one session.
pub struct Space {
    pub turn_by_turn: u64,
    pub at_once: u64,
}

pub fn space(deja: &Program) -> Result<Space> {
    eprintln!("Taking {SNAPSHOTS} snapshots of a growing session");
    let (projects, vocabulary) = (TempDir::new()?, Vocabulary::new());
    let mut session = Session::create(projects.path(), &vocabulary, 0, 0)?;
    let turn_by_turn = Home::new(deja, projects.path())?;
    for _ in 0..SNAPSHOTS {
        session.add_turn()?;
        turn_by_turn.snapshot()?;
    }
    turn_by_turn.gc()?;

    let at_once = Home::new(deja, projects.path())?;
    at_once.snapshot()?;
    at_once.gc()?;
    Ok(Space {
        turn_by_turn: turn_by_turn.archive_bytes()?,
        at_once: at_once.archive_bytes()?,
    })
}
