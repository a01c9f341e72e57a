//! What a reader has learnt about a session, and how that joins what is archived.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agents::Event;
use crate::model::{Message, Role, Session, SessionKind, TokenUsage};
use crate::redact::Redactor;
use crate::util::text;

/// An agent that runs `cd` a lot would otherwise list thousands.
const MAX_LIST_ENTRIES: usize = 32;
const MAX_TITLE: usize = Session::MAX_TITLE_LENGTH;

/// Saved in the cache, so all its text is redacted on the way in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SessionFacts {
    lineage: Option<(SessionKind, String)>,
    title: Option<String>,
    headline: Option<String>,
    /// A better prompt may still replace the headline.
    #[serde(rename = "headline_is_weak")]
    is_headline_weak: bool,
    directories: Vec<String>,
    branches: Vec<String>,
    started: Option<Timestamp>,
    updated: Option<Timestamp>,
    tokens: BTreeMap<String, TokenUsage>,
    pub unreadable_lines: u32,
    #[serde(rename = "signs")]
    pub drift_signals: super::drift::DriftSignals,
}

impl SessionFacts {
    pub fn record_event(&mut self, event: Event, redactor: &Redactor) {
        let clean = |text: &str| redactor.redact_str(text).into_owned();
        match event {
            Event::Parent(kind, parent) => self.lineage = Some((kind, parent)),
            Event::Title(title) if !title.trim().is_empty() => {
                self.title = Some(text::to_single_line(&clean(&title), MAX_TITLE));
            }
            Event::Directory(directory) => add_distinct(&mut self.directories, directory, clean),
            Event::Branch(branch) => add_distinct(&mut self.branches, branch, clean),
            Event::Started(time) => self.started = Some(time),
            Event::Updated(time) => self.updated = self.updated.max(Some(time)),
            Event::Usage(model, tokens) if tokens != TokenUsage::default() => {
                let total = self.tokens.entry(model).or_default();
                *total = total.combine(tokens, u64::saturating_add);
            }
            Event::TurnsInherited => {
                self.tokens.clear();
                self.is_headline_weak = true;
            }
            _ => {}
        }
    }

    pub fn record_message(&mut self, message: &Message, redactor: &Redactor) {
        self.started = self.started.into_iter().chain(message.time).min();
        self.updated = self.updated.max(message.time);
        if message.role == Role::User && (self.headline.is_none() || self.is_headline_weak) {
            let prompt = redactor.redact_str(&message.text);
            let headline = text::prompt_headline(&text::strip_recall_blocks(&prompt), MAX_TITLE);
            // A shell escape or a bare slash command says little about the session.
            let weak = headline.starts_with('!') || !headline.contains(' ') && headline.is_ascii();
            if !headline.is_empty() && (self.headline.is_none() || !weak) {
                (self.headline, self.is_headline_weak) = (Some(headline), weak);
            }
        }
    }

    /// Puts `directory` first: the one in which the agent itself would resume the session.
    pub fn prefer_directory(&mut self, directory: String, redactor: &Redactor) {
        let others = std::mem::take(&mut self.directories);
        self.record_event(Event::Directory(directory), redactor);
        for other in others {
            add_distinct(&mut self.directories, other, str::to_owned);
        }
    }

    /// Writes these facts over `session`. If the source has lost turns, what they told stays.
    pub fn apply_to(self, session: &mut Session, is_new: bool, source_lost_turns: bool) {
        if let Some((kind, parent)) = self.lineage {
            (session.kind, session.parent) = (kind, Some(parent));
        }
        session.title = self.title.or(session.title.take());
        if !source_lost_turns || session.headline.is_none() {
            session.headline = self.headline.or(session.headline.take());
        }
        for (known, found) in [
            (&mut session.directories, self.directories),
            (&mut session.branches, self.branches),
        ] {
            for place in found {
                add_distinct(known, place, str::to_owned);
            }
        }
        if let Some(started) = self.started.or(self.updated) {
            let keep = source_lost_turns && session.started < started;
            session.started = if keep { session.started } else { started };
        }
        if let Some(updated) = self.updated.or(self.started) {
            session.updated = if is_new {
                updated
            } else {
                session.updated.max(updated)
            };
        }
        if !source_lost_turns {
            session.tokens.clear();
        }
        for (model, tokens) in self.tokens {
            let total = session.tokens.entry(model).or_default();
            *total = total.combine(tokens, u64::max);
        }
    }
}

fn add_distinct(places: &mut Vec<String>, place: String, clean: impl Fn(&str) -> String) {
    if place.is_empty() || places.len() >= MAX_LIST_ENTRIES || places.contains(&place) {
        return;
    }
    let place = clean(&place);
    if !places.contains(&place) {
        places.push(place);
    }
}
