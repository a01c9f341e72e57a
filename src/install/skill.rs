//! The skill that teaches an agent when and how to search its history.

use std::path::{Path, PathBuf};

use super::file;

const BODY: &str = include_str!("SKILL.md");
const SEAL: &str = "\n<!-- Written by `deja install`, which keeps your edits. Checksum: ";

pub fn path(skills: &Path) -> PathBuf {
    skills.join("deja-history").join("SKILL.md")
}

pub fn text() -> String {
    sealed(&BODY.replace("\r\n", "\n"))
}

#[derive(Debug, PartialEq)]
pub enum Author {
    /// Some version of deja wrote it, or there is no file.
    Deja,
    DejaVu,
    User,
}

pub fn author(path: &Path) -> Author {
    let Ok(text) = file::read_body(path) else {
        return Author::User;
    };
    let text = text.replace("\r\n", "\n");
    match text.rsplit_once(SEAL) {
        Some((body, _)) if text == sealed(body) => Author::Deja,
        None if text.is_empty() => Author::Deja,
        None if is_from_deja_vu(&text) => Author::DejaVu,
        _ => Author::User,
    }
}

/// Its skill has no checksum, and teaches tools that our server does not list.
fn is_from_deja_vu(text: &str) -> bool {
    text.starts_with("---\nname: deja-history\n") && text.contains("recall_context")
}

fn sealed(body: &str) -> String {
    let checksum = crc32fast::hash(body.as_bytes());
    format!("{body}{SEAL}{checksum:08x} -->\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_skill_is_not_mistaken_for_an_edit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, expected) in [
            (sealed("An older wording.\n"), Author::Deja),
            (text().replace('\n', "\r\n"), Author::Deja),
            (
                "---\nname: deja-history\n---\nrecall_context".into(),
                Author::DejaVu,
            ),
            (text().replace("rarest", "best"), Author::User),
            (text() + "And one more thing.\n", Author::User),
            ("My own.\n".into(), Author::User),
        ] {
            std::fs::write(&file, &text).unwrap();
            assert_eq!(author(file.path()), expected, "{text}");
        }
    }
}
