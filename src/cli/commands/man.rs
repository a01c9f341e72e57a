//! `deja man`, which generates the man page from the clap definition.

use std::io::Write;

use anyhow::Result;
use clap::Command;
use clap_mangen::Man;

use crate::cli::ui::Ui;

/// Generate the man page
///
/// Read it with `deja man | man -l -`, or save it as ~/.local/share/man/man1/deja.1.
#[derive(clap::Args, Debug)]
pub struct ManArgs {}

/// Prints one page that covers all commands, so that there is only one file to install.
pub fn run(ui: &mut Ui, cli: Command, _: ManArgs) -> Result<()> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let page = Man::new(cli.clone());
    page.render_title(ui)?;
    page.render_name_section(ui)?;
    page.render_synopsis_section(ui)?;
    print_subcommand_sections(ui, &cli, "deja")
}

/// Prints a section for each visible command below `parent`, at any depth.
fn print_subcommand_sections(ui: &mut Ui, parent: &Command, parent_name: &str) -> Result<()> {
    for command in parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let name = format!("{parent_name} {}", command.get_name());
        let page = Man::new(command.clone());
        let mut roff = Vec::new();
        page.render_synopsis_section(&mut roff)?;
        page.render_description_section(&mut roff)?;
        page.render_options_section(&mut roff)?;
        // The command's own sections (`.SH`) become subsections (`.SS`) under its name.
        let body = String::from_utf8(roff)?.replace("\n.SH ", "\n.SS ");
        writeln!(ui, ".SH \"{}\"\n{body}", name.to_uppercase())?;
        print_subcommand_sections(ui, command, &name)?;
    }
    Ok(())
}
