//! Parses the patch formats in which models describe their edits to files.

use crate::model::FileChange;

/// A unified diff has this path on the side where the file does not exist.
const NO_FILE: &str = "/dev/null";

/// Parses the `*** Begin Patch` format, which OpenAI's models use in any agent. Each hunk, each new
/// file and each deleted file is one change.
pub fn parse_apply_patch(patch: &str) -> Vec<FileChange> {
    let mut changes: Vec<FileChange> = Vec::new();
    for line in patch.lines() {
        let header = line
            .strip_prefix("*** ")
            .and_then(|rest| rest.split_once(':'));
        match (header, changes.last_mut()) {
            (Some(("Add File", path)), _) => changes.push(FileChange {
                old: None,
                ..empty_edit(path)
            }),
            (Some(("Update File" | "Delete File", path)), _) => changes.push(empty_edit(path)),
            (Some(("Move to", path)), Some(current)) => path.trim().clone_into(&mut current.path),
            (_, Some(current)) if line.starts_with("@@") => {
                // The first hunk of a file fills the change that the file's header began.
                if has_lines(current) {
                    let next_hunk = empty_edit(&current.path);
                    changes.push(next_hunk);
                }
            }
            (_, Some(current)) => add_diff_line(current, line),
            (_, None) => {}
        }
    }
    changes
}

/// Parses a unified diff of one file. Each hunk is one change.
pub fn parse_unified_diff(path: &str, diff: &str) -> Vec<FileChange> {
    let hunks = diff.find("@@").map_or("", |start| &diff[start..]);
    parse_apply_patch(&format!("*** Update File: {path}\n{hunks}"))
}

/// Parses a unified diff of any number of files. Paths keep prefixes such as `b/`. The line counts of
/// hunks are not relied on, because models often get them wrong.
pub fn parse_multi_file_diff(diff: &str) -> Vec<FileChange> {
    let lines = Vec::from_iter(diff.lines());
    let headers = lines.windows(3).enumerate();
    let headers = Vec::from_iter(headers.filter_map(|(at, lines)| Some((at, diff_paths(lines)?))));
    let ends = headers.iter().skip(1).map(|(at, _)| *at);
    let mut changes = Vec::new();
    for (&(start, [old_path, new_path]), end) in headers.iter().zip(ends.chain([lines.len()])) {
        let path = if new_path == NO_FILE {
            old_path
        } else {
            new_path
        };
        let hunks = lines[start + 2..end].join("\n");
        for mut change in parse_unified_diff(path, &hunks) {
            change.old = change.old.filter(|_| old_path != NO_FILE);
            changes.push(change);
        }
    }
    changes
}

/// Returns a file's old and new path, if these lines are the start of its diff.
fn diff_paths<'a>(lines: &[&'a str]) -> Option<[&'a str; 2]> {
    let &[old, new, hunk] = lines else {
        return None;
    };
    let paths = [old.strip_prefix("--- ")?, new.strip_prefix("+++ ")?];
    // `diff` puts the file's time after a tab, and git quotes unusual names.
    let paths = paths.map(|path| path.split('\t').next().unwrap_or(path).trim_matches('"'));
    hunk.starts_with("@@").then_some(paths)
}

fn empty_edit(path: &str) -> FileChange {
    FileChange {
        path: path.trim().to_owned(),
        old: Some(String::new()),
        new: String::new(),
    }
}

fn has_lines(change: &FileChange) -> bool {
    !change.new.is_empty() || change.old.as_ref().is_some_and(|old| !old.is_empty())
}

/// Appends a line of a hunk to the old text, the new text or both, according to its sign.
fn add_diff_line(change: &mut FileChange, line: &str) {
    let (sign, text) = line.split_at_checked(1).unwrap_or(("", ""));
    let is_context = sign == " " || line.is_empty();
    if let Some(old) = &mut change.old
        && (is_context || sign == "-")
    {
        old.extend([text, "\n"]);
    }
    if is_context || sign == "+" {
        change.new.extend([text, "\n"]);
    }
}

/// Parses search-and-replace blocks: the old lines, `=======`, and the new lines, between two
/// markers. A block that is cut short is ignored.
pub fn parse_search_replace(path: &str, blocks: &str) -> Vec<FileChange> {
    let mut changes = Vec::new();
    // `old` is set from a block's start marker, and `new` from its divider.
    let (mut old, mut new): (Option<String>, Option<String>) = (None, None);
    for line in blocks.lines() {
        match (&mut old, &mut new) {
            (None, _) => old = is_block_start(line).then(String::new),
            (_, Some(new_text)) if is_block_end(line) => {
                changes.push(FileChange {
                    path: path.to_owned(),
                    old: old.take(),
                    new: std::mem::take(new_text),
                });
                new = None;
            }
            (_, None) if line == "=======" => new = Some(String::new()),
            // Roo starts a block with line numbers, and ends those with a row of dashes.
            (Some(old_text), None) if line == "-------" && old_text.starts_with(":start_line:") => {
                old_text.clear();
            }
            (_, Some(text)) | (Some(text), _) => text.extend([line, "\n"]),
        }
    }
    changes
}

/// Accepts the marker of a merge conflict, whatever its label, and Cline's `------- SEARCH`.
fn is_block_start(line: &str) -> bool {
    line.starts_with("<<<<<<< ") || (line.starts_with("---") && line.ends_with("- SEARCH"))
}

/// Accepts the marker of a merge conflict, whatever its label, and Cline's `+++++++ REPLACE`.
fn is_block_end(line: &str) -> bool {
    line.starts_with(">>>>>>> ") || (line.starts_with("+++") && line.ends_with("+ REPLACE"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_hunk_is_a_change_with_its_context() {
        let patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@ def f\n x\n-y\n\
            +z\n@@\n+é\n*** End of File\n*** Add File: n.md\n+hi\n*** Delete File: d\n*** End Patch";
        let changes = parse_apply_patch(patch);
        let seen = changes
            .iter()
            .map(|c| (&*c.path, c.old.as_deref(), &*c.new));
        assert_eq!(
            Vec::from_iter(seen),
            [
                ("b.py", Some("x\ny\n"), "x\nz\n"),
                ("b.py", Some(""), "é\n"),
                ("n.md", None, "hi\n"),
                ("d", Some(""), ""),
            ]
        );
    }

    #[test]
    fn each_dialect_of_search_and_replace_gives_the_same_change() {
        for blocks in [
            "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE",
            "<<<<<<< SEARCH\r\n:start_line:2\r\n-------\r\na\r\n=======\r\nb\r\n>>>>>>> REPLACE",
            "------- SEARCH\na\n=======\nb\n+++++++ REPLACE\n------- SEARCH\ncut short",
        ] {
            let (path, old, new) = ("f".into(), Some("a\n".into()), "b\n".into());
            assert_eq!(
                parse_search_replace("f", blocks),
                [FileChange { path, old, new }]
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_whole_diff_gives_back_both_texts(old in "([a折@ +-]{0,3}\n){0,6}", new in "([a折@ +-]{0,3}\n){0,6}") {
            prop_assume!(old != new);
            let diff = similar::TextDiff::from_lines(&old, &new);
            let diff = diff.unified_diff().context_radius(9).header("a", "b").to_string();
            prop_assert_eq!(parse_unified_diff("f", &diff), [FileChange { path: "f".into(), old: Some(old), new }]);
        }
    }
}
