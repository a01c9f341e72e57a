//! The sessions in files that must be opened to tell, remembered until such a file changes.

use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;

use super::state::source_id;
use crate::agents::{Extent, ListedSession, Source};
use crate::util::env::Env;
use crate::util::files;

/// Escaped, it must still be a name that git accepts.
const MAX_SESSION_ID_BYTES: usize = 512;

/// Each file's stamp and members, by [`source_id`].
type Listings = HashMap<u64, (u64, Vec<ListedSession>)>;

/// `found`, with its members in place of each unlisted file.
pub fn list_sessions(
    env: &Env,
    found: &[Source],
    failures: &mut Vec<String>,
) -> Result<Vec<Source>> {
    let (files, sessions): (Vec<_>, Vec<_>) =
        found.iter().partition(|s| s.extent == Extent::Unlisted);
    let mut sessions: Vec<Source> = sessions.into_iter().cloned().collect();
    let path = env.cache_dir().join("listings");
    let before: Listings = files::load_cache(&path).unwrap_or_default();
    let list = |&file: &&Source| match before.get(&source_id(file)) {
        Some((stamp, members)) if *stamp == file.stamp => Ok(members.clone()),
        _ => file.harness.format.list_sessions(file),
    };
    let listed: Vec<_> = files.par_iter().map(list).collect();
    let mut now = Listings::new();
    for (file, members) in files.into_iter().zip(listed) {
        match members {
            Ok(members) => {
                sessions.extend(members.iter().map(|member| file.for_listed_session(member)));
                now.insert(source_id(file), (file.stamp, members));
            }
            // The agent deleted it a moment ago.
            Err(_) if !file.log.try_exists().unwrap_or(true) => {}
            Err(error) => failures.push(format!("cannot read {}: {error}", file.log.display())),
        }
    }
    if now != before {
        files::save_cache(&path, &now)?;
    }
    let is_unfit = |source: &mut Source| !(1..=MAX_SESSION_ID_BYTES).contains(&source.id.len());
    failures.extend(sessions.extract_if(.., is_unfit).map(|source| {
        format!(
            "{}: a session's id is empty or over {MAX_SESSION_ID_BYTES} bytes",
            source.log.display()
        )
    }));
    keep_preferred_sources(&mut sessions);
    Ok(sessions)
}

/// Some agents keep a session twice, as in a database and in the file that it was imported from.
fn keep_preferred_sources(sessions: &mut Vec<Source>) {
    let rank = |source: &Source| source.harness.format.rank(source);
    let lesser = sessions.iter().filter(|source| rank(source) > 0);
    let mut best: HashMap<_, _> = lesser.map(|source| (source.key(), usize::MAX)).collect();
    if best.is_empty() {
        return;
    }
    for source in sessions.iter() {
        if let Some(best) = best.get_mut(&source.key()) {
            *best = rank(source).min(*best);
        }
    }
    sessions.retain(|source| rank(source) == 0 || best[&source.key()] == rank(source));
}
