//! Reads the outlines of one session's turns, from the cache or else from the archive.

use anyhow::Result;

use super::cache::OutlineCache;
use super::turn::TurnOutline;
use super::turn_reader::TurnReader;
use crate::archive::{StoredSession, Turn};
use crate::history::History;
use crate::index::SessionRow;

pub(super) struct SessionReader<'a> {
    history: &'a History<'a>,
    row: &'a SessionRow,
    pub stored: StoredSession,
    cache: OutlineCache,
}

impl<'a> SessionReader<'a> {
    pub fn open(history: &'a History<'a>, row: &'a SessionRow) -> Result<Self> {
        Ok(Self {
            history,
            row,
            stored: history.open_session(row)?,
            cache: OutlineCache::load(&history.app.env, row),
        })
    }

    /// Reads a turn without its first `skipped_parts`, except for the prompt.
    pub fn read_turn(
        &mut self,
        number: usize,
        turn: &Turn,
        skipped_parts: usize,
    ) -> Result<TurnOutline> {
        let directory = &self.row.directory;
        let part_hashes = Vec::from_iter(turn.parts.iter().map(|part| part.content.hash));
        let copied = (turn.flags.is_inherited, turn.copied_messages);
        let input = (part_hashes, skipped_parts, copied, directory);
        self.cache.get_or_read(number, input, || {
            let reader = TurnReader::new(number, turn.flags.is_inherited, directory);
            read_messages(reader, &self.stored, turn, skipped_parts)
        })
    }

    pub fn save_cache(self) {
        self.cache.save(self.history, self.row);
    }
}

fn read_messages(
    mut reader: TurnReader,
    stored: &StoredSession,
    turn: &Turn,
    skipped_parts: usize,
) -> Result<TurnOutline> {
    if skipped_parts > 0 {
        reader.add(stored.first_message_in_part(&turn.parts[0])?);
    }
    let skipped = turn.parts[..skipped_parts].iter();
    let mut message_count: usize = skipped.map(|part| part.message_count as usize).sum();
    for part in &turn.parts[skipped_parts..] {
        stored.skim_messages(part, |skimmed| {
            let message = match reader.needs_text(&skimmed.message) {
                true => skimmed.with_output_text()?,
                false => skimmed.message,
            };
            reader.add(message);
            message_count += 1;
            if message_count == turn.copied_messages {
                reader.mark_as_copied();
            }
            Ok(())
        })?;
    }
    Ok(reader.finish())
}
