//! Remembers why a background snapshot failed, so that `deja doctor` and the status line can show
//! it.

use std::fs;
use std::path::PathBuf;

use crate::util::env::Env;
use crate::util::files;

/// Saves the error of a background snapshot in the cache, replacing any earlier one.
pub fn record_failure(env: &Env, error: &anyhow::Error) -> anyhow::Result<()> {
    files::write_atomic(&failure_path(env), format!("{error:#}").as_bytes())
}

fn failure_path(env: &Env) -> PathBuf {
    env.cache_dir().join("capture-failure")
}

/// Returns the saved error, if the last background snapshot failed.
pub fn last_failure(env: &Env) -> Option<String> {
    fs::read_to_string(failure_path(env)).ok()
}

/// Removes the saved error.
pub fn clear_failure(env: &Env) {
    // The file exists only after a failure.
    let _ = fs::remove_file(failure_path(env));
}
