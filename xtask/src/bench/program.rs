//! A program under test.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub enum Kind {
    Ours,
    Peer,
}

pub struct Program {
    pub name: &'static str,
    pub snapshot_command: &'static str,
    /// A private copy: a rebuild cannot change it, and every process that runs it is ours.
    pub path: PathBuf,
    _folder: TempDir,
}

impl Program {
    pub fn new(kind: Kind, original: &Path) -> Result<Self> {
        let (name, snapshot_command) = match kind {
            Kind::Ours => ("deja", "snapshot"),
            Kind::Peer => ("deja-vu", "index"),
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

    /// deja-vu can leave a detached indexer behind, which would slow whatever is timed next.
    pub fn wait_until_idle(&self) -> Result<()> {
        let start = Instant::now();
        while self.is_running()? {
            ensure!(
                start.elapsed() < PATIENCE,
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
