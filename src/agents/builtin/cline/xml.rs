//! Calls that the model wrote into its reply as tags, before the extensions used the APIs' own.

use serde_json::{Map, Value};

/// A reply is prose, so only these names open a call.
const TOOLS: &str = "access_mcp_resource act_mode_respond apply_diff apply_patch \
    ask_followup_question attempt_completion browser_action codebase_search condense delete_file \
    edit_file execute_command fetch_instructions insert_content list_code_definition_names \
    list_files load_mcp_documentation new_rule new_task plan_mode_respond plan_mode_response \
    read_file replace_in_file run_slash_command search_and_replace search_files summarize_task \
    switch_mode update_todo_list use_mcp_tool use_skill web_fetch web_search write_to_file";

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Call(&'a str, Value),
}

/// A reply without its thinking. An element that is never closed runs to the end.
pub fn pieces(mut reply: &str) -> Vec<Piece<'_>> {
    let is_known = |name: &str| name == "thinking" || TOOLS.split(' ').any(|tool| tool == name);
    let mut pieces = Vec::new();
    while let Some((before, name, rest)) = opening(reply, is_known) {
        let (inner, after) = rest.split_once(&format!("</{name}>")).unwrap_or((rest, ""));
        pieces.push(Piece::Text(before.trim()));
        pieces.extend((name != "thinking").then(|| Piece::Call(name, arguments(inner))));
        reply = after;
    }
    pieces.push(Piece::Text(reply.trim()));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

/// The first opening tag with a wanted name: what is before it, the name, and what is after it.
fn opening(text: &str, is_wanted: impl Fn(&str) -> bool) -> Option<(&str, &str, &str)> {
    text.match_indices('<').find_map(|(at, _)| {
        let tag = &text[at + 1..];
        let (name, rest) = tag.split_at(tag.find(|c: char| !c.is_ascii_lowercase() && c != '_')?);
        let rest = rest.strip_prefix('>')?;
        (!name.is_empty() && is_wanted(name)).then_some((&text[..at], name, rest))
    })
}

fn arguments(mut inner: &str) -> Value {
    let mut arguments = Map::new();
    while let Some((_, name, rest)) = opening(inner, |_| true) {
        // Roo wraps the files of one call in these.
        if matches!(name, "args" | "file") {
            inner = rest;
            continue;
        }
        let closing = format!("</{name}>");
        // A file's text can have the closing tag in it.
        let split = match name {
            "content" => rest.rsplit_once(&closing),
            _ => rest.split_once(&closing),
        };
        let (value, after) = split.unwrap_or((rest, ""));
        let value = value.trim_matches(['\r', '\n']);
        arguments.entry(name).or_insert_with(|| value.into());
        inner = after;
    }
    arguments.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_known_tags_are_calls() {
        let reply = "<thinking>hm</thinking>Use a <div>.\n<read_file><args><file><path>a</path>";
        assert_eq!(
            pieces(reply),
            [
                Piece::Text("Use a <div>."),
                Piece::Call("read_file", json!({"path": "a"}))
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_written_file_comes_back_whole(text in "x(<|>|</content>|<path>|折|\n| ){0,8}x") {
            let reply = format!(
                "<write_to_file>\n<path>a</path>\n<content>\n{text}\n</content>\n</write_to_file>"
            );
            let call = Piece::Call("write_to_file", json!({"path": "a", "content": text}));
            prop_assert_eq!(pieces(&reply), [call]);
        }
    }
}
