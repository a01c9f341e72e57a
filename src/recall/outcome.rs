//! Follows a piece of work from one of its messages, the *anchor*, to its end: the reply that
//! concludes it, or the setback that took it back. Where neither is clear, it reports nothing.

use anyhow::Result;

use super::excerpt::reports_something;
use super::exchange::{Exchange, Step, opening_prompt, read_exchanges};
use super::reaction::{find_objection, is_go_ahead};
use super::setback::{SetbackKind, change_of_course, find_git_revert, is_plan, is_refused};
use super::topic::Topic;
use crate::history::Transcript;
use crate::util::text::truncate_bytes;

/// Reading starts at most this many messages before the anchor.
const MESSAGES_BEFORE_ANCHOR: usize = 200;
/// This many turns after the anchor's are read whole.
const TURNS_READ_WHOLE: usize = 3;
/// Of this many turns after the anchor's, the prompts are searched for a correction.
const TURNS_SEARCHED: usize = 40;
/// A correction may itself be corrected. So many are followed.
const MAX_CORRECTIONS: usize = 3;
/// A longer prompt may ask for several things, of which the closing reply need not cover all.
const MAX_SINGLE_REQUEST_BYTES: usize = 400;
/// A conclusion names its solution within this many bytes.
const CONCLUSION_LEAD_BYTES: usize = 300;

/// A message, and the turn that it is in, from 1.
#[derive(Clone)]
pub struct Quote {
    pub turn: usize,
    pub offset: usize,
    pub text: String,
}

impl Quote {
    fn of_prompt(exchange: &Exchange) -> Self {
        Self {
            turn: exchange.turn,
            offset: exchange.offset,
            text: exchange.prompt.clone(),
        }
    }

    fn of_step(exchange: &Exchange, step: &Step) -> Self {
        Self {
            turn: exchange.turn,
            offset: step.offset,
            text: step.message.text.clone(),
        }
    }
}

/// What came of a piece of work.
#[derive(Default)]
pub struct Outcome {
    /// The prompt that asked for it. It may be empty.
    pub request: String,
    pub conclusion: Option<Quote>,
    /// The conclusion asks whether to go on, and nothing was changed.
    pub is_proposal: bool,
    pub setback: Option<Setback>,
}

/// The reason why a piece of work must not pass for a solution.
pub struct Setback {
    pub kind: SetbackKind,
    /// The prompt, reply or command that took the work back.
    pub correction: Option<Quote>,
    /// The reply that says what was done instead, if that in turn stood.
    pub replacement: Option<Quote>,
}

/// Returns what came of the work on `topic` at message `anchor` of the session. The words of the
/// conclusion are added to `topic`.
pub fn trace_outcome(transcript: &Transcript, anchor: usize, topic: &mut Topic) -> Result<Outcome> {
    let mut outcome = trace_once(transcript, anchor, topic)?;
    let Some(setback) = &mut outcome.setback else {
        return Ok(outcome);
    };
    let mut correction = setback.correction.clone();
    for _ in 0..MAX_CORRECTIONS {
        let Some(Quote { offset, text, .. }) = correction else {
            break;
        };
        let sequel = trace_once(transcript, offset, &mut Topic::new(&text))?;
        match sequel.setback {
            Some(next) => correction = next.correction,
            None => {
                let fallback = setback.replacement.take();
                setback.replacement = sequel.conclusion.or(fallback);
                return Ok(outcome);
            }
        }
        setback.replacement = None;
    }
    Ok(outcome)
}

/// Traces a piece of work up to its first setback.
fn trace_once(transcript: &Transcript, anchor: usize, topic: &mut Topic) -> Result<Outcome> {
    let turn = turn_at(transcript, anchor);
    let start = transcript
        .offset_of_turn(turn)
        .max(anchor.saturating_sub(MESSAGES_BEFORE_ANCHOR));
    let exchanges = read_exchanges(transcript, start, turn + TURNS_READ_WHOLE)?;
    let Some(first) = exchanges
        .iter()
        .rposition(|exchange| exchange.offset <= anchor)
    else {
        return Ok(Outcome::default());
    };
    let work = Work::new(&exchanges[first..], anchor, topic);
    let conclusion = work.conclusion(topic);
    if let Some(conclusion) = &conclusion {
        topic.add_context(truncate_bytes(&conclusion.text, CONCLUSION_LEAD_BYTES));
    }
    let mut setback = work.setback(conclusion.as_ref(), topic);
    if setback.is_none() {
        let last_read = exchanges.last().map_or(turn, |exchange| exchange.turn);
        setback = find_distant_objection(transcript, last_read + 1..=turn + TURNS_SEARCHED, topic)?;
    }
    if setback.is_none() && conclusion.is_none() && work.is_unfinished() {
        setback = Some(Setback::new(SetbackKind::Unfinished, None));
    }
    Ok(Outcome {
        request: work.first().prompt.clone(),
        is_proposal: conclusion
            .as_ref()
            .is_some_and(|reply| work.is_proposal(reply)),
        conclusion,
        setback,
    })
}

/// Returns the number, from 1, of the turn that has the message at `offset`.
fn turn_at(transcript: &Transcript, offset: usize) -> usize {
    let mut end = 0;
    let earlier_turns = transcript.turns.iter().take_while(|turn| {
        end += turn.message_count();
        end <= offset
    });
    earlier_turns.count() + 1
}

fn find_distant_objection(
    transcript: &Transcript,
    turns: std::ops::RangeInclusive<usize>,
    topic: &Topic,
) -> Result<Option<Setback>> {
    for turn in turns {
        let text = opening_prompt(transcript, turn)?;
        if let Some(objection) = find_objection(&text, topic, false) {
            let offset = transcript.offset_of_turn(turn);
            return Ok(Some(Setback::new(
                objection.into(),
                Some(Quote { turn, offset, text }),
            )));
        }
    }
    Ok(None)
}

impl Setback {
    fn new(kind: SetbackKind, correction: Option<Quote>) -> Self {
        Self {
            kind,
            correction,
            replacement: None,
        }
    }

    /// Returns a setback that the agent caused, with the reply that it went on to close with.
    fn at_step(kind: SetbackKind, exchange: &Exchange, step: &Step) -> Self {
        let closing = exchange
            .closing_reply()
            .filter(|reply| reply.offset > step.offset);
        Self {
            kind,
            correction: Some(Quote::of_step(exchange, step)),
            replacement: closing.map(|reply| Quote::of_step(exchange, reply)),
        }
    }
}

/// The exchanges from the anchor's on.
struct Work<'e> {
    exchanges: &'e [Exchange],
    /// How many of them belong to the work: the first, and those that only tell the agent to go on.
    length: usize,
    anchor: usize,
}

impl<'e> Work<'e> {
    fn new(exchanges: &'e [Exchange], anchor: usize, topic: &Topic) -> Self {
        let continues = |pair: &&[Exchange]| {
            let (before, next) = (&pair[0], &pair[1]);
            // After finished changes, "yes" accepts an offer of something more.
            let is_open = match before.closing_reply() {
                Some(_) => before.successful_edits().next().is_none(),
                None => true,
            };
            let goes_on = match next.prompt.is_empty() {
                true => before.closing_reply().is_none(),
                false => is_go_ahead(&next.prompt),
            };
            let is_on_topic = before.closing_reply().is_none()
                || next
                    .closing_reply()
                    .is_none_or(|reply| topic.score(&reply.message.text) > 0)
                || next.successful_edits().next().is_some();
            is_open && goes_on && is_on_topic && !next.is_undone
        };
        let length = 1 + exchanges.windows(2).take_while(continues).count();
        Self {
            exchanges,
            length,
            anchor,
        }
    }

    fn first(&self) -> &'e Exchange {
        &self.exchanges[0]
    }

    fn last(&self) -> &'e Exchange {
        &self.exchanges[self.length - 1]
    }

    fn is_anchor_prompt(&self) -> bool {
        self.first().offset == self.anchor && !self.first().prompt.is_empty()
    }

    fn is_unfinished(&self) -> bool {
        self.last().closing_reply().is_none() && !self.last().is_cut_off
    }

    fn is_proposal(&self, conclusion: &Quote) -> bool {
        let mut steps = self.exchanges[..self.length]
            .iter()
            .flat_map(|exchange| &exchange.steps);
        conclusion.text.trim_end().ends_with(['?', '？']) && !steps.any(Step::may_change_something)
    }

    /// Returns the last reply from the anchor on that reports on the topic.
    fn conclusion(&self, topic: &Topic) -> Option<Quote> {
        for (position, exchange) in self.exchanges[..self.length].iter().enumerate().rev() {
            // What an agent says before it is interrupted is no result.
            let Some(closing) = exchange.closing_reply() else {
                continue;
            };
            let text = &closing.message.text;
            let is_on_topic = self.must_be_on_topic(position)
                || topic.is_related(text)
                || self.is_anchor_prompt() && topic.score(text) > 0;
            if is_on_topic && reports_something(text) {
                return Some(Quote::of_step(exchange, closing));
            }
            let is_finding = |step: &&Step| {
                let text = step.message.text.trim();
                let announces_step = text.ends_with(':') || text.starts_with("Now ");
                step.is_reply()
                    && step.offset > self.anchor
                    && !step.message.is_error
                    && !announces_step
                    && topic.is_related(text)
                    && reports_something(text)
            };
            if let Some(step) = exchange.steps.iter().rfind(is_finding) {
                return Some(Quote::of_step(exchange, step));
            }
        }
        None
    }

    /// Returns whether the closing reply of one of the work's exchanges is about the work whatever
    /// its words are: it is the anchor, answers a single request, or carries out a proposal.
    fn must_be_on_topic(&self, position: usize) -> bool {
        let closing = self.first().closing_reply();
        let is_single_request =
            self.is_anchor_prompt() && self.first().prompt.len() <= MAX_SINGLE_REQUEST_BYTES;
        let is_whole_exchange =
            is_single_request || closing.is_some_and(|reply| reply.offset == self.anchor);
        let has_edits = self.exchanges[position].successful_edits().next().is_some();
        is_whole_exchange && (position == 0 || has_edits || closing.is_none())
    }

    fn setback(&self, conclusion: Option<&Quote>, topic: &Topic) -> Option<Setback> {
        let later = || {
            let later = self.exchanges[self.length..].iter();
            later.filter(|exchange| !exchange.is_undone && !exchange.prompt.is_empty())
        };
        let next_prompt = later().next().map(Quote::of_prompt);
        if self.first().is_undone {
            let retry = next_prompt.filter(|prompt| topic.score(&prompt.text) > 0);
            return Some(Setback::new(SetbackKind::Undone, retry));
        }
        // A client may record a plan as refused when it starts a new session to carry it out.
        let is_plan_handed_on =
            next_prompt.is_none() && self.last().steps.last().is_some_and(is_plan);
        if is_refused(self.last(), self.anchor, topic) && !is_plan_handed_on {
            return Some(Setback::new(SetbackKind::Refused, next_prompt));
        }
        if !self.is_anchor_prompt()
            && let Some(reply) = change_of_course(self.first(), self.anchor)
        {
            return Some(Setback::at_step(
                SetbackKind::Abandoned,
                self.first(),
                reply,
            ));
        }
        // "Revert that" is about the last thing that was done, which need not be this work.
        let closing_offset = self.last().closing_reply().map(|reply| reply.offset);
        let is_latest_work = conclusion.map(|reply| reply.offset) == closing_offset
            || self
                .last()
                .steps
                .last()
                .is_some_and(|last| last.offset <= self.anchor + 1);
        for (position, exchange) in later().enumerate() {
            let is_next = position == 0 && is_latest_work;
            if let Some(objection) = find_objection(&exchange.prompt, topic, is_next) {
                return Some(Setback::new(
                    objection.into(),
                    Some(Quote::of_prompt(exchange)),
                ));
            }
        }
        let revert = find_git_revert(self.exchanges, self.length, self.anchor, topic)?;
        Some(Setback::at_step(
            SetbackKind::Reverted,
            revert.exchange,
            revert.command,
        ))
    }
}
