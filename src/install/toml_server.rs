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

/// Returns the text with the entry added. If a complete entry is there, only its program is
/// updated, so that the user's other settings, such as `env`, stay.
pub fn add(text: &str, servers_key: &str, program: &str) -> Result<String> {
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
            let block = format!("[{servers_key}.deja]\ncommand = {quoted}\nargs = [\"mcp\"]");
            text::append_block(&mut text, &block);
        }
    }
    // Parse the result, so that the agent never gets a file that it cannot read.
    parse(&text)?;
    Ok(text)
}

/// Returns those of `names` that the list at `list_key` of deja's entry lacks.
pub fn missing_variables<'a>(
    text: &str,
    servers_key: &str,
    list_key: &str,
    mut names: Vec<&'a str>,
) -> Result<Vec<&'a str>> {
    let config = parse(text)?;
    let list = entry_field(&config, servers_key, list_key).and_then(Item::as_array);
    for item in list.into_iter().flatten() {
        // An item is a name, or a table with a name.
        let name = item.as_inline_table().and_then(|table| table.get("name"));
        names.retain(|wanted| name.unwrap_or(item).as_str() != Some(wanted));
    }
    Ok(names)
}

/// Returns the text with `names` in the list at `list_key` of deja's entry, which must exist.
pub fn add_variables(
    text: &str,
    servers_key: &str,
    list_key: &str,
    names: Vec<&str>,
) -> Result<String> {
    let missing = missing_variables(text, servers_key, list_key, names)?;
    if missing.is_empty() {
        return Ok(text.to_owned());
    }
    let items =
        Vec::from_iter(missing.iter().map(|name| Value::from(*name).to_string())).join(", ");
    let config = parse(text)?;
    let by_hand = || format!("add {items} to `{servers_key}.deja.{list_key}` yourself");
    let (offset, insertion) = match entry_field(&config, servers_key, list_key) {
        Some(list) => {
            let is_empty = list.as_array().with_context(by_hand)?.is_empty();
            let separator = if is_empty { "" } else { ", " };
            let start = list.span().with_context(by_hand)?.start;
            (start + 1, format!("{items}{separator}"))
        }
        None => {
            let args = entry_field(&config, servers_key, "args").and_then(Item::span);
            let end = args.with_context(by_hand)?.end;
            let line_end = text[end..]
                .find(['\r', '\n'])
                .map_or(text.len(), |at| end + at);
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let assignment = format!("{list_key} = [{items}]");
            match config[servers_key]["deja"].as_table() {
                None => (end, format!(", {assignment}")),
                Some(table) if table.is_dotted() => {
                    // The new line needs the same dotted prefix as the line of `args`.
                    let before_key = text[..end].rsplit_once("args").with_context(by_hand)?.0;
                    let prefix = before_key.rsplit('\n').next().unwrap_or_default();
                    (line_end, format!("{newline}{prefix}{assignment}"))
                }
                Some(_) => (line_end, format!("{newline}{assignment}")),
            }
        }
    };
    let mut text = text.to_owned();
    text.insert_str(offset, &insertion);
    parse(&text).with_context(by_hand)?;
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
        let error = add("s = { a = { command = 'x' } }", "s", "/d").unwrap_err();
        assert!(error.to_string().contains("`[s.name]`"));
    }
}
