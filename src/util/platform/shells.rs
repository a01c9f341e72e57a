//! Writes commands for the shells that run agents' hooks, and for the one that the user types into.

use anyhow::{Result, ensure};

use super::system::short_folder_name;
use crate::util::env::Env;

/// PowerShell ends a string in single quotes at any of these.
const POWERSHELL_QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

/// The shell in which an agent runs its hooks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookShell {
    /// Every agent's shell on Linux and macOS.
    Posix,
    /// Several agents have changed from one of these to the other, so a command must suit both.
    CmdOrGitBash,
    PowerShell,
    /// The agent mangles quotes, or its editor and its command line use different shells.
    WithoutQuotes,
}

impl HookShell {
    /// Returns the shell that an agent uses on this system, if `self` is its shell on Windows.
    pub const fn on_this_system(self) -> Self {
        if cfg!(windows) { self } else { Self::Posix }
    }

    /// Returns the key of a hook's command, for an agent that has a separate one for Windows.
    pub const fn powershell_key_or(posix_key: &'static str) -> &'static str {
        if cfg!(windows) {
            "powershell"
        } else {
            posix_key
        }
    }

    /// Returns the start of a command that runs the program at `path`.
    pub fn quote_program(self, path: &str) -> Result<String> {
        if self == Self::Posix {
            return Ok(shlex::try_quote(path)?.into_owned());
        }
        // Git Bash would drop backslashes.
        let path = path.replace('\\', "/");
        // Only a path without quotes works in all three shells. That matters, because some agents
        // also run the hooks of others, and some use whichever shell they were started from.
        if let Some(plain) = plain_spelling(&path) {
            return Ok(plain);
        }
        ensure!(
            self != Self::WithoutQuotes,
            "this agent cannot run {path}, which needs quotes; move the binary to a folder without spaces or punctuation"
        );
        if self == Self::PowerShell {
            return Ok(format!("& {}", quote_for_powershell(&path)));
        }
        ensure!(
            !path.replace("$/", "/").contains(['$', '`', '%']),
            "an agent's shell would expand the $, ` or % in {path}; move the binary"
        );
        Ok(format!("\"{path}\""))
    }

    /// Returns the path in `& 'path'`, with which PowerShell calls a program.
    pub fn parse_powershell_call(text: &str) -> Option<String> {
        let quoted = text.strip_prefix("& '")?.strip_suffix('\'')?;
        let (mut path, mut chars) = (String::new(), quoted.chars());
        while let Some(c) = chars.next() {
            if POWERSHELL_QUOTES.contains(&c) && chars.next() != Some(c) {
                return None;
            }
            path.push(c);
        }
        Some(path)
    }
}

/// The shell into which the user pastes a command that deja has printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UserShell {
    Posix,
    Cmd,
    PowerShell,
}

impl UserShell {
    pub fn of_user(env: &Env) -> Self {
        match cfg!(windows) {
            true => Self::of_windows_user(env),
            false => Self::Posix,
        }
    }

    /// Tells the shell by its variables: Git Bash sets `MSYSTEM`, and cmd sets `PROMPT`.
    fn of_windows_user(env: &Env) -> Self {
        if env.var("MSYSTEM").is_some() {
            Self::Posix
        } else if env.var("PROMPT").is_some() {
            Self::Cmd
        } else {
            Self::PowerShell
        }
    }

    /// Returns a line that enters `directory` and, if that succeeds, runs the command.
    pub fn command_in(self, directory: &str, words: &[String]) -> Result<String> {
        let quoted = words.iter().map(|word| self.quote(word));
        let command = quoted.collect::<Result<Vec<_>>>()?.join(" ");
        let directory = self.quote(directory)?;
        Ok(match self {
            Self::Posix => format!("cd {directory} && {command}"),
            Self::Cmd => format!("cd /d {directory} && {command}"),
            // The PowerShell that comes with Windows has no `&&`.
            Self::PowerShell => format!("cd -LiteralPath {directory}; if ($?) {{ & {command} }}"),
        })
    }

    fn quote(self, word: &str) -> Result<String> {
        let is_bare = !word.is_empty() && word.chars().all(|c| is_plain(c) || c == '\\');
        // PowerShell splits `-a.b` and `-a:b` in two.
        let is_split = word.starts_with('-') && word.contains(['.', ':']);
        Ok(match self {
            Self::Posix => shlex::try_quote(word)?.into_owned(),
            Self::Cmd | Self::PowerShell if is_bare && !is_split => word.to_owned(),
            Self::PowerShell => quote_for_powershell(word),
            Self::Cmd => {
                ensure!(
                    !word.contains(['"', '%', '\n', '\r']),
                    "{word:?} cannot be quoted for cmd; use --exec, or PowerShell"
                );
                quote_windows_argument(word)
            }
        })
    }
}

/// Returns a spelling of a program's path that needs no quotes. The file keeps its name, by which
/// deja recognises its hooks.
fn plain_spelling(path: &str) -> Option<String> {
    let if_plain = |path: String| path.chars().all(is_plain).then_some(path);
    if_plain(path.to_owned()).or_else(|| {
        let (folder, name) = path.rsplit_once('/')?;
        let folder = short_folder_name(folder.as_ref())?;
        if_plain(format!("{}/{name}", folder.to_str()?.replace('\\', "/")))
    })
}

/// Returns whether no shell on Windows gives the character a meaning within a word.
fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "/:._-~".contains(c)
}

fn quote_for_powershell(word: &str) -> String {
    let mut quoted = String::from("'");
    for c in word.chars() {
        quoted.push(c);
        if POWERSHELL_QUOTES.contains(&c) {
            quoted.push(c);
        }
    }
    quoted + "'"
}

/// Quotes an argument by the rules with which a Windows program splits its command line.
pub(super) fn quote_windows_argument(word: &str) -> String {
    // Backslashes are doubled only before a quote.
    let close = |part: &str| {
        let backslashes = &part[part.trim_end_matches('\\').len()..];
        format!("{part}{backslashes}")
    };
    let parts = Vec::from_iter(word.split('"').map(close));
    format!("\"{}\"", parts.join("\\\""))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_hook_quotes_a_windows_path_only_if_it_must() {
        let both = |path| {
            let shells = [HookShell::CmdOrGitBash, HookShell::PowerShell];
            shells.map(|shell| shell.quote_program(path).unwrap())
        };
        assert_eq!(both(r"C:\bin\deja.exe"), ["C:/bin/deja.exe"; 2]);
        assert_eq!(
            both(r"C:\Jo O'Neil\deja.exe"),
            [r#""C:/Jo O'Neil/deja.exe""#, "& 'C:/Jo O''Neil/deja.exe'"]
        );
        assert_eq!(both(r"C:\web$\deja.exe")[0], r#""C:/web$/deja.exe""#);
        let expanded = HookShell::CmdOrGitBash.quote_program(r"C:\$bin\deja.exe");
        assert!(expanded.is_err());
        let without_quotes = |path| HookShell::WithoutQuotes.quote_program(path).ok();
        assert_eq!(
            without_quotes(r"C:\bin\deja.exe").unwrap(),
            "C:/bin/deja.exe"
        );
        assert_eq!(without_quotes(r"C:\Jo O'Neil\deja.exe"), None);
    }

    #[test]
    fn a_printed_command_suits_the_users_shell() {
        let line = |variable: &str, last_word: &str| {
            let env = Env::for_home("/nowhere".as_ref()).with_var(variable, "set");
            let words = ["agent", "--resume", last_word].map(String::from);
            UserShell::of_windows_user(&env).command_in(r"D:\my shop", &words)
        };
        assert_eq!(
            line("OS", "it's $5").unwrap(),
            r"cd -LiteralPath 'D:\my shop'; if ($?) { & agent --resume 'it''s $5' }"
        );
        assert_eq!(
            line("PROMPT", "a&b").unwrap(),
            r#"cd /d "D:\my shop" && agent --resume "a&b""#
        );
        assert!(line("PROMPT", r#"a"&b"#).is_err());
        assert_eq!(
            shlex::split(&line("MSYSTEM", "s1").unwrap()).unwrap(),
            ["cd", r"D:\my shop", "&&", "agent", "--resume", "s1"]
        );
    }

    #[test]
    fn only_backslashes_before_a_quote_are_doubled() {
        assert_eq!(quote_windows_argument(r#"a\b\"c\"#), r#""a\b\\\"c\\""#);
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_powershell_call_is_read_back(name in "[a '\u{2019}$&;]{0,8}") {
            let path = format!("C:/my tools/{name}/deja.exe");
            let call = HookShell::PowerShell.quote_program(&path).unwrap();
            prop_assert_eq!(HookShell::parse_powershell_call(&call), Some(path));
        }
    }
}
