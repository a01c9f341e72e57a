//! Finds the change to a file in a reply, in each of aider's edit formats.

use std::ops::RangeInclusive;
use std::path::Path;

use serde_json::{Value, json};

use crate::agents::kit::patch;
use crate::model::FileChange;

/// The elements that aider uses as fences when a file in the chat contains backticks.
const FENCE_TAGS: &[&str] = &["source", "code", "pre", "codeblock", "sourcecode"];

/// aider accepts markers of these lengths, because models miscount them.
const MARKER_LENGTHS: RangeInclusive<usize> = 5..=9;

/// Returns the tool's name and the arguments of the call that stands for an applied edit.
pub fn applied_edit(reply: &str, path: &str) -> (&'static str, Value) {
    let blocks = fenced_blocks(reply);
    let edits = if reply.lines().any(is_search_marker) {
        search_replace_edits(reply, path)
    } else if reply.contains("*** Begin Patch") {
        to_edits(patch::parse_apply_patch(reply), path)
    } else {
        let hunks = unified_diff_hunks(&blocks, path);
        if hunks.is_empty()
            && let Some(content) = whole_file(&blocks, path)
        {
            return ("write", json!({"path": path, "content": content}));
        }
        to_edits(patch::parse_unified_diff(path, &hunks), path)
    };
    ("edit", json!({"path": path, "edits": edits}))
}

fn to_edits(changes: Vec<FileChange>, path: &str) -> Vec<Value> {
    let own = changes.into_iter().filter(|change| change.path == path);
    own.map(|change| json!({"old_string": change.old, "new_string": change.new}))
        .collect()
}

/// A block of code in a reply.
struct FencedBlock<'a> {
    /// The line above the block, without Markdown. It names the file in the `whole` format.
    heading: &'a str,
    is_diff: bool,
    lines: Vec<&'a str>,
}

fn fenced_blocks(reply: &str) -> Vec<FencedBlock<'_>> {
    let (mut blocks, mut previous) = (Vec::new(), "");
    let mut lines = reply.lines();
    while let Some(line) = lines.next() {
        let Some(end) = closing_fence(line) else {
            previous = line;
            continue;
        };
        blocks.push(FencedBlock {
            heading: std::mem::take(&mut previous).trim_matches(['`', '*', '#', ':', ' ']),
            is_diff: line.trim_start_matches('`').trim() == "diff",
            lines: lines
                .by_ref()
                .take_while(|line| line.trim_end() != end)
                .collect(),
        });
    }
    blocks
}

/// Returns the line that closes a block, or `None` if this line does not open one.
fn closing_fence(line: &str) -> Option<String> {
    if line.starts_with("```") {
        return Some(line.chars().take_while(|&c| c == '`').collect());
    }
    let (tag, _) = line.strip_prefix('<')?.split_once('>')?;
    FENCE_TAGS.contains(&tag).then(|| format!("</{tag}>"))
}

/// Returns a file's content in the `whole` format. With one file in the chat, aider also accepts a
/// block that has no name.
fn whole_file(blocks: &[FencedBlock], path: &str) -> Option<String> {
    let last_named = |name: &str| blocks.iter().rfind(|block| block.heading == name);
    let block = last_named(path)
        .or_else(|| last_named(Path::new(path).file_name()?.to_str()?))
        .or(blocks
            .first()
            .filter(|block| blocks.len() == 1 && !block.is_diff))?;
    Some(block.lines.join("\n") + "\n")
}

/// Returns a file's hunks in the `udiff` format. A block without a header continues the last file.
fn unified_diff_hunks(blocks: &[FencedBlock], path: &str) -> String {
    let (mut hunks, mut is_own) = (String::new(), false);
    for block in blocks.iter().filter(|block| block.is_diff) {
        let mut lines = block.lines.iter().peekable();
        while let Some(line) = lines.next() {
            if line.starts_with("--- ")
                && let Some(header) = lines.next_if(|next| next.starts_with("+++ "))
            {
                let name = header.trim_start_matches('+').trim();
                is_own = name == path || name.strip_prefix("b/") == Some(path);
            } else if is_own {
                hunks.extend([*line, "\n"]);
            }
        }
    }
    hunks
}

/// Returns the word after one of the markers of a SEARCH/REPLACE block, which is made of `symbol`.
fn marker_label(line: &str, symbol: char) -> Option<&str> {
    let line = line.trim();
    let label = line.trim_start_matches(symbol);
    MARKER_LENGTHS
        .contains(&(line.len() - label.len()))
        .then(|| label.trim_matches([' ', '>']))
}

/// Returns whether a line opens a SEARCH/REPLACE block. Early releases say ORIGINAL and UPDATED.
fn is_search_marker(line: &str) -> bool {
    matches!(marker_label(line, '<'), Some("SEARCH" | "ORIGINAL"))
}

/// Returns a reply's SEARCH/REPLACE blocks for one file. Each follows its file's name and a code
/// fence. A block without a name continues the last file.
fn search_replace_edits(reply: &str, path: &str) -> Vec<Value> {
    let is_divider = |line: &str| marker_label(line, '=') == Some("");
    let is_end = |line: &str| matches!(marker_label(line, '>'), Some("REPLACE" | "UPDATED"));
    let (mut edits, mut headings, mut is_own) = (Vec::new(), Vec::new(), false);
    let mut lines = reply.split_inclusive('\n');
    while let Some(line) = lines.next() {
        if !is_search_marker(line) {
            headings.push(line);
            continue;
        }
        is_own = names_file(&headings, path).unwrap_or(is_own);
        headings.clear();
        let old: String = lines
            .by_ref()
            .take_while(|line| !is_divider(line))
            .collect();
        let new: String = lines.by_ref().take_while(|line| !is_end(line)).collect();
        if is_own {
            edits.push(json!({"old_string": old, "new_string": new}));
        }
    }
    edits
}

/// Returns whether the lines above a block name `path` or another file, or `None` if they name none.
fn names_file(lines_above: &[&str], path: &str) -> Option<bool> {
    let nearest = lines_above.iter().rev().take(3);
    let unfenced = nearest.filter(|line| closing_fence(line).is_none());
    let mut names = unfenced.map(|line| line.trim().trim_matches(['`', '*', '#', ':', ' ']));
    names.find_map(|name| {
        let is_own = !name.is_empty() && Path::new(path).ends_with(name);
        let is_file_name = !name.is_empty() && !name.contains([' ', '<']) && !name.ends_with('.');
        (is_own || is_file_name).then_some(is_own)
    })
}
