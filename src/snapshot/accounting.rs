//! Sums up, for each agent, the records and files that deja does not know, so that no history is
//! skipped silently.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::read_state::ReadState;
use super::record_tally::RecordTally;
use super::scan::StoreScan;
use crate::agents::{self, Agent, hash_id};
use crate::app::App;
use crate::util::env::Env;
use crate::util::files;
use crate::util::text::pluralize;

/// This advice follows a report of unknown records.
pub const UNKNOWN_RECORDS_ADVICE: &str =
    "upgrade deja, and a release that knows them will read these sessions again";
/// This advice follows a report of unknown files.
pub const UNKNOWN_FILES_ADVICE: &str =
    "they are not archived, so if they hold conversations, keep them and upgrade deja";

/// A message names at most this many kinds of records.
const MAX_NAMED_KINDS: usize = 5;

/// How the records and files in one agent's stores were read. The fields are also JSON keys.
#[derive(Default, Serialize)]
pub struct AgentAccount {
    #[serde(skip)]
    name: &'static str,
    /// The newest version of the client that the sessions name.
    pub client_version: Option<String>,
    pub records: u64,
    /// The number of records, or parts of records, that each named rule ignored.
    pub ignored_records: BTreeMap<String, u64>,
    pub unknown_records: BTreeMap<String, UnknownKind>,
    pub unknown_files: BTreeSet<String>,
}

/// The records of one kind that an agent's reader does not know.
#[derive(Default, Serialize)]
pub struct UnknownKind {
    pub count: u64,
    pub sessions: usize,
    /// The newest version of the client among the sessions that have such records.
    pub client_version: Option<String>,
    /// The id of one of those sessions.
    pub example_session: String,
}

/// Returns the account of each agent that has records or files, by the agent's id. The records are
/// those of the last snapshot, and the files are those in the stores now.
pub fn agent_accounts(app: &App) -> Result<BTreeMap<&'static str, AgentAccount>> {
    let mut accounts = BTreeMap::<_, AgentAccount>::new();
    for source in ReadState::load(&app.env).sources.into_values() {
        if let Ok(agent) = agents::find(&source.key.agent) {
            let account = accounts.entry(agent.id()).or_default();
            account.add_records(&source.key.id, source.tally);
        }
    }
    for (agent, file) in unknown_files(app)? {
        let account = accounts.entry(agent.id()).or_default();
        account.unknown_files.insert(file.display().to_string());
    }
    for (id, account) in &mut accounts {
        account.name = agents::find(id)?.name();
    }
    Ok(accounts)
}

/// Returns a warning for each agent with a kind of unknown record or file that has not been warned
/// about yet, and remembers those kinds. Call it only where a person will see the result.
pub fn take_new_unknown_warnings(app: &App) -> Result<Vec<String>> {
    let cache_path = warned_kinds_path(&app.env);
    let mut warned: BTreeSet<u64> = files::load_cache(&cache_path).unwrap_or_default();
    let mut warnings = Vec::new();
    for (id, mut account) in agent_accounts(app)? {
        let warned_before = warned.clone();
        let mut is_new = |kind: &str| {
            let hash = hash_id(&format!("{id} {kind}"));
            warned.insert(hash);
            !warned_before.contains(&hash)
        };
        account.unknown_records.retain(|kind, _| is_new(kind));
        account.unknown_files.retain(|f| is_new(&file_kind(f)));
        let problems = [
            (account.describe_unknown_records(), UNKNOWN_RECORDS_ADVICE),
            (account.describe_unknown_files(), UNKNOWN_FILES_ADVICE),
        ];
        for (problem, advice) in problems {
            warnings.extend(problem.map(|problem| format!("{problem}; {advice}")));
        }
    }
    if !warnings.is_empty() {
        files::save_cache(&cache_path, &warned)?;
    }
    Ok(warnings)
}

fn warned_kinds_path(env: &Env) -> PathBuf {
    env.cache_dir().join("unknown-kinds")
}

/// Describes a file by its depth and extension. Each session may add another such file, which
/// should not be warned about again.
fn file_kind(path: &str) -> String {
    let path = Path::new(path);
    let extension = path.extension().unwrap_or_default().display();
    format!("{} .{extension}", path.components().count())
}

impl AgentAccount {
    fn add_records(&mut self, session_id: &str, tally: RecordTally) {
        self.records += tally.records;
        keep_newer(&mut self.client_version, &tally.client_version);
        for (rule, count) in tally.ignored {
            *self.ignored_records.entry(rule.into_owned()).or_default() += count;
        }
        for (kind, count) in tally.unknown {
            let unknown = self.unknown_records.entry(kind).or_default();
            unknown.count += count;
            unknown.sessions += 1;
            keep_newer(&mut unknown.client_version, &tally.client_version);
            if session_id > unknown.example_session.as_str() {
                session_id.clone_into(&mut unknown.example_session);
            }
        }
    }

    /// Says how many unknown records there are and of which kinds, if there are any.
    pub fn describe_unknown_records(&self) -> Option<String> {
        let mut kinds = Vec::from_iter(&self.unknown_records);
        kinds.sort_by_key(|(_, unknown)| std::cmp::Reverse(unknown.count));
        let example = &kinds.first()?.1.example_session;
        let mut version = None;
        for (_, unknown) in &kinds {
            keep_newer(&mut version, &unknown.client_version);
        }
        let total: u64 = kinds.iter().map(|(_, unknown)| unknown.count).sum();
        let named = kinds.iter().take(MAX_NAMED_KINDS);
        let mut names = Vec::from_iter(named.map(|(kind, u)| format!("{} of `{kind}`", u.count)));
        if kinds.len() > MAX_NAMED_KINDS {
            names.push(pluralize(kinds.len() - MAX_NAMED_KINDS, "more kind"));
        }
        Some(format!(
            "{} wrote {} ({}), for example in session {example}",
            self.client_name(version.as_deref()),
            pluralize(total as usize, "unknown record"),
            names.join(", ")
        ))
    }

    /// Says how many unknown files there are, if there are any.
    pub fn describe_unknown_files(&self) -> Option<String> {
        let example = self.unknown_files.first()?;
        Some(format!(
            "{} has {} in its history folder, such as {example}",
            self.client_name(self.client_version.as_deref()),
            pluralize(self.unknown_files.len(), "unknown file")
        ))
    }

    fn client_name(&self, version: Option<&str>) -> String {
        match version {
            Some(version) => format!("{} {version}", self.name),
            None => self.name.to_owned(),
        }
    }
}

/// Replaces `newest` if `version` has higher numbers.
fn keep_newer(newest: &mut Option<String>, version: &Option<String>) {
    let order = |version: &Option<String>| {
        let words = version.as_ref()?.split(|c: char| !c.is_ascii_digit());
        let numbers: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
        Some((numbers, version.clone()))
    };
    if version != newest && order(version) > order(newest) {
        newest.clone_from(version);
    }
}

/// Returns the files in the agents' history folders that no agent reads and no rule ignores.
fn unknown_files(app: &App) -> Result<Vec<(&'static Agent, PathBuf)>> {
    let scan = StoreScan::new(app);
    let mut logs: HashSet<&Path> = scan.sources.iter().map(|s| s.log.as_path()).collect();
    logs.extend(scan.memory_files.iter().map(|file| file.path.as_path()));
    let mut unknown = Vec::new();
    for &agent in agents::all() {
        if app.exclusions.is_agent_excluded(agent.id()) {
            continue;
        }
        for store in agent.stores(&app.env, Some(&app.config)) {
            let files = agent.unlisted_files(&store)?.into_iter();
            let files = files.filter(|file| !logs.contains(file.as_path()));
            unknown.extend(files.map(|file| (agent, file)));
        }
    }

    // Listing side files opens folders, so it is done only for the agents that have files left.
    let agent_ids: HashSet<_> = unknown.iter().map(|(agent, _)| agent.id()).collect();
    let mut side_files = HashSet::new();
    if !agent_ids.is_empty() {
        for source in scan.list_sessions(&app.env, &mut Vec::new())? {
            if agent_ids.contains(source.agent.id()) {
                let files = source.agent.format.side_files(&source);
                side_files.extend(files.into_iter().map(|file| file.path));
            }
        }
    }
    let has_content = |file: &Path| file.metadata().is_ok_and(|stat| stat.len() > 0);
    unknown.retain(|(_, file)| !side_files.contains(file) && has_content(file));
    Ok(unknown)
}
