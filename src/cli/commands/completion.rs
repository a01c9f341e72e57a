//! `deja completion`, which generates a shell completion script from the clap definition.

use std::io::Write;

use anyhow::Result;
use clap_complete::Shell;

use crate::cli::ui::Ui;

/// Generate a shell completion script
///
/// For example, to enable tab completion in bash, add `source <(deja completion bash)` to
/// ~/.bashrc.
#[derive(clap::Args, Debug)]
pub struct CompletionArgs {
    /// The shell to generate the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(ui: &mut Ui, mut cli: clap::Command, args: CompletionArgs) -> Result<()> {
    // The script is buffered, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "deja", &mut script);
    Ok(ui.write_all(&script)?)
}
