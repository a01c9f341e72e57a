//! Checks that every relative link in the documentation leads to a file and a heading.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = walkdir::WalkDir::new(root.join("docs")).into_iter();
    let docs = docs.map(|entry| entry.unwrap().into_path());
    let others = ["README.md", "CONTRIBUTING.md", "fixtures/README.md"].map(|name| root.join(name));
    let is_markdown = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "md");
    docs.filter(is_markdown).chain(others).collect()
}

/// Returns the anchors that GitHub makes from a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let markdown = fs::read_to_string(page).unwrap();
    let headings = markdown.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let mut anchor = heading.trim_start_matches(['#', ' ']).replace(' ', "-");
        anchor.retain(|c| c.is_alphanumeric() || "-_".contains(c));
        anchor.to_lowercase()
    };
    headings.map(anchor).collect()
}

#[test]
fn every_relative_link_has_a_target() {
    let mut broken = Vec::new();
    for page in pages() {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let has_anchor = || anchor.is_empty() || anchors(&target).contains(&anchor.to_owned());
            if !(dest_url.contains("://") || target.exists() && has_anchor()) {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}
