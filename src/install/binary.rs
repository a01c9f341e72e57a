//! The path of the deja binary as it is written into agents' configs, and how to recognise a hook
//! command that runs it.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::file;
use crate::util::env::Env;
use crate::util::platform::HookShell;

/// The deja binary. Its path is absolute, because an agent that is started from a desktop or an
/// editor has a different PATH.
pub struct DejaBinary {
    path: String,
    /// The start of a command that runs it in a POSIX shell, or on Windows in cmd or Git Bash.
    shell_quoted: String,
}

/// A shell command that runs one of deja's hooks.
#[derive(Debug, PartialEq)]
pub struct HookCommand {
    /// The name of the hook, such as `hook-prompt`.
    pub name: String,
    /// The path of the binary. It is `None` if the user has wrapped the call in a command of their
    /// own.
    pub program: Option<String>,
}

impl DejaBinary {
    /// Returns the binary that is running.
    pub fn current(env: &Env) -> Result<Self> {
        let exe = std::env::current_exe().context("cannot tell where the deja binary is")?;
        // A link on PATH is preferred, because a package manager's versioned folder goes away
        // with the next upgrade.
        let path = find_on_path(env, "deja")
            .find(|link| file::is_same_file(link, &exe))
            .unwrap_or(exe);
        let path = path.to_str().with_context(|| {
            let path = path.display();
            format!("a config cannot hold the path {path}, which is not UTF-8; move the binary")
        })?;
        Self::at(path)
    }

    fn at(path: &str) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            shell_quoted: HookShell::CmdOrGitBash
                .on_this_system()
                .quote_program(path)?,
        })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Returns a shell command that runs the binary with `args`, which are not quoted.
    pub fn shell_command(&self, args: &str) -> String {
        format!("{} {args}", self.shell_quoted)
    }

    /// Does the same for an agent that runs its hooks in `windows_shell` on Windows.
    pub fn command_for_shell(&self, windows_shell: HookShell, args: &str) -> Result<String> {
        let program = windows_shell.on_this_system().quote_program(&self.path)?;
        Ok(format!("{program} {args}"))
    }

    /// Parses a shell command, or returns `None` if it runs no hook of any deja binary. A marker
    /// comment would not do instead, since agents drop comments when they rewrite a config.
    pub fn parse_hook_command(&self, command: &str) -> Option<HookCommand> {
        let command = command.trim();
        let (before_hook, hook_and_flags) = command.split_at(command.rfind(" hook-")?);
        let (before_hook, hook_and_flags) = (before_hook.trim_end(), hook_and_flags.trim_start());
        let is_this_binary = before_hook == self.shell_quoted
            || HookShell::parse_powershell_call(before_hook) == Some(self.path.replace('\\', "/"));
        if !is_this_binary && !ends_with_deja_name(before_hook) {
            return None;
        }
        let is_word_char = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let name = hook_and_flags.split(|c| !is_word_char(c)).next()?;
        let has_only_flags = hook_and_flags.chars().all(|c| is_word_char(c) || c == ' ');
        Some(HookCommand {
            name: name.to_owned(),
            program: parse_program_path(before_hook).filter(|_| has_only_flags),
        })
    }
}

/// Returns whether shell text ends with a file name such as `deja` or `deja-linux-arm64`.
fn ends_with_deja_name(shell_text: &str) -> bool {
    let unquoted = shell_text.trim_end_matches(['"', '\'']);
    let file_name = unquoted
        .rsplit(['/', '\\', ' ', '"', '\''])
        .next()
        .unwrap_or_default();
    file_name.split(['.', '-', '_']).next() == Some("deja")
}

/// Returns the path that shell text consists of, or `None` if the text is more than one path.
fn parse_program_path(shell_text: &str) -> Option<String> {
    if let Some(path) = HookShell::parse_powershell_call(shell_text) {
        return Some(path);
    }
    if let Some([path]) = shlex::split(shell_text).as_deref()
        && shell_text.contains(['"', '\''])
    {
        return Some(path.clone());
    }
    let has_shell_syntax = shell_text.contains([';', '&', '|', '"', '\'', '`']);
    (!has_shell_syntax && is_one_unquoted_path(shell_text)).then(|| shell_text.to_owned())
}

/// Guesses whether text that may have spaces is a single path. deja-vu did not quote paths, so
/// `/Users/Jo Doe/bin/deja` is one, whereas `/bin/nice deja` is two.
fn is_one_unquoted_path(text: &str) -> bool {
    let Some((first_word, rest)) = text.split_once(' ') else {
        return true;
    };
    let starts_path_or_flag = |word: &str| word.starts_with(['/', '-', '~', '.']);
    let last_word = rest.rsplit(' ').next().unwrap_or_default();
    Path::new(first_word).is_absolute()
        && !rest.split(' ').any(starts_path_or_flag)
        && last_word.contains(['/', '\\'])
}

/// Returns whether a shell would fail to find `program`.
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

/// Returns every file called `name` in the absolute folders of PATH.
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
    fn a_hook_command_is_recognised_however_the_path_is_spelled() {
        for (head, path) in [
            ("deja", "deja"),
            ("/opt/dj", "/opt/dj"),
            ("~/go/bin/deja-linux-arm64", "~/go/bin/deja-linux-arm64"),
            ("/Users/Jo Doe/bin/deja", "/Users/Jo Doe/bin/deja"),
            ("'/Users/Jo Doe/bin/deja'", "/Users/Jo Doe/bin/deja"),
            ("\"/Users/O'Neil/deja\"", "/Users/O'Neil/deja"),
            (r"C:\bin\deja.exe", r"C:\bin\deja.exe"),
            ("& 'C:/Jo O''Neil/deja.exe'", "C:/Jo O'Neil/deja.exe"),
        ] {
            let call = recognise(&format!("{head} hook-prompt --plain")).unwrap();
            assert_eq!(call.name, "hook-prompt");
            assert_eq!(call.program.as_deref(), Some(path));
        }
    }

    #[test]
    fn a_wrapped_call_has_no_program_path() {
        for command in [
            "DEJA_RECALL=aggressive deja hook-prompt",
            "/usr/bin/nice /usr/bin/deja hook-prompt",
            "/usr/bin/env deja hook-prompt",
            "deja hook-prompt | tee /tmp/log",
            "lint;/bin/deja hook-prompt",
            "sh -c 'deja hook-prompt'",
            "& 'C:/lint.exe'; & 'C:/deja.exe' hook-prompt",
        ] {
            let call = recognise(command).unwrap();
            assert_eq!((call.name.as_str(), call.program), ("hook-prompt", None));
        }
    }

    #[test]
    fn other_programs_are_not_mistaken_for_deja() {
        for command in ["/home/deja/lint hook-prompt", "dejagnu hook-x", "deja log"] {
            assert_eq!(recognise(command), None, "{command}");
        }
    }
}
