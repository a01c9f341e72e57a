//! The skill file (`SKILL.md`), which teaches an agent when and how to search its history. It ends
//! with a checksum, so that a later install can tell whether the user has edited it.

use std::path::{Path, PathBuf};

use super::file;

const BODY: &str = include_str!("SKILL.md");
const CHECKSUM_PREFIX: &str =
    "\n<!-- Written by `deja install`, which keeps your edits. Checksum: ";

/// Returns the path of deja's skill in a folder of skills.
pub fn path_in(skills_dir: &Path) -> PathBuf {
    skills_dir.join("deja-history").join("SKILL.md")
}

/// Returns whether two skills folders share one skill file. One is often a link to the other.
pub fn is_same_location(a: &Path, b: &Path) -> bool {
    a == b || file::is_same_file(a, b) || file::is_same_file(&path_in(a), &path_in(b))
}

/// Returns the text to install, with its checksum.
pub fn contents() -> String {
    with_checksum(&BODY.replace("\r\n", "\n"))
}

/// Who last wrote an installed skill file.
#[derive(Debug, PartialEq)]
pub enum SkillAuthor {
    /// Some version of deja wrote it, or there is no file.
    Deja,
    /// deja-vu, deja's predecessor, wrote it.
    DejaVu,
    /// The user has written or edited it, or it cannot be read.
    User,
}

pub fn author_of(path: &Path) -> SkillAuthor {
    let Ok(text) = file::read_without_bom(path) else {
        return SkillAuthor::User;
    };
    let text = text.replace("\r\n", "\n");
    match text.rsplit_once(CHECKSUM_PREFIX) {
        Some((body, _)) if text == with_checksum(body) => SkillAuthor::Deja,
        None if text.is_empty() => SkillAuthor::Deja,
        None if is_from_deja_vu(&text) => SkillAuthor::DejaVu,
        _ => SkillAuthor::User,
    }
}

/// Recognises deja-vu's skill, which has no checksum and teaches tools that deja does not list.
fn is_from_deja_vu(text: &str) -> bool {
    text.starts_with("---\nname: deja-history\n") && text.contains("recall_context")
}

fn with_checksum(body: &str) -> String {
    let checksum = crc32fast::hash(body.as_bytes());
    format!("{body}{CHECKSUM_PREFIX}{checksum:08x} -->\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_skill_is_not_mistaken_for_an_edit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, expected) in [
            (with_checksum("An older wording.\n"), SkillAuthor::Deja),
            (contents().replace('\n', "\r\n"), SkillAuthor::Deja),
            (
                "---\nname: deja-history\n---\nrecall_context".into(),
                SkillAuthor::DejaVu,
            ),
            (contents().replace("rarest", "best"), SkillAuthor::User),
            (contents() + "And one more thing.\n", SkillAuthor::User),
            ("My own.\n".into(), SkillAuthor::User),
        ] {
            std::fs::write(&file, &text).unwrap();
            assert_eq!(author_of(file.path()), expected, "{text}");
        }
    }
}
