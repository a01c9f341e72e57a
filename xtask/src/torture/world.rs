//! Two machines and a remote, which can be put back as they were.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use fastrand::Rng;
use tempfile::TempDir;

use super::machine::{Machine, succeed, turn, with_input, words};

pub const SESSIONS: [&str; 6] = ["one-a", "two-a", "three-b", "four-b", "five-c", "six-c"];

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

    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    pub fn clear(&self) -> Result<()> {
        succeed(
            Command::new("rm")
                .arg("-rf")
                .arg(self.folder.path().join("now")),
        )?;
        fs::create_dir_all(&self.laptop.home)?;
        Ok(fs::create_dir_all(&self.desktop.home)?)
    }

    pub fn save(&self) -> Result<()> {
        self.copy("now", "saved")
    }

    pub fn restore(&self) -> Result<()> {
        self.copy("saved", "now")
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let script = format!("rm -rf {to} && cp -pR {from} {to}");
        succeed(
            Command::new("sh")
                .args(["-c", &script])
                .current_dir(&self.folder),
        )
        .map(drop)
    }

    /// The laptop's agent adds these turns to each of its sessions.
    pub fn work(&self, rng: &mut Rng, turns: std::ops::Range<usize>) -> Result<()> {
        for session in SESSIONS {
            let text: String = turns
                .clone()
                .map(|n| turn(session, n, &words(rng, 3000)))
                .collect();
            self.laptop.append(session, &text)?;
        }
        Ok(())
    }

    pub fn join(&self, plain: bool) -> Result<()> {
        self.laptop.git(&self.remote, "init --bare")?;
        let init = format!("sync init {}", self.remote.display());
        if plain {
            self.laptop.ok(&format!("{init} --plain"))?;
            return self.desktop.ok(&format!("{init} --plain")).map(drop);
        }
        self.laptop.ok(&init)?;
        let join = self.desktop.deja(&format!("{init} --key-file -"));
        succeed(&mut with_input(
            join,
            self.laptop.ok("sync key")?.as_bytes(),
        )?)
        .map(drop)
    }
}
