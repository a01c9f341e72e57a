//! Benchmarks a session that grows between snapshots: the time to archive one new turn, and the
//! disk space that frequent snapshots cost.

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::cases::SHORT_RUN_FACTOR;
use super::corpus::flush_disks;
use super::home::BenchHome;
use super::program::Program;
use super::samples::Samples;
use super::transcript_writer::TranscriptWriter;
use super::vocabulary::Vocabulary;

pub const SMALL_SESSION_BYTES: u64 = 100_000;
pub const LARGE_SESSION_BYTES: u64 = 100_000_000;
/// How many turns [`compare_archive_sizes`] adds, with a snapshot after each.
pub const GROWTH_SNAPSHOTS: usize = 500;

/// Times each program's snapshot after one new turn in a session of `size` bytes. Returns the
/// timings in the order of `programs`.
pub fn time_new_turn(programs: &[&Program], size: u64, runs: usize) -> Result<Vec<Samples>> {
    eprintln!(
        "Timing a new turn in a session of {}",
        super::report::format_bytes(size)
    );
    let (projects, vocabulary) = (TempDir::new()?, Vocabulary::new());
    let mut session = TranscriptWriter::create(projects.path(), &vocabulary, 0, 0)?;
    session.grow_to(size)?;
    flush_disks();
    let mut subjects = Vec::new();
    for program in programs {
        let home = BenchHome::new(program, projects.path())?;
        home.snapshot()?;
        subjects.push((home, Samples::default()));
    }

    // Reseeding gives the new turns the same text whatever the size of the session.
    session.reseed(1);
    for _ in 0..runs * SHORT_RUN_FACTOR {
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

/// The sizes in bytes of two archives of the same session, after `deja gc`.
pub struct ArchiveSizes {
    /// The archive that took a snapshot after every turn.
    pub turn_by_turn: u64,
    /// The archive that took one snapshot of the finished session.
    pub at_once: u64,
}

/// Measures how much extra space it costs to archive a session turn by turn.
pub fn compare_archive_sizes(deja: &Program) -> Result<ArchiveSizes> {
    eprintln!("Taking {GROWTH_SNAPSHOTS} snapshots of a growing session");
    let (projects, vocabulary) = (TempDir::new()?, Vocabulary::new());
    let mut session = TranscriptWriter::create(projects.path(), &vocabulary, 0, 0)?;
    let turn_by_turn = BenchHome::new(deja, projects.path())?;
    for _ in 0..GROWTH_SNAPSHOTS {
        session.add_turn()?;
        turn_by_turn.snapshot()?;
    }
    turn_by_turn.gc()?;

    let at_once = BenchHome::new(deja, projects.path())?;
    at_once.snapshot()?;
    at_once.gc()?;
    Ok(ArchiveSizes {
        turn_by_turn: turn_by_turn.archive_bytes()?,
        at_once: at_once.archive_bytes()?,
    })
}
