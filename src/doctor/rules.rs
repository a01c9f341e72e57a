//! Finds out what each exclusion rule matches on this machine.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::history::History;
use crate::index::SessionRow;
use crate::privacy::{Purpose, Rule, RuleSet};
use crate::snapshot::{self, LeftOutSessions};

/// What one rule matches.
pub struct RuleMatches<'a> {
    pub rule: &'a Rule,
    /// The rule is from `[sync] exclude`, so its sessions are archived and shown.
    pub is_sync_only: bool,
    /// The folders that the rule names, if they exist.
    pub folders: Vec<PathBuf>,
    /// The archived sessions that visited a matching folder or are in a matching project.
    pub archived: Vec<&'a SessionRow>,
    /// The number of sessions that the rule has kept out of the archive.
    pub left_out_count: usize,
}

impl RuleMatches<'_> {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.archived.is_empty() && self.left_out_count == 0
    }
}

/// Returns what each of the user's rules matches. The history must be fresh.
pub fn match_rules<'a>(history: &'a History) -> Vec<RuleMatches<'a>> {
    let exclusions = &history.app.exclusions;
    if exclusions.is_empty(Purpose::Sync) {
        return Vec::new();
    }
    let mut left_out = snapshot::left_out_sessions(&history.app.env);
    let rows = history.index.table.all_rows();
    let archived_keys: HashSet<_> = rows.map(|(_, row)| &row.key).collect();
    left_out.retain(|key, _| !archived_keys.contains(key));

    let mut matches = match_rule_set(history, &exclusions.projects, &left_out, false);
    matches.extend(match_rule_set(
        history,
        &exclusions.unsynced,
        &left_out,
        true,
    ));
    matches
}

fn match_rule_set<'a>(
    history: &'a History,
    rules: &'a RuleSet,
    left_out: &LeftOutSessions,
    is_sync_only: bool,
) -> Vec<RuleMatches<'a>> {
    let table = &history.index.table;
    let rules_by_project = table.map_projects(|project| rules.rules_matching_project(project));
    let with_rules = |(_, row): (_, &'a SessionRow)| {
        let mut ids = rules.rules_matching(&row.directories);
        ids.extend(&rules_by_project[row.project]);
        (row, ids)
    };
    let rows: Vec<_> = table.all_rows().map(with_rules).collect();
    let matches_of = |rule: &'a Rule| {
        let id = rule.id();
        let archived = rows.iter().filter(|(_, ids)| ids.contains(&id));
        RuleMatches {
            rule,
            is_sync_only,
            folders: rules.existing_folders(rule),
            archived: archived.map(|(row, _)| *row).collect(),
            left_out_count: left_out.values().filter(|ids| ids.contains(&id)).count(),
        }
    };
    rules.rules().iter().map(matches_of).collect()
}
