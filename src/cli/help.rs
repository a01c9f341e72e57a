//! The layout of `deja --help`, which lists the commands under headings.

use clap::Command;

use super::commands::definition_of;
use super::output::styles::BOLD;

/// Each entry is a heading and the commands under it, in the order shown.
const GROUPS: &[(&str, &[&str])] = &[
    (
        "Getting started",
        &["install", "search", "log", "show", "resume"],
    ),
    ("Catch up", &["brief", "wip", "recap"]),
    (
        "Look up past work",
        &[
            "blame", "how", "fix", "files", "friction", "restore", "memory",
        ],
    ),
    (
        "Browse sessions and statistics",
        &["browse", "view", "last", "stats", "statusline"],
    ),
    (
        "Notes, handoff and export",
        &[
            "remember", "promote", "mute", "unmute", "ctx", "handoff", "share", "export",
        ],
    ),
    (
        "Organise sessions and notes",
        &["name", "star", "unstar", "tag", "untag", "pin", "unpin"],
    ),
    (
        "Sync and privacy",
        &["sync", "exclude", "forget", "secrets", "scrub"],
    ),
    (
        "Manage the archive",
        &[
            "snapshot", "embed", "import", "sources", "project", "doctor", "verify", "gc",
            "reclaim",
        ],
    ),
];

/// The heading of the commands that [`GROUPS`] does not name.
const OTHER_HEADING: &str = "Other commands";

/// Replaces clap's flat list of commands in the top-level help with a grouped one.
pub fn with_grouped_commands(cli: Command) -> Command {
    let mut groups = String::new();
    for (heading, names) in GROUPS {
        let commands = names.iter().filter_map(|name| definition_of(&cli, name));
        groups += &format_group(heading, commands);
    }
    let others = cli.get_subcommands().filter(|command| !is_grouped(command));
    let others = others.filter_map(|command| definition_of(&cli, command.get_name()));
    groups += &format_group(OTHER_HEADING, others);
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n\
         {groups}{BOLD}Options:{BOLD:#}\n{{options}}{{after-help}}\n"
    ))
}

fn is_grouped(command: &Command) -> bool {
    let name = command.get_name();
    GROUPS.iter().any(|(_, names)| names.contains(&name))
}

/// Formats a heading, one line for each command, and a blank line.
fn format_group(heading: &str, commands: impl Iterator<Item = Command>) -> String {
    let mut text = format!("{BOLD}{heading}:{BOLD:#}\n");
    for command in commands {
        let about = command.get_about().map(ToString::to_string);
        text += &format!(
            "  {:11} {}\n",
            command.get_name(),
            about.unwrap_or_default()
        );
    }
    text + "\n"
}
