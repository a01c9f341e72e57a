//! Which edit wrote each of these lines.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

use super::edits::{self, Edit, SLACK, is_telling, squeeze};
use super::git::{self, Origin};
use super::{BlameReport, explained};
use crate::answers::TargetFile;
use crate::answers::spots::Spots;
use crate::search::MatchTier;
use crate::util::text::truncate_bytes;

const MAX_LINES: usize = 2000;
/// How many lines on each side tell one `return nil` from another.
const CONTEXT: usize = 3;
/// Git sees that lines were moved only if it is asked about enough of them.
const MARGIN: usize = 40;
/// A line this long is hardly written twice by chance.
const DISTINCT: usize = 30;

struct Line {
    number: usize,
    text: String,
    origin: Origin,
}

pub fn blame<'h>(
    spots: &Spots<'h>,
    file: &TargetFile,
    range: RangeInclusive<usize>,
) -> Result<BlameReport<'h>> {
    let bytes = std::fs::read(&file.path)
        .with_context(|| format!("cannot read {}", file.path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let all: Vec<_> = text.trim_start_matches('\u{feff}').lines().collect();
    ensure!(
        *range.start() <= all.len(),
        "{} has only {}",
        file.name,
        crate::util::text::pluralize(all.len(), "line")
    );
    let range = *range.start()..=all.len().min(*range.end());
    ensure!(
        range.end() - range.start() < MAX_LINES,
        "blame takes at most {MAX_LINES} lines at once"
    );
    let (first, last) = (
        range.start().saturating_sub(CONTEXT).max(1),
        all.len().min(range.end() + CONTEXT),
    );
    let (from, to) = (
        first.saturating_sub(MARGIN).max(1),
        all.len().min(last + MARGIN),
    );
    let origins = file
        .top
        .as_ref()
        .map(|top| git::origins(top, &file.name, from, to))
        .transpose()?
        .unwrap_or_default();
    let origins = origins.get(first - from..=last - from).unwrap_or_default();
    let line = |number: usize| Line {
        number,
        text: squeeze(all[number - 1]),
        origin: origins.get(number - first).cloned().unwrap_or_default(),
    };
    let lines: Vec<_> = (first..=last).map(line).collect();

    let mut edits = edits::of_file(spots, file, i64::MAX)?;
    let earlier: BTreeSet<_> = origins
        .iter()
        .map(|origin| &origin.name)
        .filter(|name| **name != file.name)
        .collect();
    for (top, name) in file
        .top
        .iter()
        .flat_map(|top| earlier.iter().map(move |name| (top, name)))
    {
        edits.extend(edits::of_file(
            spots,
            &TargetFile::in_checkout(top, name),
            i64::MAX,
        )?);
    }
    for edit in &mut edits {
        (edit.old, edit.new) = (edit.old.as_deref().map(squeeze), squeeze(&edit.new));
    }

    let mut writers: Vec<_> = (0..lines.len())
        .map(|at| writer(&edits, &lines, at))
        .collect();
    // A brace or an empty line goes with the nearest line that says something.
    for at in (0..lines.len()).filter(|at| !is_telling(&lines[*at].text)) {
        let near = around(&lines, at).min_by_key(|other| other.abs_diff(at));
        writers[at] = near.and_then(|near| writers[near]);
    }
    let wanted: Vec<_> = lines
        .iter()
        .zip(writers)
        .filter(|(line, _)| range.contains(&line.number))
        .collect();
    let turn = |writer: Option<usize>| {
        writer.map(|at| (edits[at].spot.number, edits[at].spot.passage.turn))
    };
    let mut blamed = BlameReport::default();
    for run in
        wanted.chunk_by(|a, b| turn(a.1) == turn(b.1) && a.0.origin.commit == b.0.origin.commit)
    {
        let (
            Line {
                number: first,
                origin,
                ..
            },
            writer,
        ) = run[0];
        let last = first + run.len() - 1;
        let lines = if run.len() == 1 {
            format!("Line {first}")
        } else {
            format!("Lines {first}-{last}")
        };
        let commit = if origin.commit.is_empty() {
            "not committed".to_owned()
        } else {
            format!("commit {}", truncate_bytes(&origin.commit, 8))
        };
        let Some(writer) = writer else {
            blamed.caveats.push(format!(
                "{lines}, {commit}: deja does not know. No recorded edit wrote that."
            ));
            continue;
        };
        let mut answer = explained(
            spots,
            &edits[writer].spot,
            format!("{lines}, {commit}"),
            (run.len(), 1.0, MatchTier::Exact),
        )?;
        answer.json_fields.extend([
            ("lines".into(), [*first, last].into()),
            ("commit".into(), origin.commit.clone().into()),
        ]);
        blamed.answers.push(answer);
    }
    Ok(blamed)
}

/// The telling lines near this one that came with the same commit.
fn around(lines: &[Line], at: usize) -> impl Iterator<Item = usize> {
    let near = at.saturating_sub(CONTEXT)..lines.len().min(at + CONTEXT + 1);
    near.filter(move |other| {
        *other != at
            && is_telling(&lines[*other].text)
            && lines[*other].origin.commit == lines[at].origin.commit
    })
}

fn writer(edits: &[Edit], lines: &[Line], at: usize) -> Option<usize> {
    let line = Some(&lines[at]).filter(|line| is_telling(&line.text))?;
    let context: Vec<_> = around(lines, at).map(|other| &lines[other].text).collect();
    let fit = |(at, edit): (usize, &Edit)| {
        let times = |text: &str| text.matches(&line.text).count();
        let in_time = line
            .origin
            .committed
            .is_none_or(|committed| edit.spot.time <= committed + SLACK);
        if !in_time || times(&edit.new) <= edit.old.as_deref().map_or(0, times) {
            return None;
        }
        let with = context
            .iter()
            .filter(|text| edit.new.contains(text.as_str()))
            .count();
        let is_likely = line.text.len() >= DISTINCT || 2 * with >= context.len();
        // A whole file that is written again repeats old lines, so there the first time counts.
        let when = if edit.old.is_some() {
            edit.spot.time
        } else {
            -edit.spot.time
        };
        is_likely.then_some((
            2 * with >= context.len(),
            edit.old.is_some(),
            with,
            when,
            at,
        ))
    };
    edits
        .iter()
        .enumerate()
        .filter_map(fit)
        .max()
        .map(|(.., at)| at)
}
