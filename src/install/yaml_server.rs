//! Edits the `deja` entry among the MCP servers in a YAML config file. `servers_key` is the
//! top-level key of the servers, and `template` is the entry's body with `{deja}` for the program.
//!
//! The entry is found by its key and not by a marker comment, since the agents that use this
//! format rewrite the file without comments.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::text;

const DEFAULT_INDENT: &str = "  ";

/// The field of deja's entry that names the program.
struct ProgramField {
    path: String,
    /// The range of the field's lines, including its key.
    lines: Range<usize>,
}

/// Returns the program that deja's entry starts, if there is an entry.
pub fn configured_program(text: &str, servers_key: &str, template: &str) -> Option<String> {
    find_program(text, servers_key, template).map(|field| field.path)
}

/// Returns the text with the entry added. If it is there, only its program is updated, so that the
/// user's other settings stay.
pub fn add(text: &str, servers_key: &str, template: &str, program: &str) -> Result<String> {
    // A JSON string is also a valid YAML string.
    let quoted = serde_json::json!(program).to_string();
    let mut text = text.to_owned();
    if let Some(ProgramField { path, lines }) = find_program(&text, servers_key, template) {
        if path != program {
            let colon = lines.start + text[lines.clone()].find(':').unwrap_or(0);
            let newline = text::line_ending(&text);
            text.replace_range(colon..lines.end, &format!(": {quoted}{newline}"));
        }
        return Ok(text);
    }
    ensure!(
        find_server_entry(&text, servers_key).is_none(),
        "its entry `deja` names no program; remove that"
    );
    let body = template.replace("{deja}", &quoted);
    match find_mapping(&text, 0..text.len(), servers_key) {
        Some(servers) => insert_as_first_server(&mut text, servers_key, servers, &body)?,
        None => append_as_only_server(&mut text, servers_key, &body)?,
    }
    Ok(text)
}

/// Adds the entry right below the line of `servers_key`, indented like the other servers.
fn insert_as_first_server(
    text: &mut String,
    servers_key: &str,
    servers: Range<usize>,
    body: &str,
) -> Result<()> {
    let server_lines = mapping_body(text, &servers);
    let key_line = text[servers.start..server_lines.start].trim_end();
    let inline_value = key_line
        .split_once(':')
        .map_or("", |(_, value)| value.trim());
    ensure!(
        !is_content(inline_value) || inline_value == "{}",
        "write `{servers_key}` with one entry to a line"
    );
    let first_server = content_lines(text, server_lines).next();
    let indent = first_server.map_or(DEFAULT_INDENT, |(offset, _)| text::indent_at(text, offset));
    let newline = text::line_ending(text);
    let entry = format_entry(body, indent).replace('\n', newline);
    let replacement = format!(
        "{}{newline}{entry}",
        key_line.trim_end_matches("{}").trim_end()
    );
    text.replace_range(servers.start..servers.start + key_line.len(), &replacement);
    Ok(())
}

/// Adds `servers_key`, with the entry below it, at the end of the document.
fn append_as_only_server(text: &mut String, servers_key: &str, body: &str) -> Result<()> {
    let first_line = text.lines().find(|line| is_content(line) && *line != "---");
    let is_block_mapping = first_line
        .is_none_or(|line| line.contains(':') && !line.starts_with(['{', '[', '-', ' ', '\t']));
    ensure!(
        is_block_mapping,
        "it is not a mapping with one key to a line"
    );
    let entry = format_entry(body, DEFAULT_INDENT);
    text::append_block(text, &format!("{servers_key}:\n{entry}"));
    Ok(())
}

/// Formats the line `deja:` with one `indent`, and the lines of `body` with two.
fn format_entry(body: &str, indent: &str) -> String {
    let fields: String = body
        .lines()
        .map(|line| format!("\n{indent}{indent}{line}"))
        .collect();
    format!("{indent}deja:{fields}")
}

/// Returns the text without deja's entry, and without `servers_key` if that has no other.
pub fn remove(text: &str, servers_key: &str) -> String {
    let mut text = text.to_owned();
    if let Some(servers) = find_mapping(&text, 0..text.len(), servers_key)
        && let Some(entry) = find_server_entry(&text, servers_key)
    {
        let is_only_server = mapping_body(&text, &servers) == entry;
        if is_only_server {
            let last_line = text::line_start(&text, text[..entry.end].trim_end().len());
            text::remove_block(&mut text, servers.start, last_line);
        } else {
            text.replace_range(entry, "");
        }
    }
    text
}

/// Finds the field of deja's entry whose value is `{deja}` in the template.
fn find_program(text: &str, servers_key: &str, template: &str) -> Option<ProgramField> {
    let key = template
        .lines()
        .find_map(|line| line.strip_suffix(": {deja}"))?;
    let entry = find_server_entry(text, servers_key)?;
    let lines = find_mapping(text, mapping_body(text, &entry), key)?;
    let (_, value) = text[lines.clone()].split_once(':')?;
    let value = value.trim();
    // The value is in double quotes, in single quotes or in none.
    let path =
        serde_json::from_str(value).unwrap_or_else(|_| value.trim_matches('\'').replace("''", "'"));
    Some(ProgramField { path, lines })
}

/// Returns the range of the lines of deja's entry.
fn find_server_entry(text: &str, servers_key: &str) -> Option<Range<usize>> {
    let servers = find_mapping(text, 0..text.len(), servers_key)?;
    find_mapping(text, mapping_body(text, &servers), "deja")
}

/// Finds `key` at the outermost level of the lines in `within`. It returns the range of its line
/// and of all the lines that belong to its value.
fn find_mapping(text: &str, within: Range<usize>, key: &str) -> Option<Range<usize>> {
    let depth_at = |offset: usize| text::indent_at(text, offset).len();
    let mut lines = content_lines(text, within).peekable();
    let (first_offset, _) = lines.peek()?;
    let outer_depth = depth_at(*first_offset);
    let (start, _) =
        lines.find(|(offset, line)| depth_at(*offset) == outer_depth && key_of(line) == key)?;
    // The items of a list may be at the same depth as its key.
    let value_lines = lines.take_while(|(offset, line)| {
        depth_at(*offset) > outer_depth || line.trim_start().starts_with("- ")
    });
    let last_line = value_lines.last().map_or(start, |(offset, _)| offset);
    Some(start..text::line_end(text, last_line))
}

/// Returns a range from [`find_mapping`] without the line of its key.
fn mapping_body(text: &str, mapping: &Range<usize>) -> Range<usize> {
    text::line_end(text, mapping.start)..mapping.end
}

/// Returns what a line has before its colon, without quotes.
fn key_of(line: &str) -> &str {
    let key = line.trim_start().split(':').next().unwrap_or_default();
    key.trim_matches(['"', '\''])
}

/// Returns the offset and the text of each line in `within` that [`is_content`].
fn content_lines(text: &str, within: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    text::lines_with_offsets(text)
        .filter(move |(offset, line)| within.contains(offset) && is_content(line))
}

/// Returns whether a line is neither blank nor a comment.
fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: &str = "command: {deja}\nargs: [mcp]";

    #[test]
    fn adding_and_removing_the_entry_restores_the_text() {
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
