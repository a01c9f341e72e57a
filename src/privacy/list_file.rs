//! Reads and edits a file with one entry on each line, such as `exclude`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::{SettingOrigin, read_settings_file};
use crate::util::files;

/// Joining files or pasting from a web page leaves these in a line, where nobody can see them.
const INVISIBLE_CHARACTERS: [char; 4] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{202a}'];

/// The lines of a list file. A missing file has none.
pub struct ListFile {
    pub path: PathBuf,
    /// Each line has its own line ending, so that an edit leaves the other lines as they are.
    lines: Vec<String>,
}

impl ListFile {
    /// Reads the file. Anything that could hide an entry is an error.
    pub fn read(path: &Path) -> Result<Self> {
        let lines = split_lines(&read_settings_file(path)?);
        for (index, line) in lines.iter().enumerate() {
            ensure!(
                !line.contains('\0'),
                "{}: the line has NUL bytes, as text in UTF-16 does, so nothing is archived or sent; type it again, and save the file as UTF-8",
                SettingOrigin::line(path, index + 1)
            );
        }
        Ok(Self {
            path: path.to_owned(),
            lines,
        })
    }

    /// Returns the trimmed lines that are neither blank nor comments.
    pub fn entries(&self) -> impl Iterator<Item = (String, SettingOrigin)> {
        (1..).zip(&self.lines).filter_map(|(number, line)| {
            let entry = line.replace(INVISIBLE_CHARACTERS, "").trim().to_owned();
            let is_entry = !entry.is_empty() && !entry.starts_with('#');
            is_entry.then(|| (entry, SettingOrigin::line(&self.path, number)))
        })
    }

    /// Adds a line, with the line ending that the file uses, and returns its place.
    pub fn append(&mut self, entry: &str) -> SettingOrigin {
        let uses_crlf = self.lines.iter().any(|line| line.ends_with("\r\n"));
        let ending = if uses_crlf { "\r\n" } else { "\n" };
        if let Some(last) = self.lines.last_mut()
            && !last.ends_with(['\n', '\r'])
        {
            last.push_str(ending);
        }
        self.lines.push(format!("{entry}{ending}"));
        SettingOrigin::line(&self.path, self.lines.len())
    }

    /// Removes the lines at these places.
    pub fn remove(&mut self, origins: &[SettingOrigin]) {
        let mut number = 0;
        self.lines.retain(|_| {
            number += 1;
            !origins.contains(&SettingOrigin::line(&self.path, number))
        });
    }

    /// Writes the file. If it is a link, as in a dotfiles repository, the link stays.
    pub fn save(&self) -> Result<()> {
        let path = self
            .path
            .canonicalize()
            .unwrap_or_else(|_| self.path.clone());
        if let Some(folder) = path.parent() {
            files::create_private_dir(folder)?;
        }
        files::write_durably(&path, self.lines.concat().as_bytes())
    }
}

/// Splits text after each LF, CRLF or lone CR.
fn split_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in text.split_inclusive(['\n', '\r']) {
        match lines.last_mut() {
            Some(line) if piece == "\n" && line.ends_with('\r') => line.push('\n'),
            _ => lines.push(piece.to_owned()),
        }
    }
    lines
}
