//! Indexes one session: all of it, or only its end if it has merely grown.

use std::hash::{Hash, Hasher};

use anyhow::Result;
use jiff::Timestamp;
use tantivy::{IndexWriter, TantivyDocument, Term};

use super::marks::{ToolCallAttributes, marks};
use super::numbers::{ProjectNumber, SessionNumber};
use super::passage::{DejaCallDetector, TextOrigin, indexed_text, passages};
use super::schema::{self, PassageInfo, TAG, TEXT};
use super::table::{SessionRow, SessionTail, SessionTotals};
use crate::archive::{DivergedCopy, Oid, StoredSession, Turn};
use crate::config::IndexSettings;
use crate::model::{Message, SessionKey, TurnFlags};

pub struct IndexJob {
    pub number: SessionNumber,
    pub key: SessionKey,
    pub project: ProjectNumber,
    pub tree: Oid,
    pub parting: Option<DivergedCopy>,
    /// As it was last indexed.
    pub tail: Option<SessionTail>,
}

pub fn remove(writer: &IndexWriter, number: SessionNumber) {
    writer.delete_term(Term::from_field_text(TAG, &schema::session_tag(number)));
}

/// A part that cannot be read is passed over and added to `problems`.
pub fn index(
    job: &IndexJob,
    stored: &StoredSession,
    writer: &IndexWriter,
    settings: IndexSettings,
    problems: &mut Vec<String>,
) -> Result<SessionRow> {
    let session = stored.session()?;
    let (from, turns) = start(job, stored, writer)?;
    let mut tail = from;
    tail.turn += turns.len().saturating_sub(1);
    if let Some(last) = turns.last() {
        tail.part = last.parts.len().saturating_sub(1);
        tail.digest = digest(stored, &tail, last)?;
    }

    let mut out = Passages {
        writer,
        settings,
        session: job.number,
        totals: from.totals_before,
        in_tail: false,
        directory: session.directories.first().map_or("", String::as_str),
        started: session.started,
        time: session.started,
    };
    for (number, turn) in (from.turn..).zip(&turns) {
        let mut position = 0;
        for (at, part) in turn.parts.iter().enumerate() {
            if (number, at) == (tail.turn, tail.part) {
                (out.in_tail, tail.totals_before) = (true, out.totals);
            }
            if (number, at) >= (from.turn, from.part) {
                match stored.part_messages(part) {
                    Ok(messages) => out.add_part(&messages, turn.flags, number, position)?,
                    Err(error) => problems.push(format!("session {}: {error:#}", job.key)),
                }
            }
            position += part.message_count as usize;
        }
    }
    // With the tail, because a title can change at any time.
    out.in_tail = true;
    let title = format!(
        "{}\n{}",
        session.display_title(),
        session.branches.join("\n")
    );
    out.add(
        &title,
        TextOrigin::Title,
        // A copy that deja made has its parent's title, and is not to be found by that.
        TurnFlags {
            is_inherited: job.parting.is_some()
                || session.parent_agent.is_some() && session.note.is_none(),
            ..TurnFlags::default()
        },
        [0, 0],
        &ToolCallAttributes::default(),
    )?;
    let totals = out.totals;

    Ok(SessionRow {
        key: job.key.clone(),
        project: job.project,
        tree: job.tree,
        kind: session.kind,
        title: session.display_title().to_owned(),
        parent: session.parent,
        parent_agent: session.parent_agent,
        diverged_copy: job.parting.clone(),
        directory: session.directories.into_iter().next().unwrap_or_default(),
        branches: session.branches,
        machine: session.machine,
        started: session.started,
        updated: session.updated,
        turns: from.turn + turns.len(),
        totals,
        note_state: session.note.map(|note| note.state),
        tail,
    })
}

/// Deletes what is out of date, and returns where to index from and the turns from there on.
fn start(
    job: &IndexJob,
    stored: &StoredSession,
    writer: &IndexWriter,
) -> Result<(SessionTail, Vec<Turn>)> {
    if let Some(tail) = job.tail {
        let turns = stored.turns_from(tail.turn)?;
        if let Some(turn) = turns.first().filter(|turn| tail.part < turn.parts.len())
            && digest(stored, &tail, turn)? == tail.digest
        {
            writer.delete_term(Term::from_field_text(TAG, &schema::tail_tag(job.number)));
            return Ok((tail, turns));
        }
        remove(writer, job.number);
    }
    Ok((SessionTail::default(), stored.turns()?))
}

fn digest(stored: &StoredSession, tail: &SessionTail, turn: &Turn) -> Result<u64> {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    stored.digest_before(tail.turn)?.hash(&mut hasher);
    for part in turn.parts.iter().take(tail.part) {
        (
            part.content.hash,
            turn.flags.is_undone,
            turn.flags.is_inherited,
        )
            .hash(&mut hasher);
    }
    Ok(hasher.finish())
}

struct Passages<'a> {
    writer: &'a IndexWriter,
    settings: IndexSettings,
    session: SessionNumber,
    totals: SessionTotals,
    in_tail: bool,
    directory: &'a str,
    started: Timestamp,
    /// Of the last message in the part that had one.
    time: Timestamp,
}

impl Passages<'_> {
    fn add_part(
        &mut self,
        messages: &[Message],
        flags: TurnFlags,
        turn: usize,
        first: usize,
    ) -> Result<()> {
        self.totals.messages += messages.len();
        let mut own = DejaCallDetector::default();
        self.time = self.started;
        for ((position, message), marks) in
            (first..)
                .zip(messages)
                .zip(marks(messages, self.directory, self.settings))
        {
            self.time = message.time.unwrap_or(self.time);
            let origin = TextOrigin::of(message);
            self.totals.origins |= 1 << origin as u16;
            if own.is_deja_activity(message) || !origin.is_indexed(self.settings) {
                continue;
            }
            for passage in passages(indexed_text(message).trim(), origin) {
                self.add(passage, origin, flags, [turn, position], &marks)?;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        text: &str,
        origin: TextOrigin,
        flags: TurnFlags,
        [turn, message]: [usize; 2],
        marks: &ToolCallAttributes,
    ) -> Result<()> {
        let extent = match origin.is_conversation() {
            true => &mut self.totals.conversation,
            false => &mut self.totals.tools,
        };
        let mut document = TantivyDocument::with_capacity(text.len() + 128);
        document.add_text(TEXT, text);
        let tail = self.in_tail.then(|| schema::tail_tag(self.session));
        for tag in marks
            .tags
            .iter()
            .cloned()
            .chain(tail)
            .chain([schema::session_tag(self.session)])
        {
            document.add_text(TAG, tag);
        }
        let owner = PassageInfo::new(self.session, origin, flags, marks.failed).0;
        let values = [
            owner,
            extent.passages.into(),
            text.len() as u64,
            turn as u64,
            message as u64,
            self.time.as_second().max(0) as u64,
            marks.group.into(),
        ];
        for (position, value) in values.into_iter().enumerate() {
            document.add_u64(schema::column(position), value);
        }
        extent.passages += 1;
        extent.bytes += text.len() as u64;
        self.writer.add_document(document)?;
        Ok(())
    }
}
