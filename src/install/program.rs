//! How a config names the deja binary, and how to tell that a command runs it.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::file;
use crate::util::env::Env;

/// Always an absolute path: an agent started from a desktop or an editor has another PATH.
pub struct DejaBinary {
    path: String,
    quoted: String,
}

/// A shell command that runs one of deja's hooks.
#[derive(Debug, PartialEq)]
pub struct HookCommand {
    /// The `hook-*` command.
    pub name: String,
    /// The binary. `None` when the user has built a command of their own around the call.
    pub program: Option<String>,
}

impl DejaBinary {
    pub fn current(env: &Env) -> Result<Self> {
        let exe = std::env::current_exe().context("cannot tell where the deja binary is")?;
        // A package manager's link outlives the versioned folder that it points into.
        let path = find_on_path(env, "deja")
            .find(|link| file::is_same_file(link, &exe))
            .unwrap_or(exe);
        Self::at(path.to_str().with_context(|| {
            let path = path.display();
            format!("a config cannot hold the path {path}, which is not UTF-8; move the binary")
        })?)
    }

    pub fn at(path: &str) -> Result<Self> {
        let quoted = crate::util::platform::quote_program(path)?;
        Ok(Self {
            path: path.to_owned(),
            quoted,
        })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn shell_command(&self, args: &str) -> String {
        format!("{} {args}", self.quoted)
    }

    /// Goes by the command alone, since agents drop comments when they rewrite a config.
    pub fn parse_hook_command(&self, command: &str) -> Option<HookCommand> {
        let (head, tail) = command.trim().split_at(command.trim().rfind(" hook-")?);
        let (head, tail) = (head.trim_end(), tail.trim_start());
        let file_name = head.trim_end_matches(['"', '\'']);
        let file_name = file_name.rsplit(['/', '\\', ' ', '"', '\'']).next()?;
        if head != self.quoted && file_name.split(['.', '-', '_']).next() != Some("deja") {
            return None;
        }
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let only_flags = tail.chars().all(|c| is_word(c) || c == ' ');
        Some(HookCommand {
            name: tail.split(|c| !is_word(c)).next()?.to_owned(),
            program: only_flags.then(|| parse_program_path(head)).flatten(),
        })
    }
}

/// The path that `head` spells, unless it is more than a path.
fn parse_program_path(head: &str) -> Option<String> {
    if let Some([path]) = shlex::split(head).as_deref()
        && head.contains(['"', '\''])
    {
        return Some(path.clone());
    }
    // deja-vu did not quote, so `/Users/Jo Doe/bin/deja` is one path. `/bin/nice deja` is two.
    let is_one_path = head.split_once(' ').is_none_or(|(first, rest)| {
        Path::new(first).is_absolute()
            && rest
                .split(' ')
                .all(|w| !w.starts_with(['/', '-', '~', '.']))
            && rest
                .rsplit(' ')
                .next()
                .is_some_and(|w| w.contains(['/', '\\']))
    });
    let has_syntax = head.contains([';', '&', '|', '"', '\'', '`']);
    (is_one_path && !has_syntax).then(|| head.to_owned())
}

/// Whether a shell would fail to find `program`.
pub fn is_missing(env: &Env, program: &str) -> bool {
    if program.contains('$') {
        // Only the agent's shell knows what this expands to.
        false
    } else if program.contains(['/', '\\']) {
        !env.absolute_path(Path::new(program)).is_file()
    } else {
        find_on_path(env, program).next().is_none()
    }
}

fn find_on_path(env: &Env, name: &str) -> impl Iterator<Item = PathBuf> {
    let name = format!("{}{EXE_SUFFIX}", name.trim_end_matches(EXE_SUFFIX));
    std::env::split_paths(env.var("PATH").unwrap_or_default())
        .map(move |folder| folder.join(&name))
        .filter(|path| path.is_absolute() && path.is_file())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn recognise(command: &str) -> Option<HookCommand> {
        DejaBinary::at("/opt/dj")
            .unwrap()
            .parse_hook_command(command)
    }

    #[test]
    fn our_commands_are_known_however_the_path_is_spelled() {
        for (head, path) in [
            ("deja", "deja"),
            ("/opt/dj", "/opt/dj"),
            ("~/go/bin/deja-linux-arm64", "~/go/bin/deja-linux-arm64"),
            ("/Users/Jo Doe/bin/deja", "/Users/Jo Doe/bin/deja"),
            ("'/Users/Jo Doe/bin/deja'", "/Users/Jo Doe/bin/deja"),
            ("\"/Users/O'Neil/deja\"", "/Users/O'Neil/deja"),
            (r"C:\bin\deja.exe", r"C:\bin\deja.exe"),
        ] {
            let call = recognise(&format!("{head} hook-prompt --plain")).unwrap();
            assert_eq!(call.name, "hook-prompt");
            assert_eq!(call.program.as_deref(), Some(path));
        }
    }

    #[test]
    fn a_wrapped_call_is_the_users() {
        for command in [
            "DEJA_RECALL=aggressive deja hook-prompt",
            "/usr/bin/nice /usr/bin/deja hook-prompt",
            "/usr/bin/env deja hook-prompt",
            "deja hook-prompt | tee /tmp/log",
            "lint;/bin/deja hook-prompt",
            "sh -c 'deja hook-prompt'",
        ] {
            let call = recognise(command).unwrap();
            assert_eq!((call.name.as_str(), call.program), ("hook-prompt", None));
        }
    }

    #[test]
    fn other_programs_are_not_ours() {
        for command in ["/home/deja/lint hook-prompt", "dejagnu hook-x", "deja log"] {
            assert_eq!(recognise(command), None, "{command}");
        }
    }
}
