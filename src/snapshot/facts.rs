//! What a reader has learnt about a session, and how that joins what is archived.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agents::Event;
use crate::model::{Kind, Message, Role, Session, Tokens};
use crate::redact::Redactor;
use crate::util::text;

/// An agent that runs `cd` a lot would otherwise list thousands.
const MAX_PLACES: usize = 32;
const MAX_TITLE: usize = Session::MAX_TITLE;

/// Saved in the cache, so all its text is redacted on the way in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    lineage: Option<(Kind, String)>,
    title: Option<String>,
    headline: Option<String>,
    /// A better prompt may still replace the headline.
    headline_is_weak: bool,
    directories: Vec<String>,
    branches: Vec<String>,
    started: Option<Timestamp>,
    updated: Option<Timestamp>,
    tokens: BTreeMap<String, Tokens>,
    pub unreadable_lines: u32,
    pub signs: super::drift::Signs,
}

impl Facts {
    pub fn note(&mut self, event: Event, redactor: &Redactor) {
        let clean = |text: &str| redactor.text(text).into_owned();
        match event {
            Event::Lineage(kind, parent) => self.lineage = Some((kind, parent)),
            Event::Title(title) if !title.trim().is_empty() => {
                self.title = Some(text::one_line(&clean(&title), MAX_TITLE));
            }
            Event::Directory(directory) => add_place(&mut self.directories, directory, clean),
            Event::Branch(branch) => add_place(&mut self.branches, branch, clean),
            Event::Started(time) => self.started = Some(time),
            Event::Updated(time) => self.updated = self.updated.max(Some(time)),
            Event::Usage(model, tokens) if tokens != Tokens::default() => {
                let total = self.tokens.entry(model).or_default();
                *total = total.zip(tokens, u64::saturating_add);
            }
            Event::Inherited => {
                self.tokens.clear();
                self.headline_is_weak = true;
            }
            _ => {}
        }
    }

    pub fn note_message(&mut self, message: &Message, redactor: &Redactor) {
        self.started = self.started.into_iter().chain(message.time).min();
        self.updated = self.updated.max(message.time);
        if message.role == Role::User && (self.headline.is_none() || self.headline_is_weak) {
            let prompt = redactor.text(&message.text);
            let headline = text::headline(&text::without_recall(&prompt), MAX_TITLE);
            // A shell escape or a bare slash command says little about the session.
            let weak = headline.starts_with('!') || !headline.contains(' ') && headline.is_ascii();
            if !headline.is_empty() && (self.headline.is_none() || !weak) {
                (self.headline, self.headline_is_weak) = (Some(headline), weak);
            }
        }
    }

    /// Puts `directory` first: the one in which the agent itself would resume the session.
    pub fn prefer_directory(&mut self, directory: String, redactor: &Redactor) {
        let others = std::mem::take(&mut self.directories);
        self.note(Event::Directory(directory), redactor);
        for other in others {
            add_place(&mut self.directories, other, str::to_owned);
        }
    }

    /// Writes these facts over `session`. If the source has lost turns, what they told stays.
    pub fn update(self, session: &mut Session, is_new: bool, source_lost_turns: bool) {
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
                add_place(known, place, str::to_owned);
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
            *total = total.zip(tokens, u64::max);
        }
    }
}

fn add_place(places: &mut Vec<String>, place: String, clean: impl Fn(&str) -> String) {
    if place.is_empty() || places.len() >= MAX_PLACES || places.contains(&place) {
        return;
    }
    let place = clean(&place);
    if !places.contains(&place) {
        places.push(place);
    }
}
