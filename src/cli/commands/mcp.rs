//! `deja mcp`, which runs the MCP server.

use anyhow::Result;

use crate::util::env::Env;

/// Run the MCP server on standard input and output
///
/// Agents start this command themselves to search the history over the Model Context Protocol.
/// `deja install` adds it to their configuration.
#[derive(clap::Args, Debug)]
pub struct McpArgs {}

pub fn run(env: &Env, _: McpArgs) -> Result<()> {
    crate::mcp::serve(env)
}
