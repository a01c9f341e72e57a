//! The recorded edits of a file, in a form that a formatter does not change.

use anyhow::Result;

use crate::answers::TargetFile;
use crate::answers::spots::{Spot, Spots};
use crate::index::TextOrigin;

/// How far apart an agent's clock and git's may be, in seconds.
pub const SLACK: i64 = 60;

/// Without the spaces, quotes, commas and semicolons that formatters move about.
pub fn squeeze(text: &str) -> String {
    text.chars()
        .filter(|c| !c.is_whitespace() && !",;'\"`".contains(*c))
        .collect()
}

/// A line such as `}` is in every edit.
pub fn is_telling(squeezed: &str) -> bool {
    squeezed.len() >= 4
}

pub struct Edit<'h> {
    pub spot: Spot<'h>,
    /// None if the whole file was written.
    pub old: Option<String>,
    pub new: String,
}

/// Those that worked, and were made by `until`.
pub fn of_file<'h>(spots: &Spots<'h>, file: &TargetFile, until: i64) -> Result<Vec<Edit<'h>>> {
    let mut found = spots.of(
        spots.history.index.reader.find_calls_on_file(&file.name)?,
        |origin| origin == TextOrigin::Edit,
    );
    found.retain(|spot| !spot.failed && spot.time <= until.saturating_add(SLACK));
    let mut edits = Vec::new();
    for (&spot, call) in found.iter().zip(spots.messages(&found)?) {
        let own = call
            .changes
            .into_iter()
            .filter(|change| file.is(&change.path, spot.row));
        edits.extend(own.map(|change| Edit {
            spot,
            old: change.old,
            new: change.new,
        }));
    }
    Ok(edits)
}
