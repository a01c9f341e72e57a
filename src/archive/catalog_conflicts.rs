//! Decides which version of a catalog record wins when two machines have different ones.

use anyhow::{Result, bail, ensure};

use super::catalog::parse_record;
use super::forgotten_turns::{FORGOTTEN_TURNS_FOLDER, ForgottenTurnsRecord};
use super::git::is_safe_name;
use super::project_merges::{MERGES_FOLDER, MergeRecord};
use super::removal_rules::{SCRUBS_FOLDER, TOMBSTONES_FOLDER, Tombstone, is_scrub_folder};
use super::scrub_run::{SCRUB_RUNS_FOLDER, ScrubRun};
use crate::redact::ScrubFingerprint;

const MAX_RECORD_PATH_BYTES: usize = 8192;

/// Returns whether another machine's record replaces ours. It fails if the path or the record is
/// not valid.
pub fn record_supersedes(path: &str, theirs: &str, ours: Option<&str>) -> Result<bool> {
    let components: Vec<_> = path.split('/').collect();
    let is_safe_path =
        components.iter().all(|name| is_safe_name(name)) && path.len() < MAX_RECORD_PATH_BYTES;
    ensure!(is_safe_path, "{path:?} is no place for a record");
    let their_precedence = record_precedence(path, &components, theirs)?;
    let Some(ours) = ours else {
        return Ok(true);
    };
    // A record that holds fingerprints is never replaced.
    if is_scrub_folder(components[0]) || components[0] == FORGOTTEN_TURNS_FOLDER {
        return Ok(false);
    }
    // The text breaks ties, so that all machines make the same choice.
    Ok((their_precedence, theirs) > (record_precedence(path, &components, ours)?, ours))
}

/// Validates a record and returns a value that is higher for the version that wins.
fn record_precedence(path: &str, components: &[&str], text: &str) -> Result<(i128, u8)> {
    match *components {
        [MERGES_FOLDER, _] => {
            let merge: MergeRecord = parse_record(path, text)?;
            Ok((merge.time.as_nanosecond(), 0))
        }
        [TOMBSTONES_FOLDER, _, _, _] => Ok(parse_record::<Tombstone>(path, text)?.precedence()),
        [FORGOTTEN_TURNS_FOLDER, _, _, _, _] => {
            ForgottenTurnsRecord::parse(path, text)?;
            Ok((0, 0))
        }
        [SCRUBS_FOLDER, _] => {
            parse_record::<ScrubFingerprint>(path, text)?;
            Ok((0, 0))
        }
        [SCRUB_RUNS_FOLDER, _] => parse_record::<ScrubRun>(path, text).map(|_| (0, 0)),
        [
            MERGES_FOLDER | TOMBSTONES_FOLDER | SCRUBS_FOLDER | "format",
            ..,
        ]
        | [_] => {
            bail!("{path} is no place for a record")
        }
        // A later version of deja may add other kinds of record.
        _ => Ok((0, 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::record_supersedes;

    #[test]
    fn the_higher_counter_wins_and_a_tie_forgets() {
        let tombstone = |counter: u32, state: &str| {
            format!(r#"{{"counter":{counter},"state":"{state}","time":"2026-01-01T00:00:00Z"}}"#)
        };
        let wins = |theirs: String, ours: String| {
            record_supersedes("tombstones/kimi/00/s", &theirs, Some(&ours)).unwrap()
        };
        assert!(wins(tombstone(2, "lifted"), tombstone(1, "forgotten")));
        assert!(wins(tombstone(2, "forgotten"), tombstone(2, "lifted")));
        assert!(!wins(tombstone(2, "lifted"), tombstone(2, "forgotten")));
        assert!(!wins(tombstone(1, "forgotten"), tombstone(2, "lifted")));
        for path in ["format", "merges", "tombstones/kimi", "later/../x"] {
            assert!(
                record_supersedes(path, &tombstone(1, "lifted"), None).is_err(),
                "{path}"
            );
        }
    }
}
