//! Finds and starts another program. On Windows, that is often a batch file that npm has written.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::system::{is_executable, program_file_names};
use crate::util::env::Env;

/// cmd takes a line of up to 8,191 characters, and a batch file adds its own words to these.
const MAX_BATCH_ARGUMENT_BYTES: usize = 4000;

/// Returns the file that a shell would run for `name`.
pub fn find_program(env: &Env, name: &str) -> Option<PathBuf> {
    let file_names = program_file_names(name);
    std::env::split_paths(env.var("PATH")?)
        .flat_map(|folder| file_names.iter().map(move |name| folder.join(name)))
        .find(|path| path.metadata().is_ok_and(|file| is_executable(&file)))
}

/// Returns the command that runs the program `name` with `args`.
pub fn command_for(env: &Env, name: &str, args: &[String]) -> Result<Command> {
    // On Windows, the standard library looks only for an `.exe`.
    let mut command = match find_program(env, name).filter(|_| cfg!(windows)) {
        Some(path) if is_batch_file(&path) && !can_pass_through_cmd(args) => {
            bypass_shim(&path).with_context(|| {
                let path = path.display();
                format!("{path} is a batch file, which cannot take long text or line breaks; leave out --exec and paste the text")
            })?
        }
        Some(path) => Command::new(env.absolute_path(&path)),
        None => Command::new(name),
    };
    command.args(args);
    Ok(command)
}

fn is_batch_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "cmd" || extension == "bat")
}

fn can_pass_through_cmd(args: &[String]) -> bool {
    args.iter().map(String::len).sum::<usize>() <= MAX_BATCH_ARGUMENT_BYTES
        && !args.iter().any(|arg| arg.contains(['\n', '\r']))
}

/// Returns the command that a package manager's shim would run, or `None` for another batch file.
fn bypass_shim(shim: &Path) -> Option<Command> {
    let (folder, text) = (shim.parent()?, fs::read_to_string(shim).ok()?);
    let target = folder.join(shim_target(&text)?);
    if target.extension().is_some_and(|end| end == "exe") {
        return Some(Command::new(target));
    }
    let own_node = Some(folder.join("node.exe")).filter(|node| node.is_file());
    let mut command = Command::new(own_node.unwrap_or("node".into()));
    command.arg(target);
    text.contains(r"\node.exe").then_some(command)
}

/// Returns the file to which a shim of npm, pnpm or Yarn passes its arguments, relative to the
/// shim's folder.
fn shim_target(text: &str) -> Option<&str> {
    let mut lines = text.lines().rev();
    let call = lines.find_map(|line| line.trim_end().strip_suffix("%*"))?;
    let (_, target) = call.trim_end().strip_suffix('"')?.rsplit_once('"')?;
    let mut shim_folders = [r"%dp0%\", r"%~dp0\"].into_iter();
    shim_folders.find_map(|folder| target.strip_prefix(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shim_is_read_and_another_batch_file_is_not() {
        for (text, expected) in [
            (
                "SETLOCAL\r\nendLocal & \"%_prog%\"  \"%dp0%\\node_modules\\a b\\cli.js\" %*\r\n",
                Some(r"node_modules\a b\cli.js"),
            ),
            (
                ") ELSE (\n  node  \"%~dp0\\..\\cli.js\" %*\n)\n",
                Some(r"..\cli.js"),
            ),
            ("\"%dp0%\\bin\\agent.exe\"   %*", Some(r"bin\agent.exe")),
            ("\"%~dp0\\agent.exe\" --fast %*", None),
            ("python \"C:\\agent.py\" %*", None),
        ] {
            assert_eq!(shim_target(text), expected, "{text}");
        }
    }

    #[test]
    fn cmd_takes_neither_line_breaks_nor_long_text() {
        assert!(can_pass_through_cmd(&["resume".into(), "a & b".into()]));
        assert!(!can_pass_through_cmd(&["one\ntwo".into()]));
        assert!(!can_pass_through_cmd(&["word ".repeat(2000)]));
    }
}
