//! The programs that are benchmarked: deja, and its predecessor deja-vu.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

use crate::support::{Profile, given_or_built_deja};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// Which of the two programs a file is. They name the snapshot command differently.
#[derive(Clone, Copy)]
pub enum ProgramKind {
    Deja,
    DejaVu,
}

/// An executable that is ready to be timed.
pub struct Program {
    pub name: &'static str,
    /// The subcommand that takes in new history.
    pub snapshot_command: &'static str,
    /// A private copy of the executable. A rebuild cannot change it, and every process that runs it
    /// belongs to this benchmark.
    pub path: PathBuf,
    _folder: TempDir,
}

impl Program {
    /// Uses the deja that `--deja` named, or else a release build of this checkout.
    pub fn deja(given: Option<PathBuf>) -> Result<Self> {
        Self::new(
            ProgramKind::Deja,
            &given_or_built_deja(given, Profile::Release)?,
        )
    }

    pub fn new(kind: ProgramKind, original: &Path) -> Result<Self> {
        let (name, snapshot_command) = match kind {
            ProgramKind::Deja => ("deja", "snapshot"),
            ProgramKind::DejaVu => ("deja-vu", "index"),
        };
        let folder = TempDir::new()?;
        let path = folder.path().canonicalize()?.join(name);
        fs::copy(original, &path).with_context(|| format!("cannot copy {}", original.display()))?;
        Ok(Self {
            name,
            snapshot_command,
            path,
            _folder: folder,
        })
    }

    /// Waits until no process runs this program. deja-vu can leave a detached indexer behind, which
    /// would slow whatever is timed next.
    pub fn wait_until_idle(&self) -> Result<()> {
        let start = Instant::now();
        while self.is_running()? {
            ensure!(
                start.elapsed() < IDLE_TIMEOUT,
                "a background process of {} does not end",
                self.name
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn is_running(&self) -> Result<bool> {
        let mut system = System::new()?;
        let only_paths = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_exe(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, only_paths);
        let mut processes = system.processes().values();
        Ok(processes.any(|process| process.exe() == Some(&self.path)))
    }
}
