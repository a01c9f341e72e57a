//! Checks the stores, the archive, the index and the wiring. Every finding says how to fix it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::agents::{self, Agent, Evidence};
use crate::app::App;
use crate::history::History;
use crate::util::env::Env;
use crate::util::panic::catch_panic;
use crate::util::progress::Progress;
use crate::{install, snapshot, sync};

#[derive(Serialize)]
pub struct DoctorFinding {
    pub what: String,
    pub fix: String,
}

#[derive(Default)]
pub struct Diagnosis {
    pub stores: Vec<StoreStatus>,
    pub wiring: BTreeMap<&'static str, install::WiringStatus>,
    pub project_count: usize,
    pub archive_bytes: u64,
    /// None if the index cannot be used.
    pub session_count: Option<usize>,
    pub findings: Vec<DoctorFinding>,
    /// The archive or the index is not as it was written.
    pub is_damaged: bool,
}

impl Diagnosis {
    fn add_finding(&mut self, what: impl ToString, fix: &str) {
        self.findings.push(DoctorFinding {
            what: what.to_string(),
            fix: fix.to_owned(),
        });
    }
}

/// `deep` also reads every byte of the archive and the index.
pub fn diagnose(env: &Env, deep: bool, progress: &dyn Progress) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    match App::open(env) {
        Ok(deja) => check_history(&deja, deep, progress, &mut diagnosis),
        Err(error) => {
            diagnosis.add_finding(
                format!("{error:#}"),
                "correct that file; nothing is archived until then",
            );
            diagnosis.stores = store_statuses(env, None);
        }
    }
    let unreadable: Vec<_> = diagnosis
        .stores
        .iter()
        .flat_map(|s| s.problems.clone())
        .collect();
    for problem in unreadable {
        diagnosis.add_finding(problem, "give your user read access to it");
    }
    let (problems, drifted) = snapshot::known_problems(env);
    for store in drifted {
        diagnosis.add_finding(store, snapshot::FORMAT_DRIFT_ADVICE);
    }
    for problem in problems {
        diagnosis.add_finding(problem, "nothing to do, unless you can restore the file");
    }
    if let Some(failure) = snapshot::unattended::last_failure(env) {
        diagnosis.add_finding(
            format!("the last automatic capture failed: {failure}"),
            "remove the cause, then run `deja snapshot`",
        );
    }
    if let Some(failure) = sync::lasting_failure(env) {
        diagnosis.add_finding(failure, "remove the cause, then run `deja sync`");
    }
    check_wiring(env, &mut diagnosis);
    diagnosis
}

fn check_history(deja: &App, deep: bool, progress: &dyn Progress, diagnosis: &mut Diagnosis) {
    let mut damage = Vec::new();
    if deep {
        damage = deja
            .archive
            .verify()
            .map_or_else(|e| vec![format!("{e:#}")], |v| v.problems);
        if let Some(error) = deja.find_index_damage() {
            diagnosis.add_finding(
                format!("the index is damaged: {error:#}"),
                "run `deja index --rebuild`",
            );
            diagnosis.is_damaged = true;
        }
    }
    let history = catch_panic(|| deja.fresh_history(progress));
    diagnosis.stores = store_statuses(&deja.env, history.as_ref().ok());
    match &history {
        Ok(history) => {
            let table = &history.index.table;
            diagnosis.session_count = Some(history.rows().count());
            diagnosis.project_count = history.projects().len();
            diagnosis.archive_bytes = table
                .indexed_tips()
                .keys()
                .map(|id| deja.archive.project_size(id))
                .sum();
            if !deep {
                damage = table.read_errors().to_vec();
            }
        }
        Err(error) => diagnosis.add_finding(
            format!("{error:#}"),
            "remove the cause, then run `deja index --rebuild`",
        ),
    }
    diagnosis.is_damaged |= !damage.is_empty();
    for problem in damage {
        diagnosis.add_finding(problem, "run `deja verify`, which repairs what it can");
    }
}

fn check_wiring(env: &Env, diagnosis: &mut Diagnosis) {
    for harness in agents::all() {
        let Some(wiring) = harness.wiring(env) else {
            continue;
        };
        let status = install::check_wiring(env, &wiring);
        for problem in &status.problems {
            diagnosis.add_finding(
                format!("{}: {}", env.display_path(&problem.file), problem.what),
                &problem.fix,
            );
        }
        if status.present && !status.hooks && !wiring.hooks.is_empty() && status.problems.is_empty()
        {
            let what = format!(
                "{} has no deja hooks, so nothing is captured or recalled by itself",
                harness.name()
            );
            diagnosis.add_finding(what, &format!("run `deja install {}`", wiring.auto_target));
        }
        diagnosis.wiring.insert(harness.id(), status);
    }
}

#[derive(Serialize)]
pub struct StoreStatus {
    pub id: &'static str,
    pub name: &'static str,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The first of `paths`, or else where a store would be.
    pub path: String,
    /// The stores that exist.
    pub paths: Vec<String>,
    pub found: bool,
    pub excluded: bool,
    /// In the archive, sub-agents included.
    pub sessions: usize,
    /// In the store now.
    pub files: usize,
    pub bytes: u64,
    #[serde(skip)]
    pub problems: Vec<String>,
}

pub fn store_statuses(env: &Env, history: Option<&History>) -> Vec<StoreStatus> {
    let store = |&harness: &&'static Agent| {
        let config = history.map(|history| &history.app.config);
        let (mut paths, found) = (harness.stores(env, config), harness.discover(env, config));
        let usual = paths.first().cloned().unwrap_or_default();
        paths.retain(|path| path.exists());
        let rows = history.into_iter().flat_map(History::rows);
        StoreStatus {
            id: harness.id(),
            name: harness.name(),
            evidence: harness.evidence,
            found: !paths.is_empty(),
            path: paths.first().unwrap_or(&usual).display().to_string(),
            paths: paths
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            excluded: history.is_some_and(|h| h.app.exclusions.is_agent_excluded(harness.id())),
            sessions: rows
                .filter(|(_, row)| row.key.agent == harness.id())
                .count(),
            files: found.sources.len(),
            bytes: found.sources.iter().map(|source| source.size).sum(),
            problems: found.problems,
        }
    };
    agents::all().iter().map(store).collect()
}
