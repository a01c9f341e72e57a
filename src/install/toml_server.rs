//! Edits the `deja` entry among the MCP servers in a TOML config file. `servers_key` is the name
//! of the table of servers, such as `mcp_servers`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use toml_edit::{Document, Item, Key, Table, Value};

use super::text;
use super::toml_document::{parse, table_span};

/// Returns the program that deja's entry starts, if there is an entry.
pub fn configured_program(text: &str, servers_key: &str) -> Result<Option<String>> {
    let config = parse(text)?;
    let command = entry_field(&config, servers_key, "command").and_then(Item::as_str);
    Ok(command.map(str::to_owned))
}

/// Returns the text with the entry added, followed by `extra_lines`. If a complete entry is there,
/// only its program is updated, so that the user's other settings, such as `env`, stay.
pub fn add(text: &str, servers_key: &str, extra_lines: &str, program: &str) -> Result<String> {
    let config = parse(text)?;
    servers_table(&config, servers_key)?;
    let has_args = entry_field(&config, servers_key, "args").is_some();
    let quoted = Value::from(program).to_string();
    let mut text = text.to_owned();
    match entry_field(&config, servers_key, "command") {
        Some(command) if has_args => {
            if command.as_str() != Some(program) {
                let span = command.span().context("`command` is a table")?;
                text.replace_range(span, &quoted);
            }
        }
        _ => {
            text = remove(&text, servers_key)?;
            let block = format!(
                "[{servers_key}.deja]\ncommand = {quoted}\nargs = [\"mcp\"]\n{extra_lines}"
            );
            text::append_block(&mut text, block.trim_end());
        }
    }
    // Parse the result, so that the agent never gets a file that it cannot read.
    parse(&text)?;
    Ok(text)
}

/// Returns the text without deja's entry.
pub fn remove(text: &str, servers_key: &str) -> Result<String> {
    let config = parse(text)?;
    let has_entry = config
        .get(servers_key)
        .is_some_and(|servers| servers.get("deja").is_some());
    let mut spans = Vec::new();
    if has_entry
        && let Some(servers) = servers_table(&config, servers_key)?
        && let Some((key, item)) = servers.get_key_value("deja")
    {
        collect_spans(key, item, &mut spans);
    }
    // Removing from the end keeps the other spans valid.
    spans.sort_by_key(|span| span.start);
    let mut text = text.to_owned();
    for span in spans.iter().rev() {
        text::remove_block(&mut text, span.start, span.end);
    }
    ensure!(
        parse(&text).is_ok(),
        "remove `{servers_key}.deja` from it yourself"
    );
    Ok(text)
}

/// Returns the table of servers, if there is one. It fails on an inline table, which cannot be
/// edited by whole lines.
fn servers_table<'a>(config: &'a Document<&str>, servers_key: &str) -> Result<Option<&'a Table>> {
    let Some(servers) = config.get(servers_key) else {
        return Ok(None);
    };
    let table = servers.as_table().with_context(|| {
        format!("`{servers_key}` should be written as tables, such as `[{servers_key}.name]`")
    })?;
    Ok(Some(table))
}

fn entry_field<'a>(config: &'a Document<&str>, servers_key: &str, field: &str) -> Option<&'a Item> {
    config.get(servers_key)?.get("deja")?.get(field)
}

/// Collects the ranges of text that make up an item, including its subtables. The agent adds such
/// subtables to deja's entry as the user approves tools.
fn collect_spans(key: &Key, item: &Item, spans: &mut Vec<Range<usize>>) {
    let Some(table) = item.as_table() else {
        if let Some((key_span, value_span)) = key.span().zip(item.span()) {
            spans.push(key_span.start..value_span.end);
        }
        return;
    };
    let has_header = !table.is_implicit() && !table.is_dotted();
    if has_header {
        spans.extend(table_span(table));
    }
    for (key, item) in table.iter().filter_map(|(key, _)| table.get_key_value(key)) {
        // The span of a table with a header already covers its values and dotted keys.
        let is_subtable = item.as_table().is_some_and(|table| !table.is_dotted());
        if !has_header || is_subtable {
            collect_spans(key, item, spans);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_removed_completely_however_it_is_written() {
        let mine = "[s.other]\ncommand = 'x' # mine\n";
        for ours in [
            "[s.deja]\ncommand = 'd'\nenv.A = '1'\n\n[s.deja.tools.deja]\nok = true\n",
            "[s]\ndeja = { command = 'd' }\n",
            "[s]\ndeja.command = 'd'\ndeja.args = [\n'mcp',\n]\n",
        ] {
            let left = remove(&format!("{mine}\n{ours}"), "s").unwrap();
            assert_eq!(left.trim_end_matches("\n[s]\n"), mine);
        }
    }

    #[test]
    fn an_inline_table_of_servers_is_not_broken_up() {
        let error = add("s = { a = { command = 'x' } }", "s", "", "/d").unwrap_err();
        assert!(error.to_string().contains("`[s.name]`"));
    }
}
