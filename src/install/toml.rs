//! deja's table among the MCP servers in a TOML file.
//!
//! `toml_edit` only locates it: writing through it would change the file's line endings.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use toml_edit::{Document, Item, Key, Value};

use super::text;

pub fn parse(text: &str) -> Result<Document<&str>> {
    // The parser's own report quotes the line, which may hold an API key.
    Document::parse(text).map_err(|error| {
        let line = text::line_number(text, error.span().unwrap_or_default().start);
        anyhow!("it is not valid TOML: {} at line {line}", error.message())
    })
}

fn server_entry<'a>(
    config: &'a Document<&str>,
    table: &str,
) -> Result<Option<(&'a Key, &'a Item)>> {
    let Some(servers) = config.get(table) else {
        return Ok(None);
    };
    let advice = || format!("`{table}` should be written as tables, such as `[{table}.name]`");
    Ok(servers
        .as_table()
        .with_context(advice)?
        .get_key_value("deja"))
}

pub fn configured_program(text: &str, table: &str) -> Result<Option<String>> {
    let config = parse(text)?;
    let command = || config.get(table)?.get("deja")?.get("command")?.as_str();
    Ok(command().map(str::to_owned))
}

pub fn add(text: &str, table: &str, more: &str, program: &str) -> Result<String> {
    let (config, mut text) = (parse(text)?, text.to_owned());
    let field = |name| config.get(table)?.get("deja")?.get(name);
    server_entry(&config, table)?;
    let quoted = Value::from(program).to_string();
    match field("command").filter(|_| field("args").is_some()) {
        // Only the path, so that the user's `env` and the like stay.
        Some(old) if old.as_str() == Some(program) => {}
        Some(old) => text.replace_range(old.span().context("`command` is a table")?, &quoted),
        None => {
            text = remove(&text, table)?;
            let block = format!("[{table}.deja]\ncommand = {quoted}\nargs = [\"mcp\"]\n{more}");
            text::append_block(&mut text, block.trim_end());
        }
    }
    parse(&text)?;
    Ok(text)
}

pub fn remove(text: &str, table: &str) -> Result<String> {
    let (config, mut text) = (parse(text)?, text.to_owned());
    let mut spans = Vec::new();
    if config
        .get(table)
        .is_some_and(|servers| servers.get("deja").is_some())
        && let Some((key, item)) = server_entry(&config, table)?
    {
        collect_spans(key, item, &mut spans);
    }
    spans.sort_by_key(|span| span.start);
    for span in spans.iter().rev() {
        text::remove_block(&mut text, span.start, span.end);
    }
    ensure!(
        parse(&text).is_ok(),
        "remove `{table}.deja` from it yourself"
    );
    Ok(text)
}

/// The lines that make up an item. The agent adds tables below ours as the user approves tools.
fn collect_spans(key: &Key, item: &Item, spans: &mut Vec<Range<usize>>) {
    let Some(table) = item.as_table() else {
        return spans.extend(item.span().zip(key.span()).map(|(v, k)| k.start..v.end));
    };
    let is_headed = !table.is_implicit() && !table.is_dotted();
    if let Some(header) = table.span().filter(|_| is_headed) {
        let values = table.get_values();
        let ends = values.iter().filter_map(|(_, value)| value.span());
        spans.push(header.start..ends.map(|span| span.end).max().unwrap_or(header.end));
    }
    for (key, item) in table.iter().filter_map(|(key, _)| table.get_key_value(key)) {
        if !is_headed || item.as_table().is_some_and(|table| !table.is_dotted()) {
            collect_spans(key, item, spans);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_goes_whole_however_it_is_written() {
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
