//! Which sessions made a commit: by its lines, by the time, and by a recorded `git commit`.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::edits::{self, SLACK, is_telling, squeeze};
use super::git::{Commit, Diff};
use super::{BlameReport, explained};
use crate::answers::TargetFile;
use crate::answers::spots::{Spot, Spots};
use crate::index::{SessionNumber, TextOrigin};
use crate::model::SessionKind;
use crate::search::MatchTier;
use crate::util::shell;
use crate::util::text::{pluralize, truncate_bytes};

const HOUR: f32 = 3600.0;
const DAY: i64 = 86_400;
/// A commit that vendors a library says no more by its later files.
const MAX_FILES: usize = 300;

// What each kind of evidence adds. All of the commit's lines, freshly written, add 1.
const RAN_COMMIT: f32 = 1.0;
const GAVE_SUBJECT: f32 = 1.0;
const EDITED_FILES: f32 = 0.5;
const READ_FILES: f32 = 0.4;
const WAS_OPEN: f32 = 0.2;

#[derive(Default)]
struct Evidence<'h> {
    lines: usize,
    /// The same, with a line that was written long before counting for less.
    fresh_lines: f32,
    files: f32,
    commit: f32,
    open: f32,
    /// Its most telling moment, and how much that tells.
    spot: Option<(f32, Spot<'h>)>,
}

impl<'h> Evidence<'h> {
    fn point_at(&mut self, worth: f32, spot: Spot<'h>) {
        if self.spot.is_none_or(|(best, _)| worth >= best) {
            self.spot = Some((worth, spot));
        }
    }
}

struct Inquiry<'a, 'h> {
    spots: &'a Spots<'h>,
    commit: &'a Commit,
    by_session: BTreeMap<SessionNumber, Evidence<'h>>,
    /// For a sub-agent, the session that started it.
    starters: HashMap<SessionNumber, SessionNumber>,
}

pub fn blame<'h>(spots: &Spots<'h>, commit: &Commit, limit: usize) -> Result<BlameReport<'h>> {
    let history = spots.history;
    let numbers: HashMap<_, _> = history
        .rows()
        .map(|(number, row)| (row.key.clone(), number))
        .collect();
    let subagents = history
        .rows()
        .filter(|(_, row)| row.kind == SessionKind::Subagent);
    let starters = subagents
        .filter_map(|(number, row)| Some((number, *numbers.get(&row.parent_key()?)?)))
        .collect();
    let mut inquiry = Inquiry {
        spots,
        commit,
        by_session: BTreeMap::new(),
        starters,
    };
    let mut lines = 0;
    for diff in commit.files.iter().take(MAX_FILES) {
        lines += inquiry.weigh_file(diff)?;
    }
    inquiry.weigh_time()?;

    let files = commit.files.len().clamp(1, MAX_FILES) as f32;
    let score = |e: &Evidence| {
        (e.fresh_lines / (lines + 1) as f32).sqrt() + e.files / files + e.commit + e.open
    };
    let mut ranked: Vec<_> = inquiry
        .by_session
        .into_iter()
        .map(|(number, e)| (score(&e), number, e))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut blamed = BlameReport::default();
    for (place, (score, number, evidence)) in ranked.iter().take(limit).enumerate() {
        let tier = match evidence.lines as f32 / lines.max(1) as f32 {
            share if share >= 0.5 || evidence.commit > 0.0 => MatchTier::Exact,
            share if share >= 0.1 && evidence.lines > 1 => MatchTier::Close,
            _ => MatchTier::Relevance,
        };
        let is_known = blamed
            .answers
            .first()
            .is_some_and(|first| first.json_fields["tier"] != "relevance");
        let (Some((_, spot)), Some(row)) = (evidence.spot, history.row(*number)) else {
            continue;
        };
        if tier == MatchTier::Relevance && (is_known || place >= 3) {
            continue;
        }
        let wrote = format!(
            "Wrote {} of its {}",
            evidence.lines,
            pluralize(lines, "changed line")
        );
        let head = match (evidence.lines, evidence.commit > 0.0) {
            (0, true) => "Ran the commit".to_owned(),
            (0, false) if evidence.files > 0.0 => "Worked on its files shortly before".to_owned(),
            (0, false) => "Was open shortly before".to_owned(),
            (_, true) => wrote + ", and ran the commit",
            (_, false) => wrote,
        };
        let mut answer = explained(spots, &spot, head, (evidence.lines, *score, tier))?;
        if spot.number != *number {
            answer = answer.with(
                "by",
                format!(
                    "its sub-agent {}, turn {}",
                    history.short_id(spot.row),
                    spot.passage.turn + 1
                ),
            );
            (answer.row, answer.turn, answer.json_fields["title"]) =
                (row, None, row.title.clone().into());
        }
        answer
            .json_fields
            .insert("commit".into(), commit.id.clone().into());
        blamed.answers.push(answer);
    }
    if blamed
        .answers
        .iter()
        .all(|answer| answer.json_fields["tier"] == "relevance")
    {
        let guesses = if blamed.answers.is_empty() {
            ""
        } else {
            " These are only guesses."
        };
        blamed.caveats.push(format!("deja does not know which session made {}: no recorded edit or command accounts for it.{guesses}", truncate_bytes(&commit.id, 8)));
    }
    Ok(blamed)
}

/// The telling lines that only `text` has.
fn only_in<'a>(
    text: impl Iterator<Item = &'a str>,
    other: impl Iterator<Item = &'a str>,
) -> HashSet<String> {
    let other: HashSet<_> = other.map(squeeze).collect();
    text.map(squeeze)
        .filter(|line| is_telling(line) && !other.contains(line))
        .collect()
}

impl<'h> Inquiry<'_, 'h> {
    fn session_of(&self, spot: &Spot) -> SessionNumber {
        self.starters
            .get(&spot.number)
            .copied()
            .unwrap_or(spot.number)
    }

    /// 1 at the moment of the commit, a half `hours` before it, and 0 after it.
    fn nearness(&self, time: i64, hours: f32) -> f32 {
        let before = self.commit.authored - time;
        if before < -SLACK {
            0.0
        } else {
            1.0 / (1.0 + before.max(0) as f32 / HOUR / hours)
        }
    }

    /// Returns how many telling lines the commit changes in the file.
    fn weigh_file(&mut self, diff: &Diff) -> Result<usize> {
        let lines = |lines: &'_ [String]| {
            lines
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join("\n")
        };
        let (plus, minus) = (lines(&diff.added), lines(&diff.removed));
        let (added, removed) = (
            only_in(plus.lines(), minus.lines()),
            only_in(minus.lines(), plus.lines()),
        );
        let file = TargetFile::in_checkout(&self.commit.top, &diff.name);
        let mut matched: BTreeMap<(SessionNumber, bool, &String), f32> = BTreeMap::new();
        for edit in edits::of_file(self.spots, &file, self.commit.committed)? {
            let (old, session) = (
                edit.old.as_deref().unwrap_or_default(),
                self.session_of(&edit.spot),
            );
            let adds = only_in(edit.new.lines(), old.lines())
                .into_iter()
                .filter_map(|line| Some((true, added.get(&line)?)));
            let removes = only_in(old.lines(), edit.new.lines())
                .into_iter()
                .filter_map(|line| Some((false, removed.get(&line)?)));
            // An edit after the commit's first time may have been amended into it.
            let freshness = if edit.spot.time > self.commit.authored + SLACK {
                0.3
            } else {
                0.05 + 0.95 * self.nearness(edit.spot.time, 6.0)
            };
            let mut worth = 0.0;
            for (side, line) in adds.chain(removes) {
                let best = matched.entry((session, side, line)).or_default();
                (*best, worth) = (best.max(freshness), worth + freshness);
            }
            if worth > 0.0 {
                self.by_session
                    .entry(session)
                    .or_default()
                    .point_at(2.0 + worth, edit.spot);
            }
        }
        for ((session, ..), freshness) in matched {
            let evidence = self.by_session.entry(session).or_default();
            (evidence.lines, evidence.fresh_lines) =
                (evidence.lines + 1, evidence.fresh_lines + freshness);
        }

        let mut nearest: BTreeMap<(SessionNumber, bool), f32> = BTreeMap::new();
        for spot in self.spots.of(
            self.spots
                .history
                .index
                .reader
                .find_calls_on_file(&file.name)?,
            |_| true,
        ) {
            let (session, is_edit) = (self.session_of(&spot), spot.origin == TextOrigin::Edit);
            let worth =
                self.nearness(spot.time, 1.0) * if is_edit { EDITED_FILES } else { READ_FILES };
            if worth > 0.0 && self.commit.authored - spot.time < DAY {
                nearest
                    .entry((session, is_edit))
                    .and_modify(|best| *best = best.max(worth))
                    .or_insert(worth);
                self.by_session
                    .entry(session)
                    .or_default()
                    .point_at(worth, spot);
            }
        }
        for ((session, _), worth) in nearest {
            self.by_session.entry(session).or_default().files += worth;
        }
        Ok(added.len() + removed.len())
    }

    fn weigh_time(&mut self) -> Result<()> {
        let (
            spots,
            Commit {
                authored, subject, ..
            },
        ) = (self.spots, self.commit);
        let (reader, subject) = (&spots.history.index.reader, squeeze(subject));
        let around = spots.history.rows().filter(|(number, row)| {
            spots.passing[*number]
                && row.started.as_second() <= authored + SLACK
                && row.updated.as_second() > authored - DAY
        });
        for (number, _) in around {
            let all = spots.of(reader.find_session_passages(number)?, |origin| {
                origin != TextOrigin::Title
            });
            if let Some(last) = all
                .iter()
                .filter(|spot| spot.time <= *authored)
                .max_by_key(|spot| spot.time)
            {
                let open = WAS_OPEN * self.nearness(last.time, 1.0);
                let evidence = self.by_session.entry(self.session_of(last)).or_default();
                evidence.open = evidence.open.max(open);
                evidence.point_at(0.0, *last);
            }
        }

        let mut commands = spots.of(reader.find_term("commit")?, |origin| {
            origin == TextOrigin::Command
        });
        commands.retain(|spot| (spot.time - authored).abs() < DAY);
        for (spot, call) in commands
            .iter()
            .zip(spots.messages(&commands)?)
            .filter(|(_, call)| shell::is_git_commit(&call.text))
        {
            // The message may have come from a file, but then the time still fits.
            let in_time = !spot.failed && (-2..=30).contains(&(authored - spot.time));
            let has_subject = is_telling(&subject) && squeeze(&call.text).contains(&subject);
            let worth = f32::from(has_subject) * GAVE_SUBJECT + f32::from(in_time) * RAN_COMMIT;
            if worth > 0.0 {
                let evidence = self.by_session.entry(self.session_of(spot)).or_default();
                evidence.commit = evidence.commit.max(worth);
                evidence.point_at(1.0, *spot);
            }
        }
        Ok(())
    }
}
