//! Edits the item `deja` in a YAML list, such as an agent's enabled plugins. The list is the value
//! of `list_key` in the top-level mapping `section_key`.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::text;
use super::yaml_document::{self, Node};

const ITEM: &str = "deja";
const INDENT: &str = "  ";

/// Returns whether the list has the item.
pub fn contains(text: &str, section_key: &str, list_key: &str) -> Result<bool> {
    let settings = yaml_document::decode(text)?;
    let items = settings[section_key][list_key].as_array();
    Ok(items.is_some_and(|items| items.contains(&Value::from(ITEM))))
}

/// Returns the text with the item at the start of the list, which is created if it is missing.
pub fn add(text: &str, section_key: &str, list_key: &str) -> Result<String> {
    let mut edited = text.to_owned();
    if contains(text, section_key, list_key)? {
        return Ok(edited);
    }
    let refusal = format!("add `{ITEM}` to its list `{section_key}.{list_key}` yourself");
    let (settings, root) = (yaml_document::decode(text)?, Node::parse(text)?);
    // A new key must not hide a value that comes through a merge key.
    let takes_key = |node: &Node, hidden: &Value| {
        hidden.is_null() && (node.span.is_empty() || !node.is_flow && !node.fields.is_empty())
    };
    let Some(section) = root.field(text, section_key) else {
        ensure!(takes_key(&root, &settings[section_key]), "{refusal}");
        let block = format!("{section_key}:\n{INDENT}{list_key}:\n{INDENT}{INDENT}- {ITEM}");
        yaml_document::append_block(&mut edited, &block);
        return Ok(edited);
    };
    let items = &settings[section_key][list_key];
    let first_field = section.value.fields.first();
    let indent = first_field.map_or(INDENT, |field| text::indent_at(text, field.key.start));
    let Some(list) = section.value.field(text, list_key) else {
        ensure!(takes_key(&section.value, items), "{refusal}");
        let list = format!("{indent}{list_key}:\n{indent}{INDENT}- {ITEM}");
        insert_below(&mut edited, section.key.end, &list);
        return Ok(edited);
    };
    match (list.value.items.first(), list.value.is_flow) {
        (Some(first), true) => edited.insert_str(first.span.start, &format!("{ITEM}, ")),
        (None, true) if items.is_array() => edited.insert_str(list.value.span.start + 1, ITEM),
        (Some(_), false) => {
            let indent = text::indent_at(text, list.value.span.start);
            insert_below(&mut edited, list.key.end, &format!("{indent}- {ITEM}"));
        }
        (None, false) if list.value.span.is_empty() && !section.value.is_flow => {
            insert_below(&mut edited, list.key.end, &format!("{indent}- {ITEM}"));
        }
        _ => bail!("{refusal}"),
    }
    Ok(edited)
}

/// Returns the text without the item, and without the keys that this leaves with no value.
pub fn remove(text: &str, section_key: &str, list_key: &str) -> Result<String> {
    let mut edited = text.to_owned();
    if !contains(text, section_key, list_key)? {
        return Ok(edited);
    }
    let root = Node::parse(text)?;
    let is_item = |item: &Node| text[item.span.clone()].trim_matches(['"', '\'']) == ITEM;
    let found = root.field(text, section_key).and_then(|section| {
        let list = section.value.field(text, list_key)?;
        Some((section, list, list.value.items.iter().position(is_item)?))
    });
    let Some((section, list, position)) = found else {
        bail!("its list `{section_key}.{list_key}` comes from an alias");
    };
    let items = &list.value.items;
    let item = items[position].span.clone();
    if list.value.is_flow {
        let with_comma = match (items[..position].last(), items.get(position + 1)) {
            (_, Some(next)) => item.start..next.span.start,
            (Some(previous), None) => previous.span.end..item.end,
            (None, None) => item,
        };
        edited.replace_range(with_comma, "");
        return Ok(edited);
    }
    remove_line(&mut edited, item.start);
    if items.len() == 1 {
        remove_line(&mut edited, list.key.start);
        if section.value.fields.len() == 1 {
            text::remove_block(&mut edited, section.key.start, section.key.start);
        }
    }
    Ok(edited)
}

/// Inserts lines below the one that contains `offset`.
fn insert_below(text: &mut String, offset: usize, new_lines: &str) {
    let inserted = format!("\n{new_lines}").replace('\n', text::line_ending(text));
    text.insert_str(text::content_end(text, offset), &inserted);
}

/// Undoes [`insert_below`]: removes the line that contains `offset`, and the line break before it.
fn remove_line(text: &mut String, offset: usize) {
    let start = text::content_end(text, text::line_start(text, offset).saturating_sub(1));
    text.replace_range(start..text::content_end(text, offset), "");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_item_joins_a_list_in_any_style_and_leaves_no_trace() {
        for (original, expected) in [
            ("", "p:\n  on:\n    - deja\n"),
            ("a: 1", "a: 1\n\np:\n  on:\n    - deja"),
            ("p:\n  on: [] # none\n", "p:\n  on: [deja] # none\n"),
            ("p:\n  on: [a, 'b']", "p:\n  on: [deja, a, 'b']"),
            ("p:\n  on: [ a ]\n", "p:\n  on: [ deja, a ]\n"),
            (
                "p:\n  on:\n    [a,\n    b]\n",
                "p:\n  on:\n    [deja, a,\n    b]\n",
            ),
            ("p: {on: [a]}\n", "p: {on: [deja, a]}\n"),
            ("a: 1\n...\n", "a: 1\n\np:\n  on:\n    - deja\n...\n"),
            (
                "p:\n  on:\n  - a\n  off:\n  - deja\n",
                "p:\n  on:\n  - deja\n  - a\n  off:\n  - deja\n",
            ),
            (
                "p: # mine\r\n    off: []\r\nb: 2\r\n",
                "p: # mine\r\n    on:\r\n      - deja\r\n    off: []\r\nb: 2\r\n",
            ),
        ] {
            assert!(!contains(original, "p", "on").unwrap(), "{original}");
            assert_eq!(add(original, "p", "on").unwrap(), expected);
            assert_eq!(add(expected, "p", "on").unwrap(), expected);
            assert_eq!(remove(expected, "p", "on").unwrap(), original);
        }
    }

    #[test]
    fn a_list_that_cannot_be_extended_safely_is_refused() {
        for text in [
            "{a: 1}",
            "- a\n",
            "p: {off: [a]}\n",
            "p:\n  on: a\n",
            "s: &s {on: [a]}\np:\n  <<: *s\n",
            "s: &s [a]\np:\n  on: *s\n",
        ] {
            let error = add(text, "p", "on").unwrap_err().to_string();
            assert_eq!(error, "add `deja` to its list `p.on` yourself");
        }
    }
}
