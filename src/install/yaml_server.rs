//! deja's entry among the MCP servers in a YAML file. It is found by its place, since these agents
//! rewrite the file without comments.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::text;

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// The line `key:` among those of `within` that are indented least, and all the lines below it.
fn find_mapping(text: &str, within: Range<usize>, key: &str) -> Option<Range<usize>> {
    let lines =
        text::lines_with_offsets(text).filter(|(at, line)| within.contains(at) && is_content(line));
    let (mut lines, depth) = (lines.peekable(), |at: usize| {
        text::indent_at(text, at).len()
    });
    let level = depth(lines.peek()?.0);
    let is_key = |line: &str| {
        line.trim_start()
            .split(':')
            .next()
            .map(|name| name.trim_matches(['"', '\'']))
            == Some(key)
    };
    let (start, _) = lines.find(|(at, line)| depth(*at) == level && is_key(line))?;
    let below =
        lines.take_while(|(at, line)| depth(*at) > level || line.trim_start().starts_with("- "));
    Some(start..text::line_end(text, below.last().map_or(start, |(at, _)| at)))
}

fn mapping_body(text: &str, mapping: &Range<usize>) -> Range<usize> {
    text::line_end(text, mapping.start)..mapping.end
}

fn find_server_entry(text: &str, key: &str) -> Option<Range<usize>> {
    find_mapping(
        text,
        mapping_body(text, &find_mapping(text, 0..text.len(), key)?),
        "deja",
    )
}

/// The value that the entry has where the template has `{deja}`, and the lines that hold it.
fn find_program(text: &str, key: &str, template: &str) -> Option<(String, Range<usize>)> {
    let field = template
        .lines()
        .find_map(|line| line.strip_suffix(": {deja}"))?;
    let lines = find_mapping(
        text,
        mapping_body(text, &find_server_entry(text, key)?),
        field,
    )?;
    let value = text[lines.clone()].split_once(':')?.1.trim();
    let plain = || value.trim_matches('\'').replace("''", "'");
    Some((
        serde_json::from_str(value).unwrap_or_else(|_| plain()),
        lines,
    ))
}

pub fn configured_program(text: &str, key: &str, template: &str) -> Option<String> {
    find_program(text, key, template).map(|(path, _)| path)
}

pub fn add(text: &str, key: &str, template: &str, path: &str) -> Result<String> {
    let (quoted, newline) = (serde_json::json!(path).to_string(), text::line_ending(text));
    let mut text = text.to_owned();
    // Only the path, so that the user's other settings stay.
    if let Some((old, lines)) = find_program(&text, key, template) {
        if old != path {
            let colon = lines.start + text[lines.clone()].find(':').unwrap_or(0);
            text.replace_range(colon..lines.end, &format!(": {quoted}{newline}"));
        }
        return Ok(text);
    }
    ensure!(
        find_server_entry(&text, key).is_none(),
        "its entry `deja` names no program; remove that"
    );
    let block = |indent: &str| {
        let lines = template
            .lines()
            .map(|line| format!("\n{indent}{indent}{line}"));
        format!("{indent}deja:{}", String::from_iter(lines)).replace("{deja}", &quoted)
    };
    let Some(servers) = find_mapping(&text, 0..text.len(), key) else {
        let first = text.lines().find(|line| is_content(line) && *line != "---");
        let is_mapping = first
            .is_none_or(|line| line.contains(':') && !line.starts_with(['{', '[', '-', ' ', '\t']));
        ensure!(is_mapping, "it is not a mapping with one key to a line");
        text::append_block(&mut text, &format!("{key}:\n{}", block("  ")));
        return Ok(text);
    };
    let below = mapping_body(&text, &servers);
    let head = text[servers.start..below.start].trim_end();
    let value = head.split_once(':').map_or("", |(_, value)| value.trim());
    ensure!(
        !is_content(value) || value == "{}",
        "write `{key}` with one entry to a line"
    );
    let first =
        text::lines_with_offsets(&text).find(|(at, line)| below.contains(at) && is_content(line));
    let block =
        block(first.map_or("  ", |(at, _)| text::indent_at(&text, at))).replace('\n', newline);
    let new = format!("{}{newline}{block}", head.trim_end_matches("{}").trim_end());
    text.replace_range(servers.start..servers.start + head.len(), &new);
    Ok(text)
}

pub fn remove(text: &str, key: &str) -> String {
    let mut text = text.to_owned();
    if let Some((servers, entry)) =
        find_mapping(&text, 0..text.len(), key).zip(find_server_entry(&text, key))
    {
        match mapping_body(&text, &servers) == entry {
            true => {
                let last = text::line_start(&text, text[..entry.end].trim_end().len());
                text::remove_block(&mut text, servers.start, last);
            }
            false => text.replace_range(entry, ""),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: &str = "command: {deja}\nargs: [mcp]";

    #[test]
    fn the_entry_comes_and_goes_without_a_trace() {
        for original in [
            "",
            "# Mine\nmodel: m\n",
            "model: m",
            "servers: # all\r\n    other:\r\n        deja: 1\r\nmodel: m\r\n",
        ] {
            let added = add(original, "servers", TEMPLATE, "/Jo's: #1/deja").unwrap();
            assert_eq!(
                configured_program(&added, "servers", TEMPLATE).unwrap(),
                "/Jo's: #1/deja"
            );
            assert_eq!(
                add(&added, "servers", TEMPLATE, "/Jo's: #1/deja").unwrap(),
                added
            );
            assert_eq!(remove(&added, "servers"), original);
        }
    }

    #[test]
    fn an_entry_that_the_agent_has_rewritten_is_not_doubled() {
        let rewritten =
            "servers:\n  deja:\n    args:\n    - mcp\n    command: /old\n    timeout: 9\n";
        let added = add(rewritten, "servers", TEMPLATE, "/new").unwrap();
        assert_eq!(added, rewritten.replace("/old", "\"/new\""));
        assert_eq!(remove(&added, "servers"), "");
        assert!(add("servers: {a: 1}\n", "servers", TEMPLATE, "/new").is_err());
    }
}
