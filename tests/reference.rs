//! Generates `docs/reference/commands.md` from `deja help`, and fails if the page is out of date.
//!
//! The unit tests in `src/cli/tests.rs` check separately that the page is complete.

use std::path::Path;

use crate::support::Home;

const PAGE_PATH: &str = "docs/reference/commands.md";
const UPDATE_COMMAND: &str = "UPDATE_DOCS=1 cargo test reference";

/// The sections of a help text whose entries are not commands.
const ARGUMENT_HEADINGS: [&str; 3] = ["Arguments:", "Options:", "Filters:"];

/// The help of one command.
struct CommandHelp {
    /// The words that run the command, such as `deja sync init`.
    name: String,
    text: String,
}

/// Appends the help of a command, and then that of every command below it.
fn collect_help(home: &Home, name: &str, commands: &mut Vec<CommandHelp>) {
    let output = home.ok(&name.replacen("deja", "help", 1)).stdout;
    let lines: Vec<_> = output.trim_end().lines().map(str::trim_end).collect();
    commands.push(CommandHelp {
        name: name.to_owned(),
        text: lines.join("\n"),
    });
    for subcommand in listed_subcommands(&lines) {
        collect_help(home, &format!("{name} {subcommand}"), commands);
    }
}

/// Returns the commands that a help text lists. `deja help` has several headings of commands, and
/// a command with subcommands has one.
fn listed_subcommands<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut names = Vec::new();
    let mut is_in_command_list = false;
    for line in lines.iter().skip_while(|line| !line.starts_with("Usage:")) {
        if let Some(entry) = line.strip_prefix("  ") {
            // The rest of a wrapped description is indented further, so its name is empty.
            let name = entry.split(' ').next().unwrap_or_default();
            if is_in_command_list && !["", "help"].contains(&name) {
                names.push(name);
            }
        } else if !line.is_empty() {
            is_in_command_list = line.ends_with(':') && !ARGUMENT_HEADINGS.contains(line);
        }
    }
    names
}

/// Formats the page: an introduction, a table of contents, and a section for each command.
fn render_page(commands: &[CommandHelp]) -> String {
    let mut page = format!(
        "# Command reference\n\n\
         This page lists every command and option, as `deja help <command>` prints them.\n\
         It is generated: edit the help text in `src/cli/`, then run `{UPDATE_COMMAND}`.\n\n\
         | Command | Description |\n|---|---|\n"
    );
    for CommandHelp { name, text } in commands {
        let anchor = name.replace(' ', "-");
        let first_paragraph = text.lines().take_while(|line| !line.is_empty());
        let summary = first_paragraph.collect::<Vec<_>>().join(" ");
        page += &format!("| [`{name}`](#{anchor}) | {summary} |\n");
    }
    for CommandHelp { name, text } in commands {
        let is_nested = name.split(' ').count() > 2;
        let heading_level = if is_nested { "###" } else { "##" };
        page += &format!("\n{heading_level} {name}\n\n```text\n{text}\n```\n");
    }
    page
}

#[test]
fn the_command_reference_is_current() {
    let mut commands = Vec::new();
    collect_help(Home::new().set("COLUMNS", "100"), "deja", &mut commands);
    let page = render_page(&commands);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(PAGE_PATH);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|saved| saved == page);
    assert!(is_current, "{PAGE_PATH} is stale; run `{UPDATE_COMMAND}`");
}
