//! Removes scrubbed strings from deja's own records: sessions, projects and `rebuilt.json`.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::layout::to_pretty_json;
use crate::model::Project;
use crate::redact::Redactor;

/// The fields by which records refer to each other, and those that hold a keyword or a time. A
/// record could not be found or read if they changed.
const FIXED_FIELDS: &[&str] = &[
    "id",
    "harness",
    "parent",
    "fork",
    "parent_harness",
    "written",
    "kind",
    "state",
    "evidence",
    "started",
    "updated",
];
/// The fields whose keys are the names of models.
const USAGE_FIELDS: [&str; 3] = ["tokens", "tokens_by_time", "one_hour_cache"];

/// Removes the scrubbed strings from every text in a record, including the fields that this version
/// does not know.
pub fn scrub_metadata<T: Serialize + DeserializeOwned>(
    record: &mut T,
    redactor: &Redactor,
) -> Result<()> {
    if redactor.has_scrub_rules() {
        let mut value = serde_json::to_value(&*record)?;
        if scrub_value(&mut value, redactor) {
            *record = serde_json::from_value(value)?;
        }
    }
    Ok(())
}

/// Returns the text of `project.json`. Its id is scrubbed too, since readers take the id from the
/// name of the repository's folder.
pub(super) fn scrubbed_project_file(project: &Project, redactor: &Redactor) -> Result<String> {
    let mut project = project.clone();
    scrub_metadata(&mut project, redactor)?;
    scrub_text(&mut project.id.0, redactor);
    to_pretty_json(&project)
}

/// Scrubs the texts within `value`, and returns whether any changed.
fn scrub_value(value: &mut Value, redactor: &Redactor) -> bool {
    let mut has_changed = false;
    match value {
        Value::String(text) => has_changed = scrub_text(text, redactor),
        Value::Array(items) => {
            for item in items.iter_mut() {
                has_changed |= scrub_value(item, redactor);
            }
            if has_changed {
                remove_duplicates(items);
            }
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                has_changed |= match value {
                    Value::Object(usage) if USAGE_FIELDS.contains(&name.as_str()) => {
                        scrub_model_names(usage, redactor)
                    }
                    _ => !FIXED_FIELDS.contains(&name.as_str()) && scrub_value(value, redactor),
                };
            }
        }
        _ => {}
    }
    has_changed
}

fn scrub_text(text: &mut String, redactor: &Redactor) -> bool {
    let scrubbed = redactor.scrub_str(text).into_owned();
    std::mem::replace(text, scrubbed) != *text
}

/// Scrubs the keys of a map of token counts. A name that is there both scrubbed and as it was just
/// read counts the same tokens twice, so the higher counts are kept.
fn scrub_model_names(usage: &mut Map<String, Value>, redactor: &Redactor) -> bool {
    let mut has_changed = false;
    for (mut model, counts) in std::mem::take(usage) {
        has_changed |= scrub_text(&mut model, redactor);
        let total = |counts: &Value| -> u128 {
            let values = counts.as_object().into_iter().flat_map(Map::values);
            values.filter_map(Value::as_u64).map(u128::from).sum()
        };
        if usage
            .get(&model)
            .is_none_or(|known| total(known) < total(&counts))
        {
            usage.insert(model, counts);
        }
    }
    has_changed
}

/// Keeps the first of equal items. Two directories, branches or tags can become equal by a scrub.
fn remove_duplicates(items: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.to_string()));
}
