//! Blames a commit: ranks the sessions by the evidence that they made it, and reports the best.

use anyhow::Result;

use super::commit_evidence::{CommitEvidence, SessionEvidence, collect_evidence};
use super::git::{Commit, short_commit_id};
use super::report::{Attribution, BlameReport, answer_with_context};
use crate::answers::answer::Answer;
use crate::answers::message_finder::MessageFinder;
use crate::history::History;
use crate::index::SessionNumber;
use crate::search::MatchTier;
use crate::util::text::pluralize;

// The share of the commit's changed lines that a session must have written to reach each tier.
const MIN_EXACT_SHARE: f32 = 0.5;
const MIN_CLOSE_SHARE: f32 = 0.1;
/// A session that is only a guess is listed only if it ranks among this many.
const MAX_GUESSES: usize = 3;

/// A session that may have made the commit.
struct Candidate<'e, 'h> {
    session: SessionNumber,
    evidence: &'e SessionEvidence<'h>,
    score: f32,
    tier: MatchTier,
}

/// Returns the sessions that most likely made the commit, best first.
pub fn blame_commit<'h>(
    finder: &MessageFinder<'h>,
    commit: &Commit,
    limit: usize,
) -> Result<BlameReport<'h>> {
    let evidence = collect_evidence(finder, commit)?;
    let mut report = BlameReport::default();
    let mut reported_tiers = Vec::new();
    for (rank, candidate) in rank_candidates(&evidence).iter().take(limit).enumerate() {
        // Guesses only distract from a best answer that is not one.
        let is_best_confident = reported_tiers
            .first()
            .is_some_and(|tier| *tier != MatchTier::Relevance);
        if candidate.tier == MatchTier::Relevance && (is_best_confident || rank >= MAX_GUESSES) {
            continue;
        }
        if let Some(answer) = candidate.to_answer(finder.history, commit, evidence.changed_lines)? {
            report.answers.push(answer);
            reported_tiers.push(candidate.tier);
        }
    }
    if reported_tiers
        .iter()
        .all(|tier| *tier == MatchTier::Relevance)
    {
        let mut caveat = format!(
            "deja does not know which session made {}: no recorded edit or command accounts for it.",
            short_commit_id(&commit.id)
        );
        if !report.answers.is_empty() {
            caveat += " These are only guesses.";
        }
        report.caveats.push(caveat);
    }
    Ok(report)
}

fn rank_candidates<'e, 'h>(all: &'e CommitEvidence<'h>) -> Vec<Candidate<'e, 'h>> {
    let mut candidates: Vec<_> = all
        .by_session
        .iter()
        .map(|(&session, evidence)| Candidate {
            session,
            evidence,
            score: evidence.score(all),
            tier: evidence_tier(evidence, all.changed_lines),
        })
        .collect();
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates
}

fn evidence_tier(evidence: &SessionEvidence, changed_lines: usize) -> MatchTier {
    let share = evidence.matched_lines as f32 / changed_lines.max(1) as f32;
    if share >= MIN_EXACT_SHARE || evidence.has_run_commit() {
        MatchTier::Exact
    } else if share >= MIN_CLOSE_SHARE && evidence.matched_lines > 1 {
        MatchTier::Close
    } else {
        MatchTier::Relevance
    }
}

impl<'h> Candidate<'_, 'h> {
    /// Returns `None` if there is no message to point at.
    fn to_answer(
        &self,
        history: &'h History,
        commit: &Commit,
        changed_lines: usize,
    ) -> Result<Option<Answer<'h>>> {
        let (Some(source), Some(row)) = (self.evidence.best_message, history.row(self.session))
        else {
            return Ok(None);
        };
        let attribution = Attribution {
            count: self.evidence.matched_lines,
            score: self.score,
            tier: self.tier,
        };
        let headline = describe_evidence(self.evidence, changed_lines);
        let mut answer = answer_with_context(history, &source, headline, attribution)?;
        // If a subagent did the work, the answer names its parent and mentions the subagent.
        if source.session != self.session {
            let subagent = history.short_id(source.row);
            let turn = source.position.turn + 1;
            answer = answer.with_detail("by", format!("its sub-agent {subagent}, turn {turn}"));
            answer.row = row;
            answer.turn = None;
            answer.json_fields["title"] = row.title.clone().into();
        }
        answer
            .json_fields
            .insert("commit".into(), commit.id.clone().into());
        Ok(Some(answer))
    }
}

fn describe_evidence(evidence: &SessionEvidence, changed_lines: usize) -> String {
    let wrote = format!(
        "Wrote {} of its {}",
        evidence.matched_lines,
        pluralize(changed_lines, "changed line")
    );
    match (evidence.matched_lines, evidence.has_run_commit()) {
        (0, true) => "Ran the commit".to_owned(),
        (0, false) if evidence.has_touched_files() => {
            "Worked on its files shortly before".to_owned()
        }
        (0, false) => "Was open shortly before".to_owned(),
        (_, true) => wrote + ", and ran the commit",
        (_, false) => wrote,
    }
}
