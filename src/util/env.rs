//! The process's surroundings, captured once and handed to whatever needs them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub struct Env {
    pub home: PathBuf,
    pub cwd: PathBuf,
    /// The editors' folders, which several agents need and so are looked for only once.
    pub editor_dirs: OnceLock<Vec<PathBuf>>,
    user_data_dir: PathBuf,
    user_cache_dir: PathBuf,
    vars: HashMap<OsString, OsString>,
}

impl Env {
    pub fn from_process() -> Result<Self> {
        let home = dirs::home_dir().context("cannot find the home directory; set HOME")?;
        let mut env = Self::for_home(&home);
        env.vars = std::env::vars_os().collect();
        // A hook can run in a directory that has just been deleted.
        env.cwd = std::env::current_dir().unwrap_or(home);
        env.user_data_dir = dirs::data_local_dir().unwrap_or(env.user_data_dir);
        env.user_cache_dir = dirs::cache_dir().unwrap_or(env.user_cache_dir);
        Ok(env)
    }

    /// Surroundings with no variables set.
    pub fn for_home(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            cwd: home.to_owned(),
            editor_dirs: OnceLock::new(),
            user_data_dir: home.join(".local/share"),
            user_cache_dir: home.join(".cache"),
            vars: HashMap::new(),
        }
    }

    #[cfg(test)]
    pub fn with_var(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }

    /// An empty variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        let value = self.vars.get(OsStr::new(name))?.to_str()?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub fn bool_var(&self, name: &str) -> Option<bool> {
        match self.var(name)?.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Some(true),
            "0" | "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        let value = self.vars.get(OsStr::new(name))?;
        (!value.is_empty()).then(|| self.absolute_path(Path::new(value)))
    }

    /// Resolves `~` and relative paths, as a shell would have.
    pub fn absolute_path(&self, path: &Path) -> PathBuf {
        let joined = match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.cwd.join(path),
        };
        joined.components().collect()
    }

    /// A path as people write it, with `~` for the home directory.
    pub fn display_path(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
            Ok(rest) => format!("~/{}", rest.display()),
            Err(_) => path.display().to_string(),
        }
    }

    /// Holds the archive, which is the only truth.
    pub fn data_dir(&self) -> PathBuf {
        self.path_var("DEJA_HOME")
            .unwrap_or_else(|| self.user_data_dir.join("deja"))
    }

    /// Holds only what can be rebuilt. Its name changes with the layout of anything in it.
    pub fn cache_dir(&self) -> PathBuf {
        // deja-vu replaces its own index folder whole, so ours goes beside it, never inside.
        let base = match self.path_var("DEJA_INDEX_DIR") {
            Some(theirs) => theirs.with_added_extension("deja"),
            None => self.user_cache_dir.join("deja"),
        };
        // Two archives must not share a cache.
        let archive = blake3::hash(self.data_dir().as_os_str().as_encoded_bytes());
        base.join(format!("v1-{}", &archive.to_hex()[..8]))
    }

    /// deja-vu's index folder, which is only ever read.
    pub fn deja_vu_index_dir(&self) -> PathBuf {
        self.path_var("DEJA_INDEX_DIR")
            .unwrap_or_else(|| self.home.join(".cache/deja/index.db"))
    }

    /// deja-vu's notes, which are only ever read.
    pub fn deja_vu_notes_file(&self) -> PathBuf {
        let on_windows = self.path_var("APPDATA").filter(|_| cfg!(windows));
        let data = self.path_var("XDG_DATA_HOME").or(on_windows);
        let data = data.unwrap_or_else(|| self.home.join(".local/share"));
        self.path_var("DEJA_NOTES_FILE")
            .unwrap_or_else(|| data.join("deja/notes.jsonl"))
    }

    /// The same on every platform, because deja-vu's privacy files are there.
    pub fn config_dir(&self) -> PathBuf {
        self.path_var("XDG_CONFIG_HOME")
            .unwrap_or_else(|| self.home.join(".config"))
            .join("deja")
    }
}
