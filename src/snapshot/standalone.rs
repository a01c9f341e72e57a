//! Reads sources outside a snapshot, for resuming and repairing. Nothing is committed.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::capture::Capturer;
use super::left_out::rules_excluding;
use super::scan::StoreScan;
use crate::agents::{Extent, Source};
use crate::app::App;
use crate::archive::{ArchiveLock, Oid, Repo};
use crate::model::SessionKey;
use crate::privacy::{Purpose, SessionOutline};

/// Returns the number of messages under each turn key in the session `id`. `file` is the session's
/// log, or a file that holds several sessions.
pub fn count_messages_by_turn(
    app: &App,
    lock: &ArchiveLock,
    file: Source,
    id: &str,
) -> Result<BTreeMap<String, usize>> {
    let listed = if file.extent == Extent::Unlisted {
        file.agent.format.list_sessions(&file)?
    } else {
        Vec::new()
    };
    let source = match listed.iter().find(|session| session.id == id) {
        Some(session) => file.for_listed_session(session),
        None => file,
    };
    let spool = app.archive.new_spool(lock)?;
    let rules = app.archive.removal_rules()?;
    let capturer = Capturer::new(app, &rules, &spool, HashMap::new())?;
    Ok(capturer.count_messages(&source)?.all)
}

/// Reads the sources of these sessions as if for the first time, and writes their objects to
/// `scratch_repo`. It returns the tree of each session that could be read.
pub fn recapture_sessions(
    app: &App,
    lock: &ArchiveLock,
    keys: &HashSet<SessionKey>,
    scratch_repo: &Repo,
) -> Result<HashMap<SessionKey, Oid>> {
    let mut sources = StoreScan::new(app).list_sessions(&app.env, &mut Vec::new())?;
    sources.retain(|source| keys.contains(&source.key()));
    // Of two sources of one session, the longer is read last and wins.
    sources.sort_by_key(|source| source.size);
    let spool = app.archive.new_spool(lock)?;
    let rules = app.archive.removal_rules()?;
    let capturer = Capturer::new(app, &rules, &spool, HashMap::new())?;

    let mut trees = HashMap::new();
    let mut objects = spool.new_staging();
    for source in &sources {
        if let Ok(captured) = capturer.capture(source, None, None)
            && let Some(version) = captured.version
        {
            // The objects of an excluded session can mend what was archived, but add nothing to it.
            let outline = SessionOutline::of(&version.session);
            let is_excluded = app
                .exclusions
                .excludes_session(Purpose::Local, outline, |_| None);
            if !is_excluded && rules_excluding(app, &version).is_none() {
                trees.insert(version.session.key(), version.tree);
            }
            objects.append(version.objects);
        }
    }
    objects.write_missing_as_pack(scratch_repo)?;
    Ok(trees)
}
