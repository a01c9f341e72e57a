//! The cases that are timed on any corpus. Programs take turns, so that noise hits them alike.

use anyhow::{Result, ensure};

use super::corpus::Corpus;
use super::home::Home;
use super::program::Program;
use super::queries::Query;
use super::samples::{Sample, Samples};

/// Short processes are noisy and cheap, so they are timed this many times as often.
pub const SHORT_RUNS: usize = 4;

/// What one program did on one corpus.
#[derive(Default)]
pub struct Figures {
    pub first: Samples,
    pub unchanged: Samples,
    pub search: Answers,
    pub hook: Answers,
    pub archive_bytes: u64,
    pub index_bytes: u64,
}

#[derive(Default)]
pub struct Answers {
    pub samples: Samples,
    pub asked: usize,
    pub answered: usize,
}

impl Answers {
    fn push(&mut self, (sample, answered): (Sample, bool)) {
        self.samples.push(sample);
        self.asked += 1;
        self.answered += usize::from(answered);
    }
}

/// `programs` is deja, then perhaps the peer.
pub fn measure(
    programs: &[&Program],
    corpus: &Corpus,
    queries: &[Query],
    runs: usize,
) -> Result<Vec<Figures>> {
    eprintln!("Timing snapshots of {corpus}");
    corpus.warm()?;
    let mut subjects = Vec::new();
    for program in programs {
        subjects.push((Home::new(program, &corpus.projects)?, Figures::default()));
    }
    for _ in 0..runs {
        for (home, figures) in &mut subjects {
            *home = Home::new(home.program, &corpus.projects)?;
            figures.first.push(home.snapshot()?);
            figures.archive_bytes = home.archive_bytes()?;
            figures.index_bytes = home.index_bytes()?;
        }
    }
    for _ in 0..runs * SHORT_RUNS {
        for (home, figures) in &mut subjects {
            figures.unchanged.push(home.snapshot()?);
        }
    }

    eprintln!("Timing searches and prompts");
    for query in queries.iter().filter(|query| query.is_search()) {
        for (home, figures) in &mut subjects {
            figures.search.push(home.search(&query.text)?);
        }
    }
    // The peer recalls only from the current project, and does no work outside any.
    for (home, _) in &mut subjects {
        home.vars
            .push(("CLAUDE_PROJECT_DIR", corpus.busiest_directory()?));
    }
    for query in queries {
        for (home, figures) in &mut subjects {
            figures.hook.push(home.prompt(&query.text)?);
        }
    }
    for (home, figures) in &subjects {
        let name = home.program.name;
        ensure!(
            figures.search.answered > 0,
            "{name} found nothing for any query"
        );
    }
    // A hook exits with 0 even when it fails, so silence is the only sign.
    let (_, ours) = &subjects[0];
    ensure!(
        ours.hook.answered > 0,
        "deja recalled nothing for any prompt"
    );
    Ok(subjects.into_iter().map(|(_, figures)| figures).collect())
}
