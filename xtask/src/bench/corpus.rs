//! A folder of Claude Code transcripts to measure on.

use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

pub struct Corpus {
    /// Stands for `~/.claude/projects`.
    pub projects: PathBuf,
    /// The transcripts, in order of their paths.
    pub files: Vec<PathBuf>,
    pub bytes: u64,
    _scratch: Option<TempDir>,
}

impl Corpus {
    pub fn open(home: &Path) -> Result<Self> {
        Self::list(&home.join(".claude/projects"), None)
    }

    /// Takes over a projects folder that has just been written.
    pub fn adopt(projects: TempDir) -> Result<Self> {
        let path = projects.path().to_owned();
        Self::list(&path, Some(projects))
    }

    fn list(projects: &Path, scratch: Option<TempDir>) -> Result<Self> {
        let projects = projects
            .canonicalize()
            .with_context(|| format!("cannot open {}", projects.display()))?;
        let (mut files, mut bytes) = (Vec::new(), 0);
        for entry in WalkDir::new(&projects).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() && entry.path().extension() == Some("jsonl".as_ref()) {
                bytes += entry.metadata()?.len();
                files.push(entry.into_path());
            }
        }
        ensure!(bytes > 0, "{} holds no transcripts", projects.display());
        Ok(Self {
            projects,
            files,
            bytes,
            _scratch: scratch,
        })
    }

    /// The working directory that has the most transcripts.
    pub fn busiest_directory(&self) -> Result<String> {
        let folders = self.files.chunk_by(|a, b| a.parent() == b.parent());
        let files = folders
            .max_by_key(|files| files.len())
            .context("no transcripts")?;
        let records =
            serde_json::Deserializer::from_reader(io::BufReader::new(File::open(&files[0])?));
        let mut records = records
            .into_iter::<serde_json::Value>()
            .map_while(Result::ok);
        records
            .find_map(|record| record["cwd"].as_str().map(str::to_owned))
            .context("a transcript names no directory")
    }

    /// Fills the page cache, or the program that goes first would do so for the other.
    pub fn warm(&self) -> Result<()> {
        flush_disks();
        for path in &self.files {
            let mut file =
                File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            io::copy(&mut file, &mut io::sink())?;
        }
        Ok(())
    }
}

impl fmt::Display for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = super::report::bytes(self.bytes);
        write!(f, "{} transcripts, {size}", self.files.len())
    }
}

/// Keeps a timed process's own `fsync` from waiting behind freshly written transcripts.
pub fn flush_disks() {
    let _ = Command::new("sync").status();
}

/// The lengths of all files in a folder, which need not exist.
pub fn bytes_under(folder: &Path) -> Result<u64> {
    if !folder.exists() {
        return Ok(0);
    }
    let mut bytes = 0;
    for entry in WalkDir::new(folder) {
        let metadata = entry?.metadata()?;
        if metadata.is_file() {
            bytes += metadata.len();
        }
    }
    Ok(bytes)
}
