//! Parses the tool calls that a model wrote into its reply as XML tags. Cline and its forks worked
//! that way before they used the tool calling of the model APIs.

use serde_json::{Map, Value};

/// The tags that open a tool call, separated by spaces. Any other tag is part of the reply's prose.
const TOOL_NAMES: &str = "access_mcp_resource act_mode_respond apply_diff apply_patch \
    ask_followup_question attempt_completion browser_action codebase_search condense delete_file \
    edit_file execute_command fetch_instructions insert_content list_code_definition_names \
    list_files load_mcp_documentation new_rule new_task plan_mode_respond plan_mode_response \
    read_file replace_in_file run_slash_command search_and_replace search_files summarize_task \
    switch_mode update_todo_list use_mcp_tool use_skill web_fetch web_search write_to_file";

/// A stretch of a reply: either prose or one tool call.
#[derive(Debug, PartialEq)]
pub enum ReplySegment<'a> {
    Text(&'a str),
    /// The tool's name and its arguments.
    ToolCall(&'a str, Value),
}

/// Splits a reply into prose and tool calls, and drops its thinking. An element that is never
/// closed runs to the end of the reply.
pub fn split_reply(mut reply: &str) -> Vec<ReplySegment<'_>> {
    let is_known =
        |name: &str| name == "thinking" || TOOL_NAMES.split(' ').any(|tool| tool == name);
    let mut segments = Vec::new();
    while let Some(OpeningTag {
        before,
        name,
        after,
    }) = find_opening_tag(reply, is_known)
    {
        let (body, rest) = after
            .split_once(&format!("</{name}>"))
            .unwrap_or((after, ""));
        segments.push(ReplySegment::Text(before.trim()));
        if name != "thinking" {
            segments.push(ReplySegment::ToolCall(name, parse_argument_elements(body)));
        }
        reply = rest;
    }
    segments.push(ReplySegment::Text(reply.trim()));
    segments.retain(|segment| *segment != ReplySegment::Text(""));
    segments
}

/// A tag such as `<name>`, with the text on each side of it.
struct OpeningTag<'a> {
    before: &'a str,
    name: &'a str,
    after: &'a str,
}

/// Finds the first opening tag whose name `is_wanted` accepts.
fn find_opening_tag(text: &str, is_wanted: impl Fn(&str) -> bool) -> Option<OpeningTag<'_>> {
    text.match_indices('<').find_map(|(start, _)| {
        let tag = &text[start + 1..];
        let name_length = tag.find(|c: char| !c.is_ascii_lowercase() && c != '_')?;
        let (name, rest) = tag.split_at(name_length);
        let after = rest.strip_prefix('>')?;
        let before = &text[..start];
        (!name.is_empty() && is_wanted(name)).then_some(OpeningTag {
            before,
            name,
            after,
        })
    })
}

/// Turns the elements inside a call into a JSON object. Of two with one name, the first is kept.
fn parse_argument_elements(mut body: &str) -> Value {
    let mut arguments = Map::new();
    while let Some(OpeningTag { name, after, .. }) = find_opening_tag(body, |_| true) {
        // Roo Code wraps the files of one call in these elements.
        if matches!(name, "args" | "file") {
            body = after;
            continue;
        }
        let closing_tag = format!("</{name}>");
        // A file's content can itself contain the closing tag, so the last one ends it.
        let split = match name {
            "content" => after.rsplit_once(&closing_tag),
            _ => after.split_once(&closing_tag),
        };
        let (value, rest) = split.unwrap_or((after, ""));
        let value = value.trim_matches(['\r', '\n']);
        arguments.entry(name).or_insert_with(|| value.into());
        body = rest;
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
            split_reply(reply),
            [
                ReplySegment::Text("Use a <div>."),
                ReplySegment::ToolCall("read_file", json!({"path": "a"}))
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
            let args = json!({"path": "a", "content": text});
            let call = ReplySegment::ToolCall("write_to_file", args);
            prop_assert_eq!(split_reply(&reply), [call]);
        }
    }
}
