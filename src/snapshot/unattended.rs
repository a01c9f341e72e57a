//! Remembers why a snapshot failed that nobody was watching.

use std::fs;
use std::path::PathBuf;

use crate::util::env::Env;

pub fn record_failure(env: &Env, error: &anyhow::Error) -> anyhow::Result<()> {
    crate::util::files::write_atomic(&failure_path(env), format!("{error:#}").as_bytes())
}

fn failure_path(env: &Env) -> PathBuf {
    env.cache_dir().join("capture-failure")
}

/// Why the last automatic capture failed, if it did.
pub fn last_failure(env: &Env) -> Option<String> {
    fs::read_to_string(failure_path(env)).ok()
}

pub fn clear_failure(env: &Env) {
    // It is absent unless a capture has failed.
    let _ = fs::remove_file(failure_path(env));
}
