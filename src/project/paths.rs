//! The form in which a project's folders are stored.

use std::path::Path;

use crate::util::env::Env;

/// Converts a path to a form that is the same on every machine, with `/` between folders and `~`
/// for any user's home directory.
pub fn portable_path(env: &Env, path: &str) -> String {
    let real_home = env.home.canonicalize().ok();
    let homes = [Some(&env.home), real_home.as_ref()].into_iter().flatten();
    let mut homes = homes.filter(|home| home.parent().is_some());
    let path = match homes.find_map(|home| Path::new(path).strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.to_owned(),
    };
    let parts: Vec<&str> = path
        .trim_end_matches(['/', '\\'])
        .split(['/', '\\'])
        .collect();
    let home_components = match parts[..] {
        ["", "home" | "Users", _, ..] => 3,
        ["", "root", ..] => 2,
        [drive, "Users", _, ..] if drive.ends_with(':') => 3,
        _ => return parts.join("/"),
    };
    [&["~"], &parts[home_components..]].concat().join("/")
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
            ("/home/kim", "~"),
        ] {
            assert_eq!(portable_path(&env, path), expected);
        }
    }
}
