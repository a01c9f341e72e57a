//! Checks the stores, the archive, the index and the wiring. Every finding says how to fix it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::agents::{self, Evidence, Harness};
use crate::app::Deja;
use crate::history::History;
use crate::index::without_panic;
use crate::util::env::Env;
use crate::util::progress::Progress;
use crate::{install, snapshot, sync};

#[derive(Serialize)]
pub struct Finding {
    pub what: String,
    pub fix: String,
}

#[derive(Default)]
pub struct Diagnosis {
    pub stores: Vec<Store>,
    pub wiring: BTreeMap<&'static str, install::Status>,
    pub projects: usize,
    pub archive_bytes: u64,
    /// None if the index cannot be used.
    pub sessions: Option<usize>,
    pub findings: Vec<Finding>,
    /// The archive or the index is not as it was written.
    pub damaged: bool,
}

impl Diagnosis {
    fn find(&mut self, what: impl ToString, fix: &str) {
        self.findings.push(Finding {
            what: what.to_string(),
            fix: fix.to_owned(),
        });
    }
}

/// `deep` also reads every byte of the archive and the index.
pub fn diagnose(env: &Env, deep: bool, progress: &dyn Progress) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    match Deja::open(env) {
        Ok(deja) => check_history(&deja, deep, progress, &mut diagnosis),
        Err(error) => {
            diagnosis.find(
                format!("{error:#}"),
                "correct that file; nothing is archived until then",
            );
            diagnosis.stores = stores(env, None);
        }
    }
    let unreadable: Vec<_> = diagnosis
        .stores
        .iter()
        .flat_map(|s| s.problems.clone())
        .collect();
    for problem in unreadable {
        diagnosis.find(problem, "give your user read access to it");
    }
    let (problems, drifted) = snapshot::known_problems(env);
    for store in drifted {
        diagnosis.find(store, snapshot::AFTER_DRIFT);
    }
    for problem in problems {
        diagnosis.find(problem, "nothing to do, unless you can restore the file");
    }
    if let Some(failure) = snapshot::unattended::last_failure(env) {
        diagnosis.find(
            format!("the last automatic capture failed: {failure}"),
            "remove the cause, then run `deja snapshot`",
        );
    }
    if let Some(failure) = sync::lasting_failure(env) {
        diagnosis.find(failure, "remove the cause, then run `deja sync`");
    }
    check_wiring(env, &mut diagnosis);
    diagnosis
}

fn check_history(deja: &Deja, deep: bool, progress: &dyn Progress, diagnosis: &mut Diagnosis) {
    let mut damage = Vec::new();
    if deep {
        damage = deja
            .archive
            .verify()
            .map_or_else(|e| vec![format!("{e:#}")], |v| v.problems);
        if let Some(error) = deja.index_damage() {
            diagnosis.find(
                format!("the index is damaged: {error:#}"),
                "run `deja index --rebuild`",
            );
            diagnosis.damaged = true;
        }
    }
    let history = without_panic(|| deja.history(progress));
    diagnosis.stores = stores(&deja.env, history.as_ref().ok());
    match &history {
        Ok(history) => {
            let table = &history.index.table;
            diagnosis.sessions = Some(history.rows().count());
            diagnosis.projects = history.projects().len();
            diagnosis.archive_bytes = table
                .indexed_tips()
                .keys()
                .map(|id| deja.archive.size(id))
                .sum();
            if !deep {
                damage = table.read_errors().to_vec();
            }
        }
        Err(error) => diagnosis.find(
            format!("{error:#}"),
            "remove the cause, then run `deja index --rebuild`",
        ),
    }
    diagnosis.damaged |= !damage.is_empty();
    for problem in damage {
        diagnosis.find(problem, "run `deja verify`, which repairs what it can");
    }
}

fn check_wiring(env: &Env, diagnosis: &mut Diagnosis) {
    for harness in agents::all() {
        let Some(wiring) = harness.wiring(env) else {
            continue;
        };
        let status = install::check(env, &wiring);
        for problem in &status.problems {
            diagnosis.find(
                format!("{}: {}", env.tilde(&problem.file), problem.what),
                &problem.fix,
            );
        }
        if status.present && !status.hooks && !wiring.hooks.is_empty() && status.problems.is_empty()
        {
            let what = format!(
                "{} has no deja hooks, so nothing is captured or recalled by itself",
                harness.name()
            );
            diagnosis.find(what, &format!("run `deja install {}`", wiring.auto_target));
        }
        diagnosis.wiring.insert(harness.id(), status);
    }
}

#[derive(Serialize)]
pub struct Store {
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

pub fn stores(env: &Env, history: Option<&History>) -> Vec<Store> {
    let store = |&harness: &&'static Harness| {
        let config = history.map(|history| &history.deja.config);
        let (mut paths, found) = (harness.stores(env, config), harness.discover(env, config));
        let usual = paths.first().cloned().unwrap_or_default();
        paths.retain(|path| path.exists());
        let rows = history.into_iter().flat_map(History::rows);
        Store {
            id: harness.id(),
            name: harness.name(),
            evidence: harness.evidence,
            found: !paths.is_empty(),
            path: paths.first().unwrap_or(&usual).display().to_string(),
            paths: paths
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            excluded: history.is_some_and(|h| h.deja.privacy.excludes_harness(harness.id())),
            sessions: rows
                .filter(|(_, row)| row.key.harness == harness.id())
                .count(),
            files: found.sources.len(),
            bytes: found.sources.iter().map(|source| source.size).sum(),
            problems: found.problems,
        }
    };
    agents::all().iter().map(store).collect()
}
