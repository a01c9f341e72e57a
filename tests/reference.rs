//! `docs/commands.md` is the program's own help.

use std::path::Path;

use crate::support::Home;

const UPDATE: &str = "UPDATE_DOCS=1 cargo test reference";

fn describe(home: &Home, command: &str, page: &mut String) {
    let help = home.ok(&format!("help {command}")).stdout;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let heading = format!("deja {command}");
    let (heading, help) = (heading.trim_end(), lines.join("\n"));
    *page += &format!("\n## {heading}\n\n```text\n{help}\n```\n");

    let listed = lines.iter().skip_while(|line| **line != "Commands:");
    let listed = listed.skip(1).take_while(|line| !line.is_empty());
    // A description that wraps is indented further.
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        describe(home, format!("{command} {name}").trim_start(), page);
    }
}

#[test]
fn the_command_reference_is_current() {
    let mut page = format!(
        "# Commands\n\nThis page is what `deja help` prints. `{UPDATE}` writes it again.\n"
    );
    describe(Home::new().set("COLUMNS", "100"), "", &mut page);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "docs/commands.md is stale; run `{UPDATE}`");
}
