//! Checks the names and tags that a user types, and brings them into the form that is stored.

use anyhow::{Result, bail, ensure};

use crate::history::{History, looks_like_id, matches_id_prefix};
use crate::model::{is_hexadecimal_id, normalize_tag};
use crate::redact::Redactor;

const MAX_NAME_CHARS: usize = 100;
const MAX_TAG_CHARS: usize = 64;
pub(super) const MAX_TAGS: usize = 32;

/// Returns the name with single spaces between its words. It fails for a name that a command could
/// take for an id or an option.
pub(super) fn checked_name(history: &History, typed: &str) -> Result<String> {
    let name = Vec::from_iter(typed.split_whitespace()).join(" ");
    check_text("name", &name, MAX_NAME_CHARS)?;
    ensure!(
        !name.starts_with('-'),
        "a name cannot start with a dash, since it would be taken for an option"
    );
    let mut keys = history.index.table.all_rows().map(|(_, row)| &row.key);
    if is_hexadecimal_id(&name)
        || looks_like_id(&name)
        || history.archived_id(&name) != name
        || keys.any(|key| matches_id_prefix(key, &name))
    {
        bail!("that name could be taken for a session ID; add a word to it");
    }
    Ok(name)
}

/// Returns the distinct tags as they are stored.
pub(super) fn checked_tags(typed: &[String], redactor: &Redactor) -> Result<Vec<String>> {
    ensure!(
        typed.len() <= MAX_TAGS,
        "a session can have at most {MAX_TAGS} tags"
    );
    let mut tags = Vec::new();
    for text in typed {
        // Some secrets are known by their case, so they are removed before it is lost.
        let tag = normalize_tag(&redactor.redact_str(text));
        check_text("tag", &tag, MAX_TAG_CHARS)?;
        let tag = Vec::from_iter(redactor.redact_str(&tag).split_whitespace()).join(" ");
        if !tags.contains(&tag) {
            tags.push(tag);
        }
    }
    Ok(tags)
}

fn check_text(kind: &str, text: &str, max_chars: usize) -> Result<()> {
    ensure!(
        !text.is_empty(),
        "the {kind} is empty, so nothing was changed"
    );
    ensure!(
        text.chars().count() <= max_chars,
        "a {kind} can have at most {max_chars} characters"
    );
    ensure!(
        !text.contains(char::is_control),
        "a {kind} cannot have control characters"
    );
    Ok(())
}
