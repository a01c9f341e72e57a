//! `restore`: what agents wrote into a file, and what they took out of it.

use anyhow::Result;
use serde_json::json;

use super::spots::{Spot, Spots};
use super::{Answer, TargetFile};
use crate::history::{History, SessionFilter};
use crate::index::TextOrigin;
use crate::model::{Message, ToolClass};
use crate::util::text::{pluralize, to_single_line};

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileVersionKind {
    /// The whole file, as an agent wrote it.
    Written,
    /// The whole file, worked out by applying a session's edits.
    Edited,
    /// The whole file, as an agent was shown it.
    Read,
    /// The text that one edit took out.
    Replaced,
}

pub struct FileVersion<'h> {
    pub kind: FileVersionKind,
    pub text: String,
    spot: Spot<'h>,
}

/// The latest first.
pub fn file_versions<'h>(
    history: &'h History,
    file: &TargetFile,
    filter: &SessionFilter,
    limit: usize,
) -> Result<Vec<FileVersion<'h>>> {
    let spots = Spots::new(history, filter)?;
    let mut touches = spots.of(history.index.reader.find_calls_on_file(&file.name)?, |_| {
        true
    });
    touches.retain(|spot| !spot.failed);
    let mut sessions: Vec<_> = touches.chunk_by(|a, b| a.number == b.number).collect();
    let latest = |touches: &[Spot]| touches.last().map_or(0, |spot| spot.time);
    sessions.sort_by_key(|touches| (std::cmp::Reverse(latest(touches)), &touches[0].row.key));
    let mut versions: Vec<FileVersion> = Vec::new();
    for touches in sessions {
        if versions
            .get(limit.saturating_sub(1))
            .is_some_and(|last| last.spot.time > latest(touches))
        {
            break;
        }
        versions.extend(of_session(&spots, touches, file)?.into_iter().rev());
        versions.sort_by_key(|version| std::cmp::Reverse(version.spot.time));
        let mut seen = std::collections::HashSet::new();
        versions.retain(|version| seen.insert(blake3::hash(version.text.as_bytes())));
    }
    versions.truncate(limit);
    Ok(versions)
}

fn of_session<'h>(
    spots: &Spots<'h>,
    touches: &[Spot<'h>],
    file: &TargetFile,
) -> Result<Vec<FileVersion<'h>>> {
    let (mut versions, mut whole) = (Vec::<FileVersion>::new(), None::<String>);
    for (&spot, call) in touches.iter().zip(spots.messages(touches)?) {
        if spot.origin == TextOrigin::FileRead && file.is(&call.text, spot.row) {
            if let Some(text) = shown_whole(spots, &spot, &call)? {
                whole = Some(text.clone());
                versions.push(FileVersion {
                    kind: FileVersionKind::Read,
                    text,
                    spot,
                });
            }
            continue;
        }
        for change in call
            .changes
            .iter()
            .filter(|change| file.is(&change.path, spot.row))
        {
            let Some(old) = &change.old else {
                whole = Some(change.new.clone());
                versions.push(FileVersion {
                    kind: FileVersionKind::Written,
                    text: change.new.clone(),
                    spot,
                });
                continue;
            };
            // Only the state after a run of edits is worth listing.
            if let Some(at) = versions
                .iter()
                .rposition(|version| version.kind != FileVersionKind::Replaced)
                && whole.as_ref().is_some_and(|text| text.contains(old))
                && versions[at].kind == FileVersionKind::Edited
            {
                versions.remove(at);
            }
            versions.extend((!change.new.contains(old)).then(|| FileVersion {
                kind: FileVersionKind::Replaced,
                text: old.clone(),
                spot,
            }));
            // An edit that worked named one place, or meant them all.
            whole = whole
                .filter(|text| !old.is_empty() && text.contains(old))
                .map(|text| text.replace(old, &change.new));
            versions.extend(whole.clone().map(|text| FileVersion {
                kind: FileVersionKind::Edited,
                text,
                spot,
            }));
        }
    }
    Ok(versions)
}

/// The file, if this call read all of it and its output numbers every line from 1.
fn shown_whole(spots: &Spots, spot: &Spot, call: &Message) -> Result<Option<String>> {
    let is_part = call
        .args
        .as_ref()
        .and_then(|args| args.as_object())
        .is_some_and(|args| args.values().any(|v| v.is_number()));
    if is_part || call.class != Some(ToolClass::Read) {
        return Ok(None);
    }
    let stored = spots.history.open_session(spot.row)?;
    let turn = stored.turn(spot.passage.turn)?;
    let later: Vec<_> = (spot.passage.message + 1..turn.message_count())
        .take(24)
        .collect();
    let output = stored
        .messages_at(&turn, &later)?
        .into_iter()
        .find(|message| message.call_id == call.call_id);
    Ok(output.and_then(|output| unnumbered(&output.text)))
}

fn unnumbered(output: &str) -> Option<String> {
    let (mut text, mut lines) = (String::new(), 0);
    for line in output.split('\n') {
        let rest = line.trim_start().strip_prefix(&(lines + 1).to_string());
        let Some(rest) = rest.and_then(|rest| rest.strip_prefix(['→', '\t'])) else {
            // Anything else ends the file, and may say that it was cut.
            let note = output
                .split('\n')
                .skip(lines)
                .collect::<String>()
                .to_lowercase();
            if ["truncated", "max ", "more lines"]
                .iter()
                .any(|word| note.contains(word))
            {
                return None;
            }
            break;
        };
        text.extend([rest, "\n"]);
        lines += 1;
    }
    // Agents stop at such a count, and some number the nothing after the last newline.
    (lines > 0 && !lines.is_multiple_of(1000)).then(|| {
        text.strip_suffix("\n\n")
            .map_or(text.clone(), |start| format!("{start}\n"))
    })
}

impl<'h> FileVersion<'h> {
    pub fn is_redacted(&self) -> bool {
        self.text.contains("[redacted:")
    }

    pub fn to_answer(&self, span: usize) -> Answer<'h> {
        let (what, lines) = (self.kind, self.text.lines().count());
        let fields = json!({"span": span, "kind": what, "lines": lines, "bytes": self.text.len(), "redacted": self.is_redacted()});
        let what = match what {
            FileVersionKind::Written => "the whole file, as written",
            FileVersionKind::Edited => "the whole file, after the session's edits",
            FileVersionKind::Read => "the whole file, as read",
            FileVersionKind::Replaced => "text that an edit replaced",
        };
        let redacted = if self.is_redacted() {
            ", with a secret redacted"
        } else {
            ""
        };
        let start = if self.kind == FileVersionKind::Replaced {
            to_single_line(&self.text, 100)
        } else {
            String::new()
        };
        Answer::at(
            &self.spot,
            format!("{span}. {what}: {}{redacted}", pluralize(lines, "line")),
            fields,
        )
        .with("", start)
    }
}

#[cfg(test)]
mod tests {
    use super::unnumbered;

    #[test]
    fn a_read_gives_the_file_only_if_all_of_it_was_shown() {
        assert_eq!(
            unnumbered("     1→a\n     2→\tb\n     3→\n\n<note>").unwrap(),
            "a\n\tb\n"
        );
        assert_eq!(unnumbered("1\ta\r\n2\tb\r").unwrap(), "a\r\nb\r\n");
        assert_eq!(unnumbered("7\ta\n8\tb"), None);
        assert_eq!(unnumbered("1\ta\n… 900 more lines"), None);
    }
}
