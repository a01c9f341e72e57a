//! Edits hooks in a TOML config file. They are written as `[[hooks]]` tables, unless the user has
//! started an inline array, `hooks = [{ … }]`.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use toml_edit::{Document, Item, TableLike, Value};

use super::editor::{HookBlocker, HookEditor, HookEntry};
use crate::agents::wiring::HookTables;
use crate::install::{text, toml_document};

/// A parsed config file.
struct TomlConfig<'a>(Document<&'a str>);

/// One hook, as a `[[hooks]]` table or as an element of the inline array.
struct HookTable<'a> {
    fields: &'a dyn TableLike,
    /// The range from the header to the last value, or from brace to brace.
    span: Range<usize>,
}

impl<'a> TomlConfig<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        toml_document::parse(text).map(Self)
    }

    /// Returns the range of the array in `hooks = […]`. TOML forbids `[[hooks]]` tables beside it.
    fn inline_array_span(&self) -> Option<Range<usize>> {
        self.0.get("hooks")?.as_array()?.span()
    }

    /// Lists the hooks. It fails if `hooks` is anything but a list of tables.
    fn hook_tables(&self) -> Result<Vec<HookTable<'_>>> {
        let Some((key, hooks)) = self.0.get_key_value("hooks") else {
            return Ok(Vec::new());
        };
        let tables: Option<_> = match hooks {
            Item::ArrayOfTables(tables) => {
                tables.iter().map(HookTable::from_headed_table).collect()
            }
            Item::Value(Value::Array(values)) => {
                values.iter().map(HookTable::from_inline_table).collect()
            }
            _ => None,
        };
        let Some(tables) = tables else {
            let line = text::line_number(self.0.raw(), key.span().unwrap_or_default().start);
            bail!("`hooks` on line {line} should be a list of tables, written `[[hooks]]`")
        };
        Ok(tables)
    }
}

impl<'a> HookTable<'a> {
    fn from_headed_table(table: &'a toml_edit::Table) -> Option<Self> {
        Some(Self {
            fields: table,
            span: toml_document::table_span(table)?,
        })
    }

    fn from_inline_table(value: &'a Value) -> Option<Self> {
        Some(Self {
            fields: value.as_inline_table()?,
            span: value.span()?,
        })
    }

    /// Returns a field's text, which is empty if the field is missing or not a string.
    fn string_field(&self, key: &str) -> &str {
        let value = self.fields.get(key).and_then(Item::as_str);
        value.unwrap_or_default()
    }

    /// Says why the agent would reject this table, which makes it ignore all the other hooks too.
    fn rejection_reason(&self, rules: &HookTables) -> Option<String> {
        let event = self.string_field("event");
        if !rules.known_events.contains(&event) {
            return Some(format!("the unknown event \"{event}\""));
        }
        if self.string_field("command").is_empty() {
            return Some("no command".to_owned());
        }
        let max = rules.max_timeout;
        self.fields.iter().find_map(|(key, value)| match key {
            "event" | "command" => None,
            "matcher" if value.is_str() => None,
            "matcher" => Some("a matcher that is not a string".to_owned()),
            "timeout" if value.as_integer().is_some_and(|n| (1..=max).contains(&n)) => None,
            "timeout" => Some(format!("a timeout that is not from 1 to {max}")),
            _ => Some(format!("the unknown key `{key}`")),
        })
    }
}

impl HookEditor for HookTables {
    fn entries(&self, text: &str) -> Result<Vec<HookEntry>> {
        let entry = |table: &HookTable| HookEntry {
            event: table.string_field("event").to_owned(),
            command: table.string_field("command").to_owned(),
        };
        Ok(TomlConfig::parse(text)?
            .hook_tables()?
            .iter()
            .map(entry)
            .collect())
    }

    fn set_command(&self, text: &str, index: usize, command: &str) -> Result<String> {
        let config = TomlConfig::parse(text)?;
        let old = config.hook_tables()?[index].fields.get("command");
        let span = old.and_then(Item::span).context("a hook has no command")?;
        let mut text = text.to_owned();
        text.replace_range(span, &Value::from(command).to_string());
        Ok(text)
    }

    fn remove(&self, text: &str, index: usize) -> Result<String> {
        let config = TomlConfig::parse(text)?;
        let tables = config.hook_tables()?;
        let span = &tables[index].span;
        let mut text = text.to_owned();
        if let Some(array) = config.inline_array_span() {
            let previous = tables[..index].last();
            let gap_start = previous.map_or(array.start, |table| table.span.end);
            remove_element(&mut text, gap_start, span);
        } else {
            // deja's marker comment goes too, if it is on a line of its own above the table.
            let before_marker = text[..span.start]
                .trim_end()
                .strip_suffix(self.marker)
                .filter(|before| before.is_empty() || before.ends_with('\n'));
            let start = before_marker.map_or(span.start, str::len);
            text::remove_block(&mut text, start, span.end);
        }
        Ok(text)
    }

    fn add(&self, text: &str, entries: &[HookEntry], timeout: u64) -> Result<String> {
        let array = TomlConfig::parse(text)?.inline_array_span();
        let fields = |entry: &HookEntry| {
            [
                format!("event = {}", Value::from(&entry.event)),
                format!("command = {}", Value::from(&entry.command)),
                format!("timeout = {timeout}"),
            ]
        };
        let mut text = text.to_owned();
        if let Some(array) = array {
            // The new hooks go first, so that no comma or comment of the user's has to move.
            let newline = text::line_ending(&text);
            let element = |entry| format!("{newline}  {{ {} }},", fields(entry).join(", "));
            let mut elements: String = entries.iter().map(element).collect();
            if &text[array.clone()] == "[]" {
                elements += newline;
            }
            text.insert_str(array.start + 1, &elements);
        } else {
            for entry in entries {
                let table = format!("{}\n[[hooks]]\n{}", self.marker, fields(entry).join("\n"));
                text::append_block(&mut text, &table);
            }
        }
        Ok(text)
    }

    fn blockers(&self, text: &str) -> Result<Vec<HookBlocker>> {
        let to_blocker = |table: &HookTable| {
            let reason = table.rejection_reason(self)?;
            let line = text::line_number(text, table.span.start);
            Some(HookBlocker {
                what: format!("the hook on line {line} has {reason}, so no hook runs at all"),
                fix: format!("correct or remove it, then check with `{}`", self.validator),
            })
        };
        let config = TomlConfig::parse(text)?;
        Ok(config
            .hook_tables()?
            .iter()
            .filter_map(to_blocker)
            .collect())
    }
}

/// Removes an element of the inline array, with its comma. `gap_start` is the end of the previous
/// element, or the start of the array.
fn remove_element(text: &mut String, gap_start: usize, element: &Range<usize>) {
    let before = &text[..element.start];
    let start = if before[gap_start..].contains('#') {
        // The line break that ends a comment has to stay.
        before.trim_end_matches([' ', '\t']).len()
    } else {
        before.trim_end().len()
    };
    let after = &text[element.end..];
    let mut after = after.trim_start().strip_prefix(',').unwrap_or(after);
    // An array that is now empty becomes `[]` again.
    if text[..start].ends_with('[') && after.trim_start().starts_with(']') {
        after = after.trim_start();
    }
    let end = text.len() - after.len();
    text.replace_range(start..end, "");
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: HookTables = HookTables {
        marker: "# ours",
        known_events: &["Stop"],
        max_timeout: 600,
        validator: "agent doctor",
    };

    #[test]
    fn adding_and_removing_restores_every_byte() {
        for before in [
            "",
            "a = 1",
            "a = 1\r\n\r\n[b]\n# mixed endings\r\n\r\n",
            "hooks = []\n[b]\n",
            "hooks = [ # none yet\n]\n",
            "hooks = [{ event = 'Stop', command = 'mine' }]",
            "hooks = [\r\n  # why\r\n  { event = 'Stop', command = 'mine' } # how\r\n]\r\n",
            "[[hooks]]\nevent = 'Stop'\ncommand = '''\n[[hooks]]\n'''\n\n[b]\nc = 1 # last",
        ] {
            let ours = ["one", "two"].map(|command| HookEntry {
                event: "Stop".to_owned(),
                command: command.to_owned(),
            });
            let mut text = RULES.add(before, &ours, 10).unwrap();
            for command in ["two", "one"] {
                let entries = RULES.entries(&text).unwrap();
                let index = entries.iter().position(|entry| entry.command == command);
                text = RULES.remove(&text, index.unwrap()).unwrap();
            }
            assert_eq!(text, before);
        }
    }

    #[test]
    fn removing_an_inline_entry_keeps_the_line_break_of_a_comment() {
        let text = "hooks = [ # a,\n  { command = 'ours' }, { command = 'mine' }]";
        let left = "hooks = [ # a,\n { command = 'mine' }]";
        assert_eq!(RULES.remove(text, 0).unwrap(), left);
    }

    #[test]
    fn each_kind_of_bad_table_is_named_with_its_line() {
        let text = "hooks = [
            { event = 'Stop', command = 'x', timeout = 600, matcher = '.' },
            { event = 'Halt', command = 'x' },
            { event = 'Stop' },
            { event = 'Stop', command = 'x', timeout = 0 },
            { event = 'Stop', command = 'x', name = 'y' },
        ]";
        let found = RULES.blockers(text).unwrap();
        let found: Vec<_> = found
            .iter()
            .flat_map(|blocker| blocker.what.split(',').next())
            .collect();
        assert_eq!(
            found,
            [
                "the hook on line 3 has the unknown event \"Halt\"",
                "the hook on line 4 has no command",
                "the hook on line 5 has a timeout that is not from 1 to 600",
                "the hook on line 6 has the unknown key `name`",
            ]
        );
    }
}
