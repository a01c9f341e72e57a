//! What the scenario needs to know about a client.

pub struct Client {
    /// Its command, and its harness id in deja.
    pub name: &'static str,
    pub package: &'static str,
    /// npm versions or tags to run by default.
    pub versions: &'static [&'static str],
    /// The script in the package that starts it.
    pub launcher: &'static str,
    pub install_target: &'static str,
    /// Where the user's config is, under the home directory.
    pub config_file: &'static str,
    /// That config, given the model's URL.
    pub config: fn(&str) -> String,
    /// Variables that keep it offline, given the model's URL.
    pub vars: fn(&str) -> Vec<(&'static str, String)>,
    /// Arguments with which it checks its own config, and what it prints when deja's part is good.
    pub self_check: (&'static [&'static str], &'static str),
    /// Holds a folder per project, and in those a file or folder named after each session.
    pub store: &'static str,
    /// Arguments that go before `-p` when a session is resumed.
    pub resume_args: &'static [&'static str],
    /// Arguments that keep a handoff from waiting for a terminal.
    pub handoff_args: &'static [&'static str],
}
