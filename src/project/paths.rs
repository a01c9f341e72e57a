//! The form in which a project's folders are stored.

use std::path::Path;

use crate::util::env::Env;
use crate::util::platform;

/// Converts a path to a form that is the same on every machine, with `/` between folders and `~`
/// for any user's home directory.
pub fn portable_path(env: &Env, path: &str) -> String {
    let path = platform::without_verbatim_prefix(path);
    let real_home = platform::real_path(&env.home).ok();
    let homes = [Some(&env.home), real_home.as_ref()].into_iter().flatten();
    let mut homes = homes.filter(|home| home.parent().is_some());
    let path = match homes.find_map(|home| path_below_home(&path, home)) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.to_string(),
    };
    let parts: Vec<&str> = path
        .trim_end_matches(['/', '\\'])
        .split(['/', '\\'])
        .collect();
    let home_components = match parts[..] {
        ["", "home" | "Users", _, ..] => 3,
        ["", "root", ..] => 2,
        [drive, users, _, ..] if drive.ends_with(':') && users.eq_ignore_ascii_case("Users") => 3,
        _ => return parts.join("/"),
    };
    [&["~"], &parts[home_components..]].concat().join("/")
}

/// Returns the part of `path` below `home`, which it may spell in another case if the disk allows.
fn path_below_home<'a>(path: &'a str, home: &Path) -> Option<&'a Path> {
    let mut rest = Path::new(path).components();
    for folder in home {
        let found = rest.next()?.as_os_str();
        if found != folder && !(platform::ignores_case(path) && found.eq_ignore_ascii_case(folder))
        {
            return None;
        }
    }
    Some(rest.as_path())
}

/// Returns whether two portable paths differ at most in letter case, on a disk that ignores it.
pub fn is_same_in_any_case(a: &str, b: &str) -> bool {
    platform::ignores_case(a) && a.to_lowercase() == b.to_lowercase()
}

/// Lists the folders above a portable path, nearest first, without the home directory.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
    folders.filter(|folder| *folder != "~")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_home_becomes_a_tilde_by_whole_components() {
        let env = Env::for_home("/srv/sam".as_ref());
        for (path, expected) in [
            ("/srv/sam/shop/", "~/shop"),
            ("/srv/samantha/shop", "/srv/samantha/shop"),
            ("/Users/kim/code/shop", "~/code/shop"),
            (r"C:\Users\kim\code\shop", "~/code/shop"),
            (r"c:\users\kim\Shop", "~/Shop"),
            (r"\\?\C:\Users\kim\shop", "~/shop"),
            (r"\\?\D:\work\shop", "D:/work/shop"),
            ("/home/kim", "~"),
        ] {
            assert_eq!(portable_path(&env, path), expected);
        }
    }
}
