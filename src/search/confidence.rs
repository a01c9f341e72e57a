//! Whether a ranked session really matches, or is merely the best of a poor lot.

use super::clause::Clauses;
use super::rank::Ranked;
use super::{Tier, p};
use crate::index::Words;

pub struct Judge<'a> {
    clauses: &'a Clauses,
    worth: Vec<f32>,
}

impl<'a> Judge<'a> {
    pub fn new(clauses: &'a Clauses, _spread: &[f32], _words: &mut Words) -> Self {
        let worth = clauses
            .all
            .iter()
            .map(|c| if c.word.is_some() { 1.0 } else { 0.0 })
            .collect();
        Self { clauses, worth }
    }

    pub fn terms(&self) -> Vec<(&'a str, f32)> {
        let words = self.clauses.all.iter().zip(&self.worth);
        words
            .filter_map(|(c, w)| Some((c.word.as_ref()?.term.as_str(), *w)))
            .collect()
    }

    fn share(&self, held: &[bool]) -> f32 {
        let found: f32 = self
            .worth
            .iter()
            .zip(held)
            .filter(|(_, h)| **h)
            .map(|(w, _)| w)
            .sum();
        found / self.worth.iter().sum::<f32>()
    }

    pub fn tier(&self, ranked: &Ranked) -> Tier {
        if self.share(&ranked.held) >= 1.0 {
            Tier::Exact
        } else if self.share(&ranked.said) > 0.5 {
            Tier::Close
        } else {
            Tier::Relevance
        }
    }

    pub fn is_precedent(&self, ranked: &Ranked, _best: &Ranked) -> bool {
        self.share(&ranked.nearby) > p("share", 0.5)
    }
}
