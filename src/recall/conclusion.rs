//! Chooses the turn of a session that `deja promote` saves, and writes it as the text of a note.

use anyhow::{Context, Result, bail, ensure};

use super::exchange::{opening_prompt, read_exchanges};
use super::outcome::trace_outcome;
use super::routine_prompt::prompt_subject;
use super::topic::Topic;
use crate::history::{History, Transcript};
use crate::index::SessionRow;
use crate::model::Session;
use crate::util::text::{cut_at_sentence, pluralize, to_single_line};

/// The text of a conclusion starts with this and the number of its turn.
const OPENING: &str = "Asked in turn ";
const REQUEST_BYTES: usize = 200;
const REPLY_BYTES: usize = 1400;

/// How the user has said which turn they mean.
#[derive(Clone, Copy)]
pub enum TurnChoice<'a> {
    /// The turn's number, from 1.
    Number(usize),
    /// Words that the turn has.
    Words(&'a str),
}

/// A request and the reply that concluded it.
pub struct Conclusion {
    /// The turn of the request, from 1.
    pub turn: usize,
    /// The request on one line.
    pub title: String,
    pub text: String,
}

/// Returns whether the text of a note is a conclusion, and not the user's own words.
pub fn is_conclusion(text: &str) -> bool {
    text.starts_with(OPENING) && text.contains("\n\n")
}

/// Finds the conclusions of one session.
pub struct ConclusionFinder<'a> {
    row: &'a SessionRow,
    transcript: Transcript,
}

impl<'a> ConclusionFinder<'a> {
    pub fn new(history: &History, row: &'a SessionRow) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(row)?)?;
        Ok(Self { row, transcript })
    }

    /// Returns the number of the chosen turn, or an error that says why there is none.
    pub fn chosen_turn(&self, choice: TurnChoice) -> Result<usize> {
        match choice {
            TurnChoice::Number(turn) => {
                let count = self.transcript.turns.len();
                ensure!(
                    (1..=count).contains(&turn),
                    "there is no turn {turn}; the session has {}",
                    pluralize(count, "turn")
                );
                Ok(turn)
            }
            TurnChoice::Words(words) => self.turn_about(words)?.with_context(|| {
                format!("no turn is about {words:?}; find it with `deja show`, and pass --turn")
            }),
        }
    }

    /// Returns the first of the turns whose prompt and closing reply have the most of these words.
    pub fn turn_about(&self, words: &str) -> Result<Option<usize>> {
        let topic = Topic::new(words);
        let (mut best_turn, mut best_score) = (None, 0);
        for turn in 1..=self.transcript.turns.len() {
            let start = self.transcript.offset_of_turn(turn);
            for exchange in read_exchanges(&self.transcript, start, turn)? {
                let reply = exchange
                    .closing_reply()
                    .map_or("", |reply| &reply.message.text);
                let both = format!("{}\n{reply}", exchange.prompt);
                // A word counts twice in the prompt, which says what the turn is for.
                let score = topic.score(&both) + topic.score(&exchange.prompt);
                if score > best_score && topic.is_related(&both) {
                    (best_turn, best_score) = (Some(turn), score);
                }
            }
        }
        Ok(best_turn)
    }

    /// Returns the turns in which the user asked for something that is not routine.
    pub fn turns_with_requests(&self) -> Result<Vec<usize>> {
        let mut turns = Vec::new();
        for turn in 1..=self.transcript.turns.len() {
            if prompt_subject(&opening_prompt(&self.transcript, turn)?).is_some() {
                turns.push(turn);
            }
        }
        Ok(turns)
    }

    /// Returns the turn that the session is named after, or else its first request.
    pub fn main_turn(&self) -> Result<usize> {
        let named = self.turn_about(&self.row.title)?;
        let first = self.turns_with_requests()?.first().copied();
        Ok(named.or(first).unwrap_or(1))
    }

    /// Returns the conclusion of a turn. Work that was taken back is followed by its correction,
    /// unless the note `is_rejection` of that very work.
    pub fn conclusion(&self, turn: usize, is_rejection: bool) -> Result<Conclusion> {
        let anchor = self.transcript.offset_of_turn(turn);
        let Some(exchange) = read_exchanges(&self.transcript, anchor, turn)?
            .into_iter()
            .next()
        else {
            bail!("turn {turn} is empty");
        };
        let outcome = trace_outcome(&self.transcript, anchor, &mut Topic::new(&exchange.prompt))?;
        let own_reply = exchange
            .closing_reply()
            .map(|reply| reply.message.text.as_str());
        let reply = outcome.conclusion.as_ref().map(|reply| reply.text.as_str());
        let reply = reply
            .or(own_reply)
            .unwrap_or("The agent did not finish this turn.");
        let shorten = |text: &str, bytes| cut_at_sentence(text.trim(), bytes).into_owned();

        let mut body = shorten(reply, REPLY_BYTES);
        if let Some(setback) = outcome.setback.as_ref().filter(|_| !is_rejection)
            && let Some(correction) = &setback.correction
        {
            let (label, reason) = (
                setback.kind.label(),
                shorten(&correction.text, REQUEST_BYTES),
            );
            body = match &setback.replacement {
                Some(instead) => format!(
                    "{}\n\nThat is from turn {}. The first attempt was {label}: {reason}",
                    shorten(&instead.text, REPLY_BYTES),
                    instead.turn
                ),
                None => format!("This was {label}: {reason}\n\n{body}"),
            };
        }
        let request = if exchange.prompt.is_empty() {
            &self.row.title
        } else {
            &exchange.prompt
        };
        let request = to_single_line(&shorten(request, REQUEST_BYTES), REQUEST_BYTES);
        Ok(Conclusion {
            turn,
            text: format!("{OPENING}{turn}: {request}\n\n{body}"),
            title: to_single_line(&request, Session::MAX_TITLE_LENGTH),
        })
    }
}
