//! What a running session has been told already, so that deja does not repeat itself.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use crate::util::env::Env;
use crate::util::files;

const KEPT_FOR: Duration = Duration::from_hours(60 * 24);

/// Two files, because the two hooks that use them run at the same time.
pub struct Told {
    /// None for a session without an id, of which nothing can be remembered.
    stem: Option<PathBuf>,
}

fn folder(env: &Env) -> PathBuf {
    env.cache_dir().join("told")
}

impl Told {
    pub fn of(env: &Env, session: Option<&str>) -> Self {
        let stem = session.map(|id| folder(env).join(&blake3::hash(id.as_bytes()).to_hex()[..32]));
        Self { stem }
    }

    fn create(&self, extension: &str, options: &fs::OpenOptions) -> io::Result<File> {
        let stem = self.stem.as_ref().ok_or(ErrorKind::NotFound)?;
        files::create_private_dir(stem.parent().unwrap_or(stem)).map_err(io::Error::other)?;
        options.open(stem.with_extension(extension))
    }

    /// True the first time, and again after [`Self::forget_overview`].
    pub fn claim_overview(&self) -> bool {
        let created = self.create("overview", File::options().write(true).create_new(true));
        !created.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    }

    pub fn forget_overview(&self) {
        if let Some(stem) = &self.stem {
            // It is absent if no overview was given.
            let _ = fs::remove_file(stem.with_extension("overview"));
        }
    }

    /// The ids of the sessions recalled into this one.
    pub fn sessions(&self) -> Vec<String> {
        let text = self
            .stem
            .as_ref()
            .and_then(|stem| fs::read_to_string(stem.with_extension("sessions")).ok());
        let keys = text.iter().flat_map(|text| text.lines());
        keys.filter_map(|key| Some(key.split_once(':')?.1.to_owned()))
            .collect()
    }

    pub fn add_sessions(&self, keys: &[String]) -> io::Result<()> {
        let mut file = self.create("sessions", File::options().append(true).create(true))?;
        file.write_all((keys.join("\n") + "\n").as_bytes())
    }
}

pub fn prune(env: &Env) {
    for entry in fs::read_dir(folder(env)).into_iter().flatten().flatten() {
        let age = entry
            .metadata()
            .and_then(|meta| meta.modified())
            .map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
            // Another capture may have got there first.
            let _ = fs::remove_file(entry.path());
        }
    }
}
