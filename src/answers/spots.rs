//! Single calls and outputs, found in the index and read from the archive.

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::history::{History, SessionFilter};
use crate::index::{MessagePosition, PerSession, Posting, SessionNumber, SessionRow, TextOrigin};
use crate::model::Message;

#[derive(Clone, Copy)]
pub struct Spot<'h> {
    pub number: SessionNumber,
    pub row: &'h SessionRow,
    pub passage: MessagePosition,
    pub origin: TextOrigin,
    /// In seconds.
    pub time: i64,
    pub group: u32,
    pub failed: bool,
    pub undone: bool,
    pub bytes: u64,
}

pub struct Spots<'h> {
    pub history: &'h History<'h>,
    pub passing: PerSession<bool>,
}

impl<'h> Spots<'h> {
    /// Sub-agents always count, since they run commands and edit files for their sessions.
    pub fn new(history: &'h History, filter: &SessionFilter) -> Result<Self> {
        let passing = history.passing(&SessionFilter {
            include_subagents: true,
            ..filter.clone()
        })?;
        Ok(Self { history, passing })
    }

    pub fn spot(&self, posting: Posting) -> Option<Spot<'h>> {
        let (owner, reader) = (posting.info, &self.history.index.reader);
        let row = self
            .history
            .row(owner.session())
            .filter(|_| self.passing[owner.session()])?;
        // It happened in the parent.
        (!(owner.is_inherited() && self.history.has_parent(row))).then(|| Spot {
            number: owner.session(),
            row,
            passage: reader.message_position(posting),
            origin: owner.origin(),
            time: reader.passage_time(posting),
            group: reader.call_group(posting),
            failed: owner.has_failed(),
            undone: owner.is_undone(),
            bytes: reader.passage_bytes(posting),
        })
    }

    /// By session, and within each in order.
    pub fn of(&self, postings: Vec<Posting>, wanted: impl Fn(TextOrigin) -> bool) -> Vec<Spot<'h>> {
        let postings = postings
            .into_iter()
            .filter(|posting| wanted(posting.info.origin()));
        let mut spots: Vec<_> = postings.filter_map(|posting| self.spot(posting)).collect();
        spots.sort_by_key(|spot| (spot.number, spot.passage.turn, spot.passage.message));
        spots.dedup_by_key(|spot| (spot.number, spot.passage));
        spots
    }

    pub fn message(&self, spot: &Spot) -> Result<Message> {
        self.messages(std::slice::from_ref(spot))?
            .pop()
            .context("the index names a message that the archive lacks")
    }

    /// Takes spots in the order of [`Self::of`], and unpacks each object once.
    pub fn messages(&self, spots: &[Spot]) -> Result<Vec<Message>> {
        let of_turn = |spots: &[Spot]| {
            let stored = self.history.open_session(spots[0].row)?;
            let positions: Vec<_> = spots.iter().map(|spot| spot.passage.message).collect();
            stored.messages_at(&stored.turn(spots[0].passage.turn)?, &positions)
        };
        let turns: Vec<_> = spots
            .chunk_by(|a, b| (a.number, a.passage.turn) == (b.number, b.passage.turn))
            .collect();
        let loaded: Result<Vec<_>> = match turns.len() {
            // Too few to be worth starting threads for.
            ..4 => turns.into_iter().map(of_turn).collect(),
            _ => turns.into_par_iter().map(of_turn).collect(),
        };
        Ok(loaded?.concat())
    }
}

pub fn sessions_among(spots: &[Spot]) -> usize {
    let mut numbers: Vec<_> = spots.iter().map(|spot| spot.number).collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers.len()
}
