//! The commands that the browser asks its caller to run.

/// A deja command to run once the browser has closed, because it needs the terminal or changes the
/// history.
#[derive(Clone)]
pub struct PendingCommand {
    /// The arguments, without the program's name.
    pub args: Vec<String>,
    /// The notice to show in the browser if the command succeeds.
    pub success_message: Option<String>,
}

impl PendingCommand {
    pub(super) fn new(args: &[&str]) -> Self {
        Self {
            args: args.iter().map(|arg| (*arg).to_owned()).collect(),
            success_message: None,
        }
    }

    /// Returns whether the command only labels a session, so that the user goes on reading it.
    pub(super) fn changes_labels(&self) -> bool {
        let name = self.args.first().map(String::as_str);
        matches!(name, Some("star" | "unstar" | "name"))
    }
}
