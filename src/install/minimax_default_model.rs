//! Removes DSH's default model if it is one of MiniMax's, since DSH cannot start a conversation
//! with it once the plugin is gone. DSH then uses its built-in default again.
//!
//! DSH makes the last model that the user picked its default. Release 0.1 keeps it in a section of
//! `settings.yaml`, and later ones keep it in a row of the profile's `cordis.patch.yml`.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::installer::Installer;
use super::step::InstallStep;
use super::yaml_document::{self, Node};
use super::{file, text, verify};
use crate::minimax::plugin::PROVIDER_ID;

const SETTINGS_FILE: &str = "settings.yaml";
const PATCH_FILE: &str = "cordis.patch.yml";
/// The name of the section in the first file, and the id of the row in the second.
const DEFAULT_MODEL: &str = "agent-default-model";
const STEP_LABEL: &str = "default model";

impl Installer<'_> {
    /// Resets the default model in the files that apply to every profile.
    pub(super) fn reset_shared_default_model(&mut self, dsh_home: &Path) -> Vec<InstallStep> {
        let mut steps = self.reset_default_model(&dsh_home.join(SETTINGS_FILE), remove_section);
        steps.extend(self.reset_default_model(&dsh_home.join(PATCH_FILE), remove_rows));
        steps
    }

    pub(super) fn reset_default_model_of_profile(&mut self, profile: &Path) -> Vec<InstallStep> {
        self.reset_default_model(&profile.join(PATCH_FILE), remove_rows)
    }

    /// Edits a file that names the provider, and reports any other setting there that does.
    fn reset_default_model(
        &mut self,
        path: &Path,
        remove: fn(&str) -> Result<String>,
    ) -> Vec<InstallStep> {
        if !file::read_without_bom(path).is_ok_and(|text| text.contains(PROVIDER_ID)) {
            return Vec::new();
        }
        let mut is_still_used = false;
        let step = self.run_step(STEP_LABEL, path, |text, _| {
            let edited = remove(text).with_context(|| {
                format!("remove the default model of `{PROVIDER_ID}` from it yourself")
            })?;
            is_still_used = uses_provider_anywhere(&yaml_document::decode(&edited)?);
            Ok(edited)
        });
        let reason = "it still uses the provider minimax-code; choose another one there";
        let warning = is_still_used.then(|| InstallStep::kept("model", path.to_owned(), reason));
        [step].into_iter().chain(warning).collect()
    }
}

fn uses_provider(selection: &Value) -> bool {
    selection["provider"] == PROVIDER_ID
}

fn uses_provider_anywhere(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(uses_provider_anywhere),
        Value::Object(fields) => {
            uses_provider(value) || fields.values().any(uses_provider_anywhere)
        }
        _ => false,
    }
}

fn is_minimax_default_row(row: &Value) -> bool {
    row["id"] == DEFAULT_MODEL && uses_provider(&row["config"])
}

/// Returns the text of `settings.yaml` without a default model of MiniMax.
fn remove_section(text: &str) -> Result<String> {
    if !uses_provider(&yaml_document::decode(text)?[DEFAULT_MODEL]) {
        return Ok(text.to_owned());
    }
    let root = Node::parse(text)?;
    let section = (root.field(text, DEFAULT_MODEL)).context("it comes from a merge key")?;
    let mut edited = text.to_owned();
    remove_entry(&mut edited, &root, section.key.start..section.end());
    let strip = |settings: &mut Value| verify::strip_key(settings, &[], DEFAULT_MODEL);
    verify::ensure_same_without(yaml_document::decode, text, &edited, strip)?;
    Ok(edited)
}

/// Returns the text of `cordis.patch.yml` without the rows that set a default model of MiniMax.
fn remove_rows(text: &str) -> Result<String> {
    let decoded = yaml_document::decode(text)?;
    let rows = decoded.as_array().map_or(&[][..], Vec::as_slice);
    let root = Node::parse(text)?;
    let mut edited = text.to_owned();
    for (row, node) in rows.iter().zip(&root.items).rev() {
        if is_minimax_default_row(row) {
            // The dash of an item can be on an earlier line than its first key.
            let dash = text[..node.span.start].rfind('-').filter(|_| !root.is_flow);
            let start = dash.unwrap_or(node.span.start);
            remove_entry(&mut edited, &root, start..node.span.end);
        }
    }
    // DSH needs a list in this file.
    if edited != text && yaml_document::decode(&edited).is_ok_and(|rest| rest.is_null()) {
        yaml_document::append_block(&mut edited, "[]");
    }
    let strip = |rows: &mut Value| verify::strip_items(rows, &[], is_minimax_default_row);
    verify::ensure_same_without(yaml_document::decode, text, &edited, strip)?;
    Ok(edited)
}

/// Removes an entry of the top-level mapping or list, with its lines or, in brackets, its comma.
fn remove_entry(text: &mut String, root: &Node, entry: Range<usize>) {
    if root.is_flow {
        let after_comma = text[entry.end..].trim_start().strip_prefix(',');
        let end = after_comma.map_or(entry.end, |rest| text.len() - rest.trim_start().len());
        text.replace_range(entry.start..end, "");
    } else {
        text::remove_block(text, entry.start, entry.end);
    }
}
