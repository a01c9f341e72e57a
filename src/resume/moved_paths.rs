//! Adapts a rebuilt log to a directory that the session did not run in, such as a checkout on
//! another system. A model takes the paths for its next tool calls from its earlier ones.
//!
//! Only the arguments that name a file change. Commands, output and prose may quote a file's
//! content, so they stay as they were.

use std::env::consts::OS;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::agent_store::is_safe_relative_path;
use super::directory::{checkout_top, project_roots};
use super::fit_context::KeyedTurn;
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{Message, Role};
use crate::project::portable_path;
use crate::util::env::Env;
use crate::util::platform;

/// The name of an argument that holds a path ends with one of these, in any letter case.
const PATH_ARGUMENT_ENDINGS: [&str; 5] = ["path", "file", "dir", "directory", "cwd"];

/// Where a session's folders were, and where they are on this machine.
pub struct MovedPaths<'a> {
    env: &'a Env,
    /// The directories that the session has worked in, as it recorded them.
    old_directories: Vec<String>,
    new_directory: &'a Path,
    /// The folders that have moved. The first that leads to an existing file is used.
    moves: Vec<MovedFolder<'a>>,
}

struct MovedFolder<'a> {
    /// A portable path.
    from: String,
    to: &'a Path,
}

impl<'a> MovedPaths<'a> {
    pub fn new(
        history: &'a History,
        row: &SessionRow,
        old_directories: Vec<String>,
        new_directory: &'a Path,
    ) -> Self {
        let env = &history.app.env;
        let mut roots = project_roots(history, row);
        roots.retain(|root| root != "~");
        let start = portable_path(env, &row.directory);
        let subfolder = roots.iter().find_map(|root| path_below(&start, root));
        let to = match subfolder.map(Path::new) {
            Some(subfolder) if new_directory.ends_with(subfolder) => {
                new_directory.ancestors().nth(subfolder.iter().count())
            }
            _ => None,
        };
        let to = to.unwrap_or_else(|| checkout_top(env, new_directory));
        // A worktree may be outside all the project's folders.
        let worktree = (subfolder.is_none() && start != "~").then(|| MovedFolder {
            from: start.clone(),
            to: new_directory,
        });
        let moves = roots.into_iter().map(|from| MovedFolder { from, to });
        Self {
            env,
            old_directories,
            new_directory,
            moves: moves.chain(worktree).collect(),
        }
    }

    /// Maps the paths in the tool calls, and tells the model if the system has changed.
    pub fn apply(&self, turns: &mut [KeyedTurn]) {
        let mut note = self.note_on_other_system();
        for message in turns.iter_mut().flat_map(|(_, messages)| messages) {
            if message.role == Role::ToolCall {
                self.map_arguments(message);
            } else if let Some(note) = note.take_if(|_| message.role == Role::User) {
                message.text = format!("[From deja: {note}]\n\n{}", message.text);
            }
        }
    }

    fn map_arguments(&self, call: &mut Message) {
        let Some(Value::Object(arguments)) = &mut call.args else {
            return;
        };
        for (name, value) in arguments {
            let name = name.to_ascii_lowercase();
            if PATH_ARGUMENT_ENDINGS.iter().any(|end| name.ends_with(end))
                && let Value::String(old) = value
                && let Some(new) = self.find_here(old)
            {
                let new = new.to_string_lossy().into_owned();
                if call.text == *old {
                    call.text.clone_from(&new);
                }
                *old = new;
            }
        }
    }

    /// Returns this machine's counterpart of a path that it lacks, if that counterpart exists.
    fn find_here(&self, old: &str) -> Option<PathBuf> {
        let portable = portable_path(self.env, old);
        let is_here = Path::new(old).is_absolute() && Path::new(old).exists();
        let mut candidates = self.moves.iter().filter_map(|moved| {
            let names = Path::new(path_below(&portable, &moved.from)?).iter();
            Some(PathBuf::from_iter(moved.to.iter().chain(names)))
        });
        candidates.find(|path| !is_here && path.exists())
    }

    fn note_on_other_system(&self) -> Option<String> {
        let new = self.new_directory.to_string_lossy();
        let is_foreign = |old: &&String| {
            let is_windows = platform::is_windows_path(old);
            (is_windows || old.starts_with('/')) && is_windows != platform::is_windows_path(&new)
        };
        let old = self.old_directories.iter().find(is_foreign)?;
        Some(format!(
            "Earlier turns ran in {old} on another system. You are now in {new} on {OS}, so adapt their paths and shell commands."
        ))
    }
}

/// Returns the part of a portable path below `folder`, which is empty for the folder itself.
fn path_below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    // The path may be from a disk that ignores letter case.
    let (start, rest) = path.split_at_checked(folder.len())?;
    let relative = match rest {
        "" => rest,
        _ => rest
            .strip_prefix('/')
            .filter(|it| is_safe_relative_path(it))?,
    };
    start.eq_ignore_ascii_case(folder).then_some(relative)
}
