//! The top of `deja --help`, and the completions and the man page that are made from the same parser.

use std::io::Write;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use super::ui::{BOLD, Ui};

/// A command that is in none of these is listed under the last.
const GROUPS: [(&str, &[&str]); 7] = [
    (
        "Start here",
        &["install", "search", "log", "show", "resume"],
    ),
    (
        "Ask the history",
        &["blame", "how", "fix", "files", "friction", "restore"],
    ),
    (
        "Look around",
        &["browse", "view", "last", "stats", "statusline"],
    ),
    (
        "Carry work over",
        &["remember", "promote", "ctx", "handoff", "share", "export"],
    ),
    ("Machines and privacy", &["sync", "forget", "scrub"]),
    (
        "The archive",
        &[
            "snapshot", "import", "sources", "project", "doctor", "verify", "gc",
        ],
    ),
    ("More", &[]),
];

pub fn grouped(cli: Command) -> Command {
    let mut text = String::new();
    for (heading, names) in GROUPS {
        let is_loose = |command: &&Command| {
            GROUPS
                .iter()
                .all(|(_, names)| !names.contains(&command.get_name()))
        };
        let loose = cli
            .get_subcommands()
            .filter(|command| names.is_empty() && is_loose(command));
        text += &format!("{BOLD}{heading}:{BOLD:#}\n");
        for command in names
            .iter()
            .filter_map(|name| cli.find_subcommand(name))
            .chain(loose)
        {
            let about = command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            text += &format!("  {:11} {about}\n", command.get_name());
        }
        text.push('\n');
    }
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{text}{BOLD}Options:{BOLD:#}\n{{options}}{{after-help}}\n"))
}

/// Print a completion script for your shell
///
/// For example, put `source <(deja completion bash)` in ~/.bashrc.
#[derive(clap::Args, Debug)]
pub struct CompletionArgs {
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Print the man page
///
/// Read it with `deja man | man -l -`, or save it as ~/.local/share/man/man1/deja.1.
#[derive(clap::Args, Debug)]
pub struct ManArgs {}

pub fn completion(ui: &mut Ui, mut cli: Command, args: CompletionArgs) -> Result<()> {
    // Into memory, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "deja", &mut script);
    Ok(ui.write_all(&script)?)
}

/// One page for all commands, so that there is one file to install.
pub fn man(ui: &mut Ui, cli: Command) -> Result<()> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let page = clap_mangen::Man::new(cli.clone());
    page.render_title(ui)?;
    page.render_name_section(ui)?;
    page.render_synopsis_section(ui)?;
    cli.get_subcommands()
        .try_for_each(|command| section(ui, command, "deja"))
}

fn section(ui: &mut Ui, command: &Command, above: &str) -> Result<()> {
    let (name, page, mut roff) = (
        format!("{above} {}", command.get_name()),
        clap_mangen::Man::new(command.clone()),
        Vec::new(),
    );
    page.render_synopsis_section(&mut roff)?;
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    writeln!(
        ui,
        ".SH \"{}\"\n{}",
        name.to_uppercase(),
        String::from_utf8(roff)?.replace("\n.SH ", "\n.SS ")
    )?;
    command
        .get_subcommands()
        .filter(|below| !below.is_hide_set())
        .try_for_each(|below| section(ui, below, &name))
}
