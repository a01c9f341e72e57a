//! Writes one session's passages to the index: all of them, or only its end if it has just grown.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use anyhow::Result;
use jiff::Timestamp;
use tantivy::{IndexWriter, TantivyDocument, Term};

use super::deja_calls::DejaCallDetector;
use super::label_changes::IndexedLabelChange;
use super::message_text::{indexed_text, split_into_passages};
use super::numbers::{ProjectNumber, SessionNumber};
use super::origin::TextOrigin;
use super::reader::MessagePosition;
use super::schema::{self, Column, PassageInfo, TAG_FIELD, TEXT_FIELD};
use super::table::{SessionRow, SessionTail, SessionTotals};
use super::tool_calls::ToolCallAttributes;
use crate::archive::{DivergedCopy, Oid, StoredSession, Turn};
use crate::config::IndexSettings;
use crate::model::{Labels, Message, Session, SessionKey, TurnFlags};

/// The space reserved in a document for its tags and columns.
const DOCUMENT_OVERHEAD_BYTES: usize = 128;

/// A session that is new or has changed, and must be indexed.
pub struct IndexJob {
    pub number: SessionNumber,
    pub key: SessionKey,
    pub project: ProjectNumber,
    /// The git tree of the copy to index.
    pub tree: Oid,
    /// Set if this copy has diverged from its session, and is shown as a fork of it.
    pub diverged_copy: Option<DivergedCopy>,
    /// Where the session ended when it was last indexed, if it was.
    pub previous_tail: Option<SessionTail>,
    /// The changes to the session's labels, oldest first.
    pub label_changes: Vec<IndexedLabelChange>,
}

/// Deletes all passages of a session.
pub fn delete_session(writer: &IndexWriter, number: SessionNumber) {
    writer.delete_term(Term::from_field_text(
        TAG_FIELD,
        &schema::session_tag(number),
    ));
}

/// Indexes a session and returns its new row. A part that cannot be read is skipped and described
/// in `read_errors`.
pub fn index_session(
    job: &IndexJob,
    old_row: Option<&SessionRow>,
    stored: &StoredSession,
    writer: &IndexWriter,
    settings: IndexSettings,
    read_errors: &mut Vec<String>,
) -> Result<SessionRow> {
    let session = stored.session()?;
    let labels = current_labels(&session, &job.label_changes);
    if let Some(old_row) = old_row.filter(|row| is_only_compacted(job, row, stored, &labels)) {
        return Ok(SessionRow {
            tree: job.tree,
            ..old_row.clone()
        });
    }
    let is_memory_file = session.memory_file.is_some();
    // A file's new version changes what is indexed of the previous one.
    let (start, turns) = if is_memory_file && job.previous_tail.is_some() {
        delete_session(writer, job.number);
        (SessionTail::default(), stored.turns()?)
    } else {
        delete_outdated_passages(job, stored, writer)?
    };
    let mut tail = locate_tail(stored, start, &turns)?;

    let mut passages = PassageWriter {
        writer,
        settings,
        session: job.number,
        totals: start.totals_before,
        is_in_tail: false,
        directory: session.directories.first().map_or("", String::as_str),
        session_start: session.started,
        current_time: session.started,
    };
    for (turn_number, turn) in (start.turn..).zip(&turns) {
        let mut position = MessagePosition {
            turn: turn_number,
            message: 0,
        };
        for (part_number, part) in turn.parts.iter().enumerate() {
            if (turn_number, part_number) == (tail.turn, tail.part) {
                passages.is_in_tail = true;
                tail.totals_before = passages.totals;
            }
            if (turn_number, part_number) >= (start.turn, start.part) {
                let (mut messages, mut flags) = (stored.part_messages(part), turn.flags);
                if is_memory_file && let Some(next) = turns.get(turn_number + 1) {
                    messages = messages.and_then(|old| lines_removed_by(next, old, stored));
                    flags.is_undone = true;
                }
                match messages {
                    Ok(messages) => passages.add_part(&messages, flags, position)?,
                    Err(error) => read_errors.push(format!("session {}: {error:#}", job.key)),
                }
            }
            position.message += part.message_count as usize;
        }
    }
    passages.add_title(&session, job.diverged_copy.is_some())?;
    passages.add_labels(&labels)?;
    let totals = passages.totals;

    Ok(SessionRow {
        key: job.key.clone(),
        project: job.project,
        tree: job.tree,
        kind: session.kind,
        title: session.display_title().to_owned(),
        labels,
        parent: session.parent,
        parent_agent: session.parent_agent,
        diverged_copy: job.diverged_copy.clone(),
        directory: session.directories.first().cloned().unwrap_or_default(),
        directories: session.directories,
        branches: session.branches,
        machine: session.machine,
        started: session.started,
        updated: session.updated,
        turn_count: start.turn + turns.len(),
        totals,
        note_state: session.note.map(|note| note.state),
        memory_file: session.memory_file,
        tail,
    })
}

/// Returns whether the passages of `old_row` are still right, because `deja gc` has changed nothing
/// but the way in which the session is stored.
fn is_only_compacted(
    job: &IndexJob,
    old_row: &SessionRow,
    stored: &StoredSession,
    labels: &Labels,
) -> bool {
    job.previous_tail.is_some()
        && (old_row.project, &old_row.labels) == (job.project, labels)
        && old_row.tree != job.tree
        && stored.has_same_turns_as(old_row.tree).unwrap_or(false)
}

/// Applies a session's label changes, starting from the tags that it has if it is a note.
fn current_labels(session: &Session, changes: &[IndexedLabelChange]) -> Labels {
    let mut labels = Labels {
        tags: session.note.clone().unwrap_or_default().tags,
        ..Labels::default()
    };
    for change in changes {
        change.apply_to(&mut labels);
    }
    labels
}

/// Reduces an old version of a file to the lines that the next version lacks. A line is then found
/// in the last version that has it, and a file does not rank higher for having many versions.
fn lines_removed_by(
    next: &Turn,
    mut old: Vec<Message>,
    stored: &StoredSession,
) -> Result<Vec<Message>> {
    let next = stored.turn_messages(next)?;
    let kept: HashSet<_> = next.iter().flat_map(|next| next.text.lines()).collect();
    for message in &mut old {
        let removed = message.text.lines().filter(|line| !kept.contains(line));
        message.text = Vec::from_iter(removed).join("\n");
    }
    Ok(old)
}

/// Deletes only the previous tail if nothing before it has changed, and otherwise the whole
/// session. Returns the part at which indexing must start, and the turns from that part's turn on.
fn delete_outdated_passages(
    job: &IndexJob,
    stored: &StoredSession,
    writer: &IndexWriter,
) -> Result<(SessionTail, Vec<Turn>)> {
    if let Some(tail) = job.previous_tail {
        let turns = stored.turns_from(tail.turn)?;
        if let Some(turn) = turns.first()
            && tail.part < turn.parts.len()
            && hash_before_tail(stored, &tail, turn)? == tail.hash_before
        {
            writer.delete_term(Term::from_field_text(
                TAG_FIELD,
                &schema::tail_tag(job.number),
            ));
            return Ok((tail, turns));
        }
        delete_session(writer, job.number);
    }
    Ok((SessionTail::default(), stored.turns()?))
}

/// Returns the session's new tail, given the turns from `start` on. The caller updates its
/// `totals_before` when indexing reaches it.
fn locate_tail(stored: &StoredSession, start: SessionTail, turns: &[Turn]) -> Result<SessionTail> {
    let mut tail = start;
    if let Some(last_turn) = turns.last() {
        tail.turn += turns.len() - 1;
        tail.part = last_turn.parts.len().saturating_sub(1);
        tail.hash_before = hash_before_tail(stored, &tail, last_turn)?;
    }
    Ok(tail)
}

/// Hashes the earlier turns, and the parts of `tail_turn` that precede the tail.
fn hash_before_tail(stored: &StoredSession, tail: &SessionTail, tail_turn: &Turn) -> Result<u64> {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    stored.digest_before(tail.turn)?.hash(&mut hasher);
    let flags = tail_turn.flags;
    for part in tail_turn.parts.iter().take(tail.part) {
        (part.content.hash, flags.is_undone, flags.is_inherited).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// Adds one session's passages to the index, and keeps its totals.
struct PassageWriter<'a> {
    writer: &'a IndexWriter,
    settings: IndexSettings,
    session: SessionNumber,
    totals: SessionTotals,
    /// Whether new passages get the tail tag, by which the next update deletes them.
    is_in_tail: bool,
    /// The directory in which the session started.
    directory: &'a str,
    session_start: Timestamp,
    /// The latest message time seen in this part. A message without a time is given this one.
    current_time: Timestamp,
}

impl PassageWriter<'_> {
    /// Adds the messages of one part. `first` is the position of the part's first message.
    fn add_part(
        &mut self,
        messages: &[Message],
        flags: TurnFlags,
        first: MessagePosition,
    ) -> Result<()> {
        self.totals.messages += messages.len();
        self.current_time = self.session_start;
        let mut deja_calls = DejaCallDetector::default();
        let attributes = ToolCallAttributes::for_messages(messages, self.directory, self.settings);
        for (offset, (message, attributes)) in messages.iter().zip(attributes).enumerate() {
            self.current_time = message.time.unwrap_or(self.current_time);
            let origin = TextOrigin::of(message);
            self.totals.add_origin(origin);
            if deja_calls.is_deja_activity(message) || !origin.is_indexed(self.settings) {
                continue;
            }
            let position = MessagePosition {
                turn: first.turn,
                message: first.message + offset,
            };
            for passage in split_into_passages(indexed_text(message).trim(), origin) {
                self.add_passage(passage, origin, flags, position, &attributes)?;
            }
        }
        Ok(())
    }

    /// Adds the title and the branch names as one passage.
    fn add_title(&mut self, session: &Session, is_diverged_copy: bool) -> Result<()> {
        // A title can change at any time, so it is indexed again with the tail.
        self.is_in_tail = true;
        // A file's title starts with "Memory file", which a search for those words should not find.
        let file = session.memory_file.as_ref();
        let text = format!(
            "{}\n{}",
            file.map_or(session.display_title(), |file| file.name.as_str()),
            session.branches.join("\n")
        );
        // A fork that deja made has its parent's title. A search for it should find the parent.
        let is_from_other_agent = session.parent_agent.is_some() && session.note.is_none();
        let flags = TurnFlags {
            is_inherited: is_diverged_copy || is_from_other_agent,
            ..TurnFlags::default()
        };
        let position = MessagePosition {
            turn: 0,
            message: 0,
        };
        let attributes = ToolCallAttributes::default();
        self.add_passage(&text, TextOrigin::Title, flags, position, &attributes)
    }

    /// Adds the name and the tags as a second title, which a fork never inherits.
    fn add_labels(&mut self, labels: &Labels) -> Result<()> {
        let texts = labels.name.iter().chain(&labels.tags);
        let text = Vec::from_iter(texts.map(String::as_str)).join("\n");
        if text.is_empty() {
            return Ok(());
        }
        let position = MessagePosition {
            turn: 0,
            message: 0,
        };
        let (flags, attributes) = (TurnFlags::default(), ToolCallAttributes::default());
        self.add_passage(&text, TextOrigin::Title, flags, position, &attributes)
    }

    fn add_passage(
        &mut self,
        text: &str,
        origin: TextOrigin,
        flags: TurnFlags,
        position: MessagePosition,
        attributes: &ToolCallAttributes,
    ) -> Result<()> {
        let mut document = TantivyDocument::with_capacity(text.len() + DOCUMENT_OVERHEAD_BYTES);
        document.add_text(TEXT_FIELD, text);
        for tag in &attributes.tags {
            document.add_text(TAG_FIELD, tag);
        }
        if self.is_in_tail {
            document.add_text(TAG_FIELD, schema::tail_tag(self.session));
        }
        document.add_text(TAG_FIELD, schema::session_tag(self.session));

        let size = match origin.is_conversation() {
            true => &mut self.totals.conversation,
            false => &mut self.totals.tools,
        };
        let info = PassageInfo::new(self.session, origin, flags, attributes.has_failed);
        for (column, value) in [
            (Column::Info, info.0.into()),
            (Column::Order, size.passages.into()),
            (Column::Bytes, text.len() as u64),
            (Column::Turn, position.turn as u64),
            (Column::Message, position.message as u64),
            (Column::Time, self.current_time.as_second().max(0) as u64),
            (Column::CallGroup, attributes.call_group.into()),
        ] {
            document.add_u64(column.field(), value);
        }
        size.passages += 1;
        size.bytes += text.len() as u64;
        self.writer.add_document(document)?;
        Ok(())
    }
}
