//! Runs the scripts that test and photograph the MiniMax panel, with a mock of MiniMax's services.

use std::fs;
use std::path::Path;

use anyhow::Result;
use minimax_mock::{Client, Mock};
use tempfile::TempDir;

use crate::support::run_node;

/// Runs Node in a home where MiniMax Code is signed in to the mock. The file `mock-url` there tells
/// `minimax-harness.js` where the mock is.
pub fn run_node_with_mock(args: &[&str], deja: &Path) -> Result<()> {
    let (home, mock) = (TempDir::new()?, Mock::start());
    Client::sign_in(&mock, &home.path().join(".minimax"), "cn");
    fs::write(home.path().join("mock-url"), mock.url())?;
    run_node(args, deja, home.path())
}
