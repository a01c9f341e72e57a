//! Tests that JSON edits keep the user's layout and comments.

use super::PathSegment::{Index, Key};
use super::*;

/// Returns the text after setting the value at `path` to `{"x": 1}`. The text may have comments
/// and trailing commas.
fn set(text: &str, path: &[PathSegment]) -> Result<String> {
    let mut json = JsonEditor::parse(text, true)?;
    json.set(path, json!({"x": 1}))?;
    Ok(json.into_text())
}

#[test]
fn a_new_entry_follows_the_layout_and_removing_it_restores_the_text() {
    let path = [Key("a"), Key("new")];
    for (before, after) in [
        (r#"{"a":{"b":1e3}}"#, r#"{"a":{"b":1e3,"new":{"x":1}}}"#),
        (
            r#"{ "cut": "\ud83d" }"#,
            r#"{ "cut": "\ud83d", "a":{"new":{"x":1}} }"#,
        ),
        (
            "{\r\n\t\"a\": {\r\n\t\t\"b\": []\r\n\t}\r\n}",
            "{\r\n\t\"a\": {\r\n\t\t\"b\": [],\r\n\t\t\"new\": {\r\n\t\t\t\"x\": 1\r\n\t\t}\r\n\t}\r\n}",
        ),
        (
            r#"{"a":{"b":1},"a":{"c":2}}"#,
            r#"{"a":{"b":1},"a":{"c":2,"new":{"x":1}}}"#,
        ),
        (
            "{\"a\": {\n  \"b\": \"//\" // why\n}}",
            "{\"a\": {\n  \"b\": \"//\", // why\n  \"new\": {\n    \"x\": 1\n  }\n}}",
        ),
        (
            r#"{"a":{"b":[1,],} /* é, */}"#,
            r#"{"a":{"b":[1,],"new":{"x":1},} /* é, */}"#,
        ),
        (
            "{\"a\": {\n  // \"b\": 1\n}}",
            "{\"a\": {\n  // \"b\": 1\n  \"new\": {\n    \"x\": 1\n  }\n}}",
        ),
    ] {
        assert_eq!(set(before, &path).unwrap(), after);
        let mut json = JsonEditor::parse(after, true).unwrap();
        json.remove(&path);
        assert_eq!(json.into_text(), before);
    }
}

#[test]
fn null_is_replaced_but_a_value_of_another_type_is_an_error() {
    let path = [Key("a"), Index(0)];
    assert_eq!(set(r#"{"a":null}"#, &path).unwrap(), r#"{"a":[{"x":1}]}"#);
    let error = set("{\n\"a\": 3}", &path).unwrap_err();
    assert_eq!(error.to_string(), "the value on line 2 should be an array");
}

#[test]
fn removing_the_first_item_removes_its_comma() {
    let mut json = JsonEditor::parse("[\n  1,\n  2\n]", false).unwrap();
    json.remove(&[Index(0)]);
    assert_eq!(json.into_text(), "[\n  2\n]");
}

proptest::proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn comments_anywhere_survive_adding_and_removing(
        gaps in proptest::collection::vec(r"( |\n|/\*c,\}\*/|//c\n){0,2}", 8),
        comma in ",?",
        removed_key in "[ab]",
    ) {
        let tokens = ["{", "\"a\":1", ",", "\"b\":", "[2]", &comma, "}", ""];
        let before: String = tokens.iter().zip(&gaps).flat_map(|(t, gap)| [t, &**gap]).collect();
        let mut json = JsonEditor::parse(&set(&before, &[Key("n")]).unwrap(), true).unwrap();
        assert_eq!(json.keys(&[]), ["a", "b", "n"]);
        json.remove(&[Key(&removed_key)]);
        json.remove(&[Key("n")]);
        let after = json.into_text();
        assert_eq!(JsonEditor::parse(&after, true).unwrap().count(&[]), 1, "{after}");
        let comments_in_removed = if removed_key == "b" { gaps[3].matches('c').count() } else { 0 };
        assert_eq!(after.matches('c').count(), before.matches('c').count() - comments_in_removed);
    }
}
