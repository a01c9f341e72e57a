//! The rules for paths and file names that depend on the system.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

/// Resolves links and `..`, as `canonicalize` does, but returns a path that can be compared with
/// those that other programs record. The standard library adds `\\?\` again where a path needs it.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    Ok(match real.to_str().filter(|_| cfg!(windows)) {
        Some(text) => without_verbatim_prefix(text).into_owned().into(),
        None => real,
    })
}

/// Removes the `\\?\` with which Windows marks a path that it must not interpret.
pub fn without_verbatim_prefix(path: &str) -> Cow<'_, str> {
    if let Some(share) = path.strip_prefix(r"\\?\UNC\") {
        return format!(r"\\{share}").into();
    }
    // A volume without a drive letter has no other spelling.
    let on_drive = path.strip_prefix(r"\\?\").filter(|rest| has_drive(rest));
    on_drive.unwrap_or(path).into()
}

/// Returns a path of this system with `/` between its folders.
pub fn with_forward_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    text.replace(std::path::MAIN_SEPARATOR, "/")
}

/// Returns whether the disk that a path is on is likely to ignore letter case. That is the default
/// on Windows and macOS.
pub fn ignores_case(path: &str) -> bool {
    cfg!(any(windows, target_os = "macos")) || has_drive(path)
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Returns whether a name from another machine means an ordinary file of that name on this one.
pub fn is_valid_file_name(name: &str) -> bool {
    !name.contains(['/', '\0']) && (!cfg!(windows) || is_valid_on_windows(name))
}

/// Windows takes `a:b` for a hidden stream of `a`, drops a final dot or space, and opens a device
/// for `nul` or `com1.txt`.
fn is_valid_on_windows(name: &str) -> bool {
    let is_forbidden = |c: char| c < ' ' || r#"<>:"\|?*"#.contains(c);
    let stem = name.split('.').next().unwrap_or_default();
    let stem = stem.trim_end().to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_device = matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|number| matches!(number.parse(), Ok('1'..='9' | '¹' | '²' | '³')));
    !is_device && !name.contains(is_forbidden) && !name.ends_with(['.', ' '])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verbatim_prefix_goes_where_the_path_has_another_spelling() {
        for (path, expected) in [
            (r"\\?\D:\work", r"D:\work"),
            (r"\\?\UNC\nas\share\work", r"\\nas\share\work"),
            (r"\\?\Volume{1}\work", r"\\?\Volume{1}\work"),
            ("/srv/work", "/srv/work"),
        ] {
            assert_eq!(without_verbatim_prefix(path), expected);
        }
    }

    #[test]
    fn windows_reserves_devices_and_some_characters() {
        for name in [
            "nul",
            "Aux.md",
            "com1 .a.b",
            "a:b",
            r"a\b",
            "a.",
            "a ",
            "a?",
        ] {
            assert!(!is_valid_on_windows(name), "{name}");
        }
        for name in ["null.md", "com10", "common", "a.con", ".env", "caf\u{e9}"] {
            assert!(is_valid_on_windows(name), "{name}");
        }
    }
}
