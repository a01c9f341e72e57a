//! The process's directories and environment variables, and the paths that deja derives from them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::platform;

/// A copy of the process's environment. It is captured once and passed to whatever needs it, so
/// that a test can supply its own.
#[derive(Clone, Debug)]
pub struct Env {
    pub home: PathBuf,
    pub cwd: PathBuf,
    /// The data folders of VS Code and similar editors. Several agents need them, so they are
    /// looked for only once.
    pub editor_dirs: OnceLock<Vec<PathBuf>>,
    /// The platform's folder for application data, such as `~/.local/share`.
    user_data_dir: PathBuf,
    /// The platform's folder for caches, such as `~/.cache`.
    user_cache_dir: PathBuf,
    vars: HashMap<OsString, OsString>,
}

impl Env {
    pub fn from_process() -> Result<Self> {
        let home = platform::home_dir().context("cannot find the home directory; set HOME")?;
        let mut env = Self::for_home(&home);
        let vars = std::env::vars_os().map(|(name, value)| (platform::variable_key(&name), value));
        env.vars = vars.collect();
        // A hook can run in a directory that has just been deleted.
        env.cwd = std::env::current_dir().unwrap_or(home);
        env.user_data_dir = platform::data_dir().unwrap_or(env.user_data_dir);
        env.user_cache_dir = platform::cache_dir().unwrap_or(env.user_cache_dir);
        Ok(env)
    }

    /// Creates an environment with the given home directory and no variables.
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
        self.vars
            .insert(platform::variable_key(name.as_ref()), value.into());
        self
    }

    fn raw_var(&self, name: &str) -> Option<&OsString> {
        self.vars.get(&platform::variable_key(OsStr::new(name)))
    }

    /// Returns a variable's value, trimmed. An empty variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        let value = self.raw_var(name)?.to_str()?.trim();
        (!value.is_empty()).then_some(value)
    }

    /// Iterates over the names of the variables, in no particular order.
    pub fn var_names(&self) -> impl Iterator<Item = &str> {
        self.vars.keys().filter_map(|name| name.to_str())
    }

    /// Reads a variable as a boolean. An unrecognised value counts as unset.
    pub fn bool_var(&self, name: &str) -> Option<bool> {
        match self.var(name)?.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Some(true),
            "0" | "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    /// Reads a variable as a path, and makes it absolute.
    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        let value = self.raw_var(name)?;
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

    /// Formats a path for display, with `~` for the home directory.
    pub fn display_path(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
            Ok(rest) => format!("~/{}", platform::with_forward_slashes(rest)),
            Err(_) => path.display().to_string(),
        }
    }

    /// Returns the folder that holds the archive, which cannot be rebuilt from anything else.
    pub fn data_dir(&self) -> PathBuf {
        self.path_var("DEJA_HOME")
            .unwrap_or_else(|| self.user_data_dir.join("deja"))
    }

    /// Returns the folder for data that can be rebuilt, such as the index. Its name stays the same
    /// when a file's layout changes, so that no old copy of forgotten text is left beside it.
    pub fn cache_dir(&self) -> PathBuf {
        // deja-vu replaces its own index folder whole, so ours goes beside it, never inside.
        let base = match self.path_var("DEJA_INDEX_DIR") {
            Some(deja_vu_index) => deja_vu_index.with_added_extension("deja"),
            None => self.user_cache_dir.join("deja"),
        };
        base.join(format!("v1-{}", self.archive_hash()))
    }

    /// Returns the folder for what belongs to this machine. It is apart from the archive, so that
    /// restoring or copying that leaves this alone, and from the cache, which users may delete.
    pub fn state_dir(&self) -> PathBuf {
        self.path_var("XDG_STATE_HOME")
            .unwrap_or_else(|| self.home.join(".local/state"))
            .join("deja")
    }

    /// Returns the folder for the backup of the catalog.
    pub fn catalog_backup_dir(&self) -> PathBuf {
        self.state_dir()
            .join(format!("catalog-{}", self.archive_hash()))
    }

    /// Returns a short hash of the archive's path, so that two archives share no folder.
    fn archive_hash(&self) -> String {
        let hash = blake3::hash(self.data_dir().as_os_str().as_encoded_bytes());
        hash.to_hex()[..8].to_owned()
    }

    /// Returns the index folder of deja-vu, deja's predecessor. deja only reads it.
    pub fn deja_vu_index_dir(&self) -> PathBuf {
        self.path_var("DEJA_INDEX_DIR")
            .unwrap_or_else(|| self.home.join(".cache/deja/index.db"))
    }

    /// Returns the notes file of deja-vu. deja only reads it.
    pub fn deja_vu_notes_file(&self) -> PathBuf {
        let app_data = self.path_var("APPDATA").filter(|_| cfg!(windows));
        let data = self.path_var("XDG_DATA_HOME").or(app_data);
        let data = data.unwrap_or_else(|| self.home.join(".local/share"));
        self.path_var("DEJA_NOTES_FILE")
            .unwrap_or_else(|| data.join("deja/notes.jsonl"))
    }

    /// Returns the folder of the settings. It is the same on every platform, because deja-vu's
    /// privacy files are there.
    pub fn config_dir(&self) -> PathBuf {
        self.path_var("XDG_CONFIG_HOME")
            .unwrap_or_else(|| self.home.join(".config"))
            .join("deja")
    }
}
