//! Quotes a search hit: the passage that matched, and what came of that piece of work.

use anyhow::Result;

use super::citation::{TITLE_BYTES, citation_with_title};
use super::excerpt::{excerpt_of_prompt, excerpt_of_reply, reports_something};
use super::note_quote::{quote_note, rejection_reason};
use super::outcome::{Outcome, Quote, Setback, trace_outcome};
use super::routine_prompt::prompt_subject;
use super::setback::SetbackKind;
use super::topic::Topic;
use crate::history::{History, Transcript};
use crate::model::Role;
use crate::search::{SearchHit, Snippet};
use crate::util::text::{ellipsize, strip_recall_blocks, to_single_line};

/// In a quotation with less room than this, the session's title gets half of its usual length.
const MIN_BYTES_FOR_FULL_TITLE: usize = 450;
/// A line that would have less text than this is left out, unless the quotation needs it.
const MIN_TEXT_BYTES: usize = 70;

/// One labelled line of a quotation, before it is cut to size.
pub struct QuoteLine {
    label: String,
    text: String,
    source: TextSource,
    /// The line's claim on the room, relative to the other lines.
    share: usize,
    /// The line is left out if room is short.
    is_optional: bool,
}

/// Decides how a line is shortened.
#[derive(Clone, Copy)]
enum TextSource {
    Prompt,
    Reply,
    /// A text that is cut at its end, since its start matters most.
    Verbatim,
}

impl QuoteLine {
    fn new(label: impl Into<String>, text: &str, source: TextSource, share: usize) -> Self {
        Self {
            label: label.into(),
            text: text.to_owned(),
            source,
            share,
            is_optional: false,
        }
    }

    fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    fn label_bytes(&self) -> usize {
        "\n  : ".len() + self.label.len()
    }

    fn excerpt(&self, topic: &Topic, max_bytes: usize) -> String {
        match self.source {
            TextSource::Prompt => excerpt_of_prompt(&self.text, topic, max_bytes),
            TextSource::Reply => excerpt_of_reply(&self.text, topic, max_bytes),
            TextSource::Verbatim => excerpt_of_prompt(&self.text, &Topic::default(), max_bytes),
        }
    }
}

/// A search hit that has been read, and can be quoted at any length.
pub struct HitQuote<'a> {
    history: &'a History<'a>,
    hit: &'a SearchHit<'a>,
    topic: Topic,
    lines: Vec<QuoteLine>,
    has_correction: bool,
}

impl<'a> HitQuote<'a> {
    pub fn read(history: &'a History, hit: &'a SearchHit) -> Result<Self> {
        let mut quote = Self {
            history,
            hit,
            topic: Topic::new(&hit.matched_words.join(" ")),
            lines: Vec::new(),
            has_correction: false,
        };
        if hit.row.is_memory_file() {
            // A file has no outcome to trace, since its turns are versions.
            let to_line = |snippet: &Snippet| {
                let label = hit.row.turn_label(snippet.position.turn);
                QuoteLine::new(label, &snippet.text, TextSource::Verbatim, 1)
            };
            quote.lines.extend(hit.snippets.first().map(to_line));
        } else if let Some(snippet) = snippet_to_quote(hit)
            && hit.row.note_state.is_none()
        {
            quote.add_lines(snippet)?;
        }
        Ok(quote)
    }

    /// Returns whether the quotation includes a correction, which takes more room.
    pub fn has_correction(&self) -> bool {
        self.has_correction
    }

    /// Returns the citation and the lines below it, in about `budget` bytes.
    pub fn render(&self, budget: usize) -> Result<String> {
        if self.hit.row.note_state.is_some() {
            return quote_note(self.history, self.hit.row, budget);
        }
        let title_bytes = match budget < MIN_BYTES_FOR_FULL_TITLE {
            true => TITLE_BYTES / 2,
            false => TITLE_BYTES,
        };
        let heading = citation_with_title(self.history, self.hit.row, title_bytes);
        let room = budget.saturating_sub(heading.len());
        Ok(heading + &render_lines(&self.lines, &self.topic, room))
    }

    fn add_lines(&mut self, snippet: &Snippet) -> Result<()> {
        let transcript = Transcript::new(self.history.open_session(self.hit.row)?)?;
        let turn = snippet.position.turn + 1;
        let anchor = transcript.offset_of_turn(turn) + snippet.position.message;
        // A hit that was found by its meaning alone has no matching words.
        if self.hit.matched_words.is_empty() {
            self.topic = Topic::new(&snippet.text);
        }
        let mut work_topic = Topic::new(&self.hit.matched_words.join(" "));
        work_topic.add_context(&snippet.text);
        let outcome = match snippet.role {
            // A summary covers many pieces of work, and what follows it is none of them.
            Role::Summary => Outcome::default(),
            _ => trace_outcome(&transcript, anchor, &mut work_topic)?,
        };
        let label = match &outcome.setback {
            // The user refused the agent's answer, and not their own request.
            Some(setback) if setback.kind == SetbackKind::Refused && snippet.role == Role::User => {
                format!("turn {turn}, first attempt {}", setback.kind.label())
            }
            Some(setback) => format!("turn {turn}, {}", setback.kind.label()),
            None => format!("turn {turn}"),
        };

        let is_later_request = turn > 1 && prompt_subject(&outcome.request).is_some();
        if snippet.role != Role::User && is_later_request {
            let request = QuoteLine::new("asked", &outcome.request, TextSource::Prompt, 2);
            self.lines.push(request.optional());
        }
        let mut passage = passage_line(&transcript, snippet, label)?;
        let is_in_title = snippet.role == Role::User
            && passage.text.len() <= TITLE_BYTES
            && self.hit.row.title == to_single_line(&passage.text, TITLE_BYTES);
        match &outcome.conclusion {
            Some(reply) if is_in_title && reply.turn == turn || reply.offset == anchor => {
                if outcome.is_proposal && outcome.setback.is_none() {
                    passage.label += ", no files edited";
                }
                self.lines.push(QuoteLine::new(
                    passage.label,
                    &reply.text,
                    TextSource::Reply,
                    4,
                ));
            }
            Some(reply) => {
                let line = match (&outcome.setback, outcome.is_proposal) {
                    (Some(_), _) => reply_line("tried", reply, turn, 3).optional(),
                    (None, true) => reply_line("reply, no files edited", reply, turn, 5),
                    (None, false) => reply_line("outcome", reply, turn, 5),
                };
                self.lines.extend([passage, line]);
            }
            None => self.lines.push(passage),
        }
        if let Some(setback) = &outcome.setback {
            self.has_correction = setback.correction.is_some();
            self.lines.extend(setback_lines(setback, turn));
        }
        if let Some(reason) = rejection_reason(self.history, self.hit.row)? {
            self.lines.push(QuoteLine::new(
                "the user's note",
                &reason,
                TextSource::Verbatim,
                3,
            ));
        }
        Ok(())
    }
}

/// Quotes a search hit in about `budget` bytes.
pub fn quote_hit(history: &History, hit: &SearchHit, budget: usize) -> Result<String> {
    HitQuote::read(history, hit)?.render(budget)
}

/// Returns a hit's best snippet that does more than announce the agent's next step.
pub fn snippet_to_quote<'h>(hit: &'h SearchHit) -> Option<&'h Snippet> {
    let has_substance =
        |snippet: &&Snippet| snippet.role != Role::Assistant || reports_something(&snippet.text);
    hit.snippets
        .iter()
        .find(has_substance)
        .or(hit.snippets.first())
}

fn passage_line(transcript: &Transcript, snippet: &Snippet, label: String) -> Result<QuoteLine> {
    let (label, source) = match snippet.role {
        Role::User => (label, TextSource::Prompt),
        Role::Assistant => (label, TextSource::Reply),
        Role::Summary => (format!("{label}, summary"), TextSource::Reply),
        Role::ToolCall | Role::ToolOutput => {
            let tool = ellipsize(snippet.tool.as_deref().unwrap_or("tool"), 24);
            let part = if snippet.role == Role::ToolCall {
                "call"
            } else {
                "output"
            };
            let label = format!("{label}, {tool} {part}");
            return Ok(QuoteLine::new(
                label,
                &snippet.text,
                TextSource::Verbatim,
                3,
            ));
        }
    };
    let turn = transcript.stored.turn(snippet.position.turn)?;
    let messages = transcript
        .stored
        .messages_at(&turn, &[snippet.position.message])?;
    let text = messages
        .first()
        .map_or(&snippet.text, |message| &message.text);
    Ok(QuoteLine::new(
        label,
        strip_recall_blocks(text).trim(),
        source,
        3,
    ))
}

/// Returns the lines with a setback's correction and what was done instead.
pub fn setback_lines(setback: &Setback, anchor_turn: usize) -> Vec<QuoteLine> {
    let correction = setback.correction.iter().map(|correction| {
        let label = label_with_turn("correction", correction, anchor_turn);
        QuoteLine::new(label, &correction.text, TextSource::Verbatim, 3)
    });
    let replacement = setback.replacement.iter();
    correction
        .chain(replacement.map(|reply| reply_line("instead", reply, anchor_turn, 4)))
        .collect()
}

fn reply_line(label: &str, reply: &Quote, anchor_turn: usize, share: usize) -> QuoteLine {
    let label = label_with_turn(label, reply, anchor_turn);
    QuoteLine::new(label, &reply.text, TextSource::Reply, share)
}

fn label_with_turn(label: &str, quote: &Quote, anchor_turn: usize) -> String {
    match quote.turn == anchor_turn {
        true => label.to_owned(),
        false => format!("{label} (turn {})", quote.turn),
    }
}

/// Formats the lines in `room` bytes, each after a line break. What a short line leaves of its
/// share goes to the others.
pub fn render_lines(lines: &[QuoteLine], topic: &Topic, room: usize) -> String {
    let needed = |line: &QuoteLine| line.label_bytes() + line.text.len().min(MIN_TEXT_BYTES);
    let has_room_for_all = lines.iter().map(needed).sum::<usize>() <= room;
    let lines: Vec<_> = lines
        .iter()
        .filter(|line| has_room_for_all || !line.is_optional)
        .collect();

    let mut room = room.saturating_sub(lines.iter().map(|line| line.label_bytes()).sum());
    let mut shares: usize = lines.iter().map(|line| line.share).sum();
    let mut shortest_first: Vec<_> = (0..lines.len()).collect();
    shortest_first.sort_by_key(|&position| lines[position].text.len() / lines[position].share);
    let mut rendered = vec![String::new(); lines.len()];
    for position in shortest_first {
        let line = lines[position];
        let excerpt = line.excerpt(topic, room * line.share / shares);
        room = room.saturating_sub(excerpt.len());
        shares -= line.share;
        rendered[position] = format!("\n  {}: {excerpt}", line.label);
    }
    rendered.concat()
}
