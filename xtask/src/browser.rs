//! `cargo xtask browser`: `deja view` and the MiniMax panel in Chromium. The tests themselves are in `xtask/js`.

use std::path::Path;

use anyhow::Result;

use crate::support::{home_with_recordings, run_node};

/// The sessions that the page is tested on: a folder under `fixtures`, and its place in a home.
pub const RECORDINGS: &[(&str, &str)] = &[
    ("claude/basic/.claude", ".claude"),
    ("claude/branches/.claude", ".claude"),
    ("claude/wired/.claude", ".claude"),
    ("kimi/2.1.0/btw/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/chat/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/compact-undo/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/fork/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/hooks/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/subagent/sessions", ".kimi-code/sessions"),
    ("kimi/2.1.0/tools/sessions", ".kimi-code/sessions"),
];

pub fn run(deja: &Path) -> Result<()> {
    let home = home_with_recordings(RECORDINGS)?;
    run_node(&["--test", "view.test.js"], deja, home.path())?;
    #[cfg(unix)]
    crate::minimax_panel::run_node_with_mock(&["--test", "minimax-panel.test.js"], deja)?;
    Ok(())
}
