//! A block of deja's at the end of a YAML file. The file is edited as text: it can hold tags that
//! only its agent knows.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::text;

/// An empty list cannot stand beside items, and the file cannot be without one.
const EMPTY_LIST: [&str; 2] = ["[]", "# [] (while deja has entries here)"];

/// From the start of the block's first line to the start of its last.
fn find_block(text: &str, name: &str) -> Result<Option<Range<usize>>> {
    let at =
        |marker: &str| text::lines_with_offsets(text).find(|(_, line)| line.starts_with(marker));
    let [start, end] = ["start", "end"].map(|edge| at(&format!("# deja {name}:{edge}")));
    match (start, end) {
        (Some((start, _)), Some((end, _))) if start < end => Ok(Some(start..end)),
        (None, None) => Ok(None),
        _ => bail!("one of the lines `# deja {name}:start` and `# deja {name}:end` is missing"),
    }
}

pub fn block_text<'a>(text: &'a str, name: &str) -> Result<Option<&'a str>> {
    Ok(find_block(text, name)?.map(|span| &text[span]))
}

fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_content = |line: &str| !line.is_empty() && !line.starts_with('#') && line != "---";
    text::lines_with_offsets(text).filter(move |(_, line)| is_content(line.trim()))
}

pub fn add(text: &str, name: &str, note: &str, body: &str) -> Result<String> {
    let (old, others) = (find_block(text, name)?, remove(text, name)?);
    let first = content_lines(&others).next().map_or("", |(_, line)| line);
    let is_empty_list = first.starts_with(EMPTY_LIST[0]);
    ensure!(
        is_empty_list || !first.trim_start().starts_with(['[', '{']),
        "it is written in brackets; write it with one entry to a line"
    );
    let indent = text::indent_at(first, 0);
    for (key, value) in body.lines().filter_map(|line| line.split_once(": ")) {
        let set = |(_, line): (usize, &str)| {
            let theirs = line
                .strip_prefix(indent)?
                .strip_prefix(key)?
                .strip_prefix(':')?;
            Some(theirs.trim() != value)
        };
        let is_setting = !key.starts_with(['-', ' ']);
        ensure!(
            !is_setting || content_lines(&others).find_map(set) != Some(true),
            "it already sets `{key}`, which deja would need"
        );
    }
    let body: String = body.lines().map(|l| format!("{indent}{l}\n")).collect();
    let block = format!("# deja {name}:start {note}\n{body}");
    let mut text = text.to_owned();
    match old {
        Some(span) => text.replace_range(span, &block.replace('\n', text::line_ending(&others))),
        None => {
            if let Some((at, _)) = content_lines(&others).next().filter(|_| is_empty_list) {
                text.replace_range(at..at + EMPTY_LIST[0].len(), EMPTY_LIST[1]);
            }
            text::append_block(&mut text, &format!("{block}# deja {name}:end"));
        }
    }
    Ok(text)
}

pub fn remove(text: &str, name: &str) -> Result<String> {
    let mut text = text.to_owned();
    if let Some(span) = find_block(&text, name)? {
        text::remove_block(&mut text, span.start, span.end);
        // What separated our first block from our second.
        if span.start == 0 && text.trim_start().starts_with("# deja ") {
            text = text.trim_start().to_owned();
        }
        if content_lines(&text).next().is_none() {
            text = text.replacen(EMPTY_LIST[1], EMPTY_LIST[0], 1);
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_come_and_go_without_a_trace() {
        for mine in [
            "",
            "# Mine\r\n[]\r\n",
            "[]",
            "  - id: a # why\n    x: !!js b()\n",
        ] {
            let one = add(mine, "mcp", "", "- id: m").unwrap();
            let both = add(&one, "hooks", "", "- id: h").unwrap();
            assert_eq!(add(&both, "mcp", "", "- id: m").unwrap(), both);
            let items = content_lines(&both).filter(|(_, line)| line.contains("- id"));
            let indents = Vec::from_iter(items.map(|(_, line)| line.find('-')));
            assert!(indents.windows(2).all(|pair| pair[0] == pair[1]), "{both}");
            assert!(!content_lines(&both).any(|(_, line)| line == "[]"));
            let left = remove(&remove(&both, "mcp").unwrap(), "hooks").unwrap();
            assert_eq!(left, mine);
        }
    }

    #[test]
    fn a_setting_of_the_users_is_not_overridden() {
        assert!(add("on: true\n", "x", "", "on: true").is_ok());
        let error = add("load: mine\n", "x", "", "load: ours").unwrap_err();
        assert!(error.to_string().contains("already sets `load`"));
    }
}
