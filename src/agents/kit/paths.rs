//! Helpers for the paths in an agent's store, and for the URIs that editors write in place of paths.

use std::path::Path;

use percent_encoding::percent_decode_str;

/// Returns the name of the folder `levels` above a file, where level 1 holds the file. It is empty
/// if the path is too short.
pub fn folder_name(file: &Path, levels: usize) -> String {
    let name = file.ancestors().nth(levels).and_then(Path::file_name);
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// Converts a URI to the path that it has on its own machine, which may be remote or run Windows.
/// A plain path is returned unchanged.
pub fn path_from_uri(uri: &str) -> String {
    let Some((scheme, rest)) = uri.split_once("://") else {
        return uri.to_owned();
    };
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let path = percent_decode_str(path).decode_utf8_lossy();
    let has_drive_letter =
        matches!(path.as_bytes(), [b'/', drive, b':', ..] if drive.is_ascii_alphabetic());
    let is_network_share = scheme == "file" && !matches!(host, "" | "localhost");
    if has_drive_letter {
        path[1..2].to_uppercase() + &path[2..].replace('/', "\\")
    } else if is_network_share {
        format!("//{host}{path}").replace('/', "\\")
    } else {
        path.into_owned()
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
