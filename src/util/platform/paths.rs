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

/// Removes the slash that a URI has before a drive letter, as in `/c:/work`. Editors leave it in
/// the paths that they pass on.
pub fn without_slash_before_drive(path: &str) -> &str {
    let on_drive = path.strip_prefix('/').filter(|rest| has_drive(rest));
    on_drive.filter(|_| cfg!(windows)).unwrap_or(path)
}

/// Returns whether a path starts at the home directory or at a root of this system. A path from
/// another system may do neither.
pub fn is_rooted(path: &str) -> bool {
    path.starts_with('~') || Path::new(path).is_absolute()
}

/// Returns whether the user has written a path rather than a name.
pub fn is_written_as_path(text: &str) -> bool {
    text.starts_with(['.', '/']) || is_rooted(text)
}

/// Returns whether an absolute path from any machine is one of Windows.
pub fn is_windows_path(path: &str) -> bool {
    has_drive(path) || path.starts_with(r"\\")
}

/// Returns the form in which even a path of over 260 characters can be passed to `tempfile`. The
/// file's folder must exist.
pub fn long_path(file: &Path) -> io::Result<PathBuf> {
    match file.parent().zip(file.file_name()) {
        Some((folder, name)) if cfg!(windows) => Ok(folder.canonicalize()?.join(name)),
        _ => Ok(file.to_owned()),
    }
}

/// Returns a path of this system with `/` between its folders.
pub fn with_forward_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    text.replace(std::path::MAIN_SEPARATOR, "/")
}

/// Replaces the home directory with `~` in the paths within a text.
pub fn abbreviate_home(text: &str, home: &Path) -> String {
    let home = home.to_string_lossy();
    if !is_windows_path(&home) {
        return text.replace(&format!("{home}/"), "~/");
    }
    // Programs on Windows write either separator, and JSON doubles a backslash.
    let separators = [r"\\", r"\", "/"];
    separators.iter().fold(text.to_owned(), |text, separator| {
        let prefix = home.replace('\\', separator) + separator;
        text.replace(&prefix, &format!("~{separator}"))
    })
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
    fn a_windows_home_is_abbreviated_with_any_separator() {
        let text = r"C:\Users\kim\a C:/Users/kim/b C:\\Users\\kim\\c C:\Users\kimi\d";
        assert_eq!(
            abbreviate_home(text, r"C:\Users\kim".as_ref()),
            r"~\a ~/b ~\\c C:\Users\kimi\d"
        );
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
