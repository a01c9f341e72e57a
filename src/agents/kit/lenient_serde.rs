//! Fields that agents fill loosely: missing, null, or of another type in another release.

use std::path::Path;

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::util::files;

/// Null is empty. Other JSON is its own text, as when a database column happened to parse.
#[derive(Clone, Default)]
pub struct LenientString(pub String);

impl LenientString {
    pub fn non_empty(self) -> Option<String> {
        (!self.is_empty()).then_some(self.0)
    }
}

impl std::ops::Deref for LenientString {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for LenientString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        }))
    }
}

/// Anything but a whole number counts as zero.
#[derive(Clone, Copy, Default)]
pub struct LenientCount(pub u64);

impl<'de> Deserialize<'de> for LenientCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(
            Value::deserialize(deserializer)?.as_u64().unwrap_or(0),
        ))
    }
}

/// A JSON file that describes a session. One that is missing or empty says nothing.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let text = files::read_text_or_empty(path)?;
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(&super::json_repair::repair_json(text.as_bytes()))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// The name of the folder `levels` above a file.
pub fn folder_name(file: &Path, levels: usize) -> String {
    let name = file.ancestors().nth(levels).and_then(Path::file_name);
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// The path in a URI as editors write it, on whichever machine that is. A path stays as it is.
pub fn path_from_uri(uri: &str) -> String {
    let Some((scheme, rest)) = uri.split_once("://") else {
        return uri.to_owned();
    };
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let path = percent_decode_str(path).decode_utf8_lossy();
    match path.as_bytes() {
        [b'/', drive, b':', ..] if drive.is_ascii_alphabetic() => {
            path[1..2].to_uppercase() + &path[2..].replace('/', "\\")
        }
        _ if scheme == "file" && !matches!(host, "" | "localhost") => {
            format!("//{host}{path}").replace('/', "\\")
        }
        _ => path.into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_gives_the_path_on_its_own_machine() {
        for (uri, path) in [
            ("file:///home/a/My%20Shop", "/home/a/My Shop"),
            ("file:///c%3A/Users/a/%E5%BA%97", r"C:\Users\a\店"),
            ("file://nas/share/shop", r"\\nas\share\shop"),
            ("vscode-remote://ssh-remote%2Bbox/srv/shop", "/srv/shop"),
            ("/home/a/100%25", "/home/a/100%25"),
            ("file://", ""),
        ] {
            assert_eq!(path_from_uri(uri), path);
        }
    }
}
