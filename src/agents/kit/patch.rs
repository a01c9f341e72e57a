//! The `*** Begin Patch` format, in which OpenAI's models edit files in any agent.

use crate::model::FileChange;

/// One change for each hunk, each new file and each deleted one.
pub fn parse_apply_patch(patch: &str) -> Vec<FileChange> {
    let mut changes: Vec<FileChange> = Vec::new();
    let open = |changes: &mut Vec<FileChange>, path: &str, is_edit: bool| {
        changes.push(FileChange {
            path: path.trim().to_owned(),
            old: is_edit.then(String::new),
            new: String::new(),
        });
    };
    for line in patch.lines() {
        let header = line.strip_prefix("*** ").and_then(|l| l.split_once(':'));
        match (header, changes.last_mut()) {
            (Some(("Add File", path)), _) => open(&mut changes, path, false),
            (Some(("Update File" | "Delete File", path)), _) => open(&mut changes, path, true),
            (Some(("Move to", path)), Some(last)) => path.trim().clone_into(&mut last.path),
            (_, Some(last)) if line.starts_with("@@") => {
                if !last.new.is_empty() || last.old.as_ref().is_some_and(|old| !old.is_empty()) {
                    let path = last.path.clone();
                    open(&mut changes, &path, true);
                }
            }
            (_, Some(last)) => add_line(last, line),
            (_, None) => {}
        }
    }
    changes
}

/// The hunks of a unified diff of one file.
pub fn parse_unified_diff(path: &str, diff: &str) -> Vec<FileChange> {
    let hunks = diff.find("@@").map_or("", |start| &diff[start..]);
    parse_apply_patch(&format!("*** Update File: {path}\n{hunks}"))
}

/// Blocks of old and new lines between the marks of a merge conflict, whatever their labels, or
/// between Cline's marks of dashes and plus signs.
pub fn parse_search_replace(path: &str, blocks: &str) -> Vec<FileChange> {
    let mut changes = Vec::new();
    let (mut old, mut new): (Option<String>, Option<String>) = (None, None);
    for line in blocks.lines() {
        let is_mark = |conflict: &str, signs: &str, label: &str| {
            line.starts_with(conflict) || line.starts_with(signs) && line.ends_with(label)
        };
        match (&mut old, &mut new) {
            (None, _) => old = is_mark("<<<<<<< ", "---", "- SEARCH").then(String::new),
            (_, Some(text)) if is_mark(">>>>>>> ", "+++", "+ REPLACE") => {
                changes.push(FileChange {
                    path: path.to_owned(),
                    old: old.take(),
                    new: std::mem::take(text),
                });
                new = None;
            }
            (_, None) if line == "=======" => new = Some(String::new()),
            // Roo gives line numbers first, and ends them with a rule.
            (Some(text), None) if line == "-------" && text.starts_with(":start_line:") => {
                text.clear();
            }
            (_, Some(text)) | (Some(text), _) => text.extend([line, "\n"]),
        }
    }
    changes
}

fn add_line(change: &mut FileChange, line: &str) {
    let (sign, text) = line.split_at_checked(1).unwrap_or(("", ""));
    let is_context = sign == " " || line.is_empty();
    if let Some(old) = change.old.as_mut().filter(|_| is_context || sign == "-") {
        old.extend([text, "\n"]);
    }
    if is_context || sign == "+" {
        change.new.extend([text, "\n"]);
    }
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
