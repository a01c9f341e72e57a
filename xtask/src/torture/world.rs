//! Two machines and a sync remote in one folder, which can be saved and restored.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use fastrand::Rng;
use tempfile::TempDir;

use super::machine::{Machine, random_words, run_expecting_success, turn_records, with_stdin};

/// The ids of the laptop's sessions. The last letter of each names its project.
pub const SESSIONS: [&str; 6] = ["one-a", "two-a", "three-b", "four-b", "five-c", "six-c"];

/// Whether a sync remote is encrypted.
#[derive(Clone, Copy, PartialEq)]
pub enum RemoteKind {
    Plain,
    Encrypted,
}

/// Everything that a suite works on. The live files are in `now`, and a saved copy is in `saved`.
pub struct World {
    pub laptop: Machine,
    pub desktop: Machine,
    pub remote: PathBuf,
    folder: TempDir,
}

impl World {
    pub fn new(deja: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix("deja-torture-")?;
        let now = folder.path().canonicalize()?.join("now");
        let machine = |name| Machine {
            home: now.join(name),
            deja: deja.to_owned(),
        };
        let world = Self {
            laptop: machine("laptop"),
            desktop: machine("desktop"),
            remote: now.join("remote.git"),
            folder,
        };
        world.clear()?;
        Ok(world)
    }

    /// Keeps the files from being deleted, and returns their folder.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// Empties both homes, and removes the remote.
    pub fn clear(&self) -> Result<()> {
        run_expecting_success(
            Command::new("rm")
                .arg("-rf")
                .arg(self.folder.path().join("now")),
        )?;
        fs::create_dir_all(&self.laptop.home)?;
        Ok(fs::create_dir_all(&self.desktop.home)?)
    }

    /// Saves the current files for [`Self::restore`].
    pub fn save(&self) -> Result<()> {
        self.copy("now", "saved")
    }

    pub fn restore(&self) -> Result<()> {
        self.copy("saved", "now")
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let script = format!("rm -rf {to} && cp -pR {from} {to}");
        run_expecting_success(
            Command::new("sh")
                .args(["-c", &script])
                .current_dir(&self.folder),
        )
        .map(drop)
    }

    /// Appends the turns with these numbers to each of the laptop's sessions.
    pub fn append_turns(&self, rng: &mut Rng, turns: std::ops::Range<usize>) -> Result<()> {
        for session in SESSIONS {
            let text: String = turns
                .clone()
                .map(|n| turn_records(session, n, &random_words(rng, 3000)))
                .collect();
            self.laptop.append(session, &text)?;
        }
        Ok(())
    }

    /// Creates the remote, and connects both machines to it.
    pub fn set_up_sync(&self, kind: RemoteKind) -> Result<()> {
        self.laptop.git(&self.remote, "init --bare")?;
        let init = format!("sync init {}", self.remote.display());
        if kind == RemoteKind::Plain {
            self.laptop.run(&format!("{init} --plain"))?;
            return self.desktop.run(&format!("{init} --plain")).map(drop);
        }
        self.laptop.run(&init)?;
        let join = self.desktop.deja(&format!("{init} --key-file -"));
        let key = self.laptop.run("sync key")?;
        run_expecting_success(&mut with_stdin(join, key.as_bytes())?).map(drop)
    }
}
