//! The commands and environment variables of deja-vu, deja's predecessor, that deja does not have.
//! Each comes with one line of advice on what to use instead.

use crate::util::env::Env;

/// Each entry is a command and its advice. Without this list, `deja <command>` would be taken for a
/// search, which would mislead.
const COMMANDS: &[(&str, &str)] = &[
    (
        "aider",
        "run `deja install aider-auto` once, and then aider itself",
    ),
    ("bench", "run `cargo xtask bench` in deja's source"),
    (
        "check",
        "`deja ctx <your plan>` shows earlier work on it, and `deja friction` the errors that recur",
    ),
    (
        "goose",
        "run `deja install goose` once, and then goose itself",
    ),
    (
        "rules",
        "`deja remember` saves a rule as a note, which agents get at each session's start",
    ),
    (
        "tests",
        "`deja how test` lists the test commands that worked",
    ),
    (
        "update",
        "deja does not update itself; install the new version as you did this one",
    ),
    (
        "install statusline",
        "make `deja statusline` the status line command in your agent's settings",
    ),
    (
        "sync export",
        "`deja sync init PATH` syncs through a bare git repository on any disk",
    ),
    (
        "sync ssh",
        "`deja sync init HOST:PATH` syncs through a bare git repository there",
    ),
    (
        "sync forget",
        "delete that machine's branch on the remote; `deja sync status --json` gives its id",
    ),
];

/// Each entry is an environment variable and its advice.
const VARIABLES: &[(&str, &str)] = &[
    (
        "DEJA_EMBED_URL",
        "`deja embed` runs a model on this machine, without a server",
    ),
    (
        "DEJA_EMBED_MODEL",
        "`deja embed --model NAME` chooses the model",
    ),
    (
        "DEJA_PEERS_FILE",
        "`deja sync init URL` replaces the list of peers",
    ),
    (
        "DEJA_TRACE",
        "DEJA_DEBUG=1 gives the diagnostics that there are",
    ),
    ("DEJA_MOVED", "hits carry no notice of changed files"),
    (
        "DEJA_HERMES_PG_DSN",
        "deja reads no database over the network; `deja import` takes an export",
    ),
    ("DEJA_VAULT_FILE", VAULT_ADVICE),
    ("DEJA_VAULT_BACKEND", VAULT_ADVICE),
    ("DEJA_VAULT_PASSPHRASE", VAULT_ADVICE),
    ("DEJA_VAULT_KEY", VAULT_ADVICE),
];
const VAULT_ADVICE: &str =
    "only the sync remote is encrypted; put DEJA_HOME and DEJA_INDEX_DIR on an encrypted disk";

/// Returns the error message for a command line that starts with an unsupported command.
pub fn error_for_command(words: &[&str]) -> Option<String> {
    let (name, advice) = COMMANDS
        .iter()
        .find(|(name, _)| words.starts_with(&name.split(' ').collect::<Vec<_>>()))?;
    let search_hint = if name.contains(' ') {
        String::new()
    } else {
        format!(" (`deja search {name}` looks for the word)")
    };
    Some(format!(
        "there is no `{name}` command; {advice}{search_hint}"
    ))
}

/// Returns a warning for each unsupported variable that is set.
pub fn variable_warnings(env: &Env) -> impl Iterator<Item = String> {
    VARIABLES
        .iter()
        .filter(|(name, _)| env.var(name).is_some())
        .map(|(name, advice)| format!("deja: {name} has no effect: {advice}"))
}
