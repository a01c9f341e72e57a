//! The file of the session table. It is mapped, and a row is decoded only when it is asked for.
//!
//! | Section | Content |
//! |---|---|
//! | Rows | For each session: a length, a checksum, and the [`SessionRow`] in postcard |
//! | Summaries | A [`SessionSummary`] for each session number, or zeros if it has been removed |
//! | Id order | The sessions' numbers, sorted by [`id_stem`] and then by key |
//! | Header | The rest of the table, in postcard |
//! | Footer | The offsets of the three sections above, and a checksum of all but the rows |

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use tempfile::NamedTempFile;

use super::numbers::SessionNumber;
use super::summary::{SUMMARY_BYTES, SessionSummary};
use super::table::{SessionRow, SessionTotals};
use crate::model::{SessionKey, id_stem};
use crate::util::files::cache_checksum;
use crate::util::platform;

const DAMAGED: &str = "the index's list of sessions is damaged";
/// A row is preceded by its length and its checksum.
const ROW_PREFIX_BYTES: usize = 8;
const WRITE_BUFFER_BYTES: usize = 128 << 10;
/// Room for decoded rows is made in blocks of this many, since a search decodes few of them.
const ROWS_PER_BLOCK: usize = 32;

type RowBlock = [OnceLock<Box<SessionRow>>; ROWS_PER_BLOCK];

/// A row in the form in which the file holds it, which takes less memory than a [`SessionRow`].
pub(super) struct EncodedRow {
    summary: SessionSummary,
    pub totals: SessionTotals,
    record: Vec<u8>,
}

impl EncodedRow {
    pub fn new(row: &SessionRow) -> Result<Self> {
        let body = postcard::to_stdvec(row)?;
        let length = u32::try_from(body.len())?.to_le_bytes();
        let checksum = cache_checksum(&body).to_le_bytes();
        Ok(Self {
            summary: SessionSummary::of(row),
            totals: row.totals,
            record: [&length[..], &checksum[..], &body[..]].concat(),
        })
    }
}

/// The new row of each session that has changed, or `None` for one that is removed.
pub(super) type RowChanges = BTreeMap<SessionNumber, Option<EncodedRow>>;

/// A session's key in the form that sorts as the id order does.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey<'a> {
    stem: &'a str,
    id: &'a str,
    agent: &'a str,
}

impl<'a> SortKey<'a> {
    fn new(agent: &'a str, id: &'a str) -> Self {
        let stem = id_stem(id);
        Self { stem, id, agent }
    }

    /// Reads the key at the start of an encoded row, without allocating.
    fn of_row(body: &'a [u8]) -> Option<Self> {
        let ((agent, id), _) = postcard::take_from_bytes(body).ok()?;
        Some(Self::new(agent, id))
    }
}

/// An open table file. The default has no sessions.
///
/// The methods that read a row panic if it is damaged, as tantivy's do. After [`Self::verify_rows`]
/// has passed, they cannot.
#[derive(Default)]
pub(super) struct TableFile {
    map: Option<Mmap>,
    summaries: Range<usize>,
    id_order: Range<usize>,
    header: Range<usize>,
    decoded_rows: Vec<OnceLock<Box<RowBlock>>>,
}

impl TableFile {
    /// Maps the file, and checks everything in it except the rows.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).context("the index has no list of sessions")?;
        // SAFETY: A table is written once under a new name and never changed. Its bytes are only
        // copied out of bounds-checked slices.
        let map = unsafe { Mmap::map(&file) }?;
        let (rest, checksum) = map.split_last_chunk::<4>().context(DAMAGED)?;
        let (sections, offsets) = rest.split_last_chunk::<12>().context(DAMAGED)?;
        let offset = |position: usize| u32::from_le_bytes(offsets.as_chunks().0[position]) as usize;
        let [summaries, id_order, header] = [0, 1, 2].map(offset);
        ensure!(
            [summaries, id_order, header, sections.len()].is_sorted()
                && cache_checksum(&rest[summaries..]) == u32::from_le_bytes(*checksum),
            DAMAGED
        );
        let number_count = (id_order - summaries) / SUMMARY_BYTES;
        let mut decoded_rows = Vec::new();
        decoded_rows.resize_with(number_count.div_ceil(ROWS_PER_BLOCK), OnceLock::new);
        Ok(Self {
            summaries: summaries..id_order,
            id_order: id_order..header,
            header: header..sections.len(),
            decoded_rows,
            map: Some(map),
        })
    }

    pub fn verify_rows(&self) -> Result<()> {
        let mut summaries = self.summaries().flatten();
        let is_intact = |summary| self.record(&summary).and_then(checked_body).is_some();
        ensure!(summaries.all(is_intact), DAMAGED);
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        self.map.as_deref().unwrap_or_default()
    }

    pub fn header(&self) -> &[u8] {
        &self.bytes()[self.header.clone()]
    }

    /// Returns how many session numbers are in use, including those of removed sessions.
    pub fn number_count(&self) -> usize {
        self.stored_summaries().len()
    }

    #[inline]
    fn stored_summaries(&self) -> &[[u8; SUMMARY_BYTES]] {
        self.bytes()[self.summaries.clone()].as_chunks().0
    }

    /// Returns an item for each session number, which is `None` for a removed session.
    pub fn summaries(&self) -> impl Iterator<Item = Option<SessionSummary>> {
        let stored = self.stored_summaries().iter();
        stored.map(SessionSummary::from_bytes)
    }

    #[inline]
    pub fn summary(&self, number: SessionNumber) -> Option<SessionSummary> {
        SessionSummary::from_bytes(self.stored_summaries().get(number.0)?)
    }

    /// Returns a row's bytes with their prefix, without checking them.
    fn record(&self, summary: &SessionSummary) -> Option<&[u8]> {
        let rest = self.bytes().get(summary.row_offset as usize..)?;
        let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
        rest.get(..length.checked_add(ROW_PREFIX_BYTES)?)
    }

    pub fn row(&self, number: SessionNumber) -> Option<&SessionRow> {
        let summary = self.summary(number)?;
        let decode = || {
            let row = self.record(&summary).and_then(decode_row);
            Box::new(row.expect(DAMAGED))
        };
        let block = self.decoded_rows[number.0 / ROWS_PER_BLOCK].get_or_init(Box::default);
        Some(block[number.0 % ROWS_PER_BLOCK].get_or_init(decode))
    }

    fn key_at(&self, entry: &[u8; 4]) -> SortKey<'_> {
        let summary = self.summary(number_in(entry));
        let record = summary.and_then(|summary| self.record(&summary));
        let key = record.and_then(checked_body).and_then(SortKey::of_row);
        key.expect(DAMAGED)
    }

    fn id_order(&self) -> &[[u8; 4]] {
        self.bytes()[self.id_order.clone()].as_chunks().0
    }

    /// Divides the sessions by how the stem of their id compares with `stem`.
    pub fn split_at_stem(&self, stem: &str) -> StemSplit<'_> {
        let stem_of = |entry: &[u8; 4]| self.key_at(entry).stem;
        let order = self.id_order();
        let (before, rest) = order.split_at(order.partition_point(|entry| stem_of(entry) < stem));
        let (equal, after) = rest.split_at(rest.partition_point(|entry| stem_of(entry) == stem));
        StemSplit {
            before,
            equal,
            after,
        }
    }

    pub fn find(&self, key: &SessionKey) -> Option<SessionNumber> {
        let (order, key) = (self.id_order(), SortKey::new(&key.agent, &key.id));
        let position = order.binary_search_by(|entry| self.key_at(entry).cmp(&key));
        Some(number_in(&order[position.ok()?]))
    }

    /// Writes a new file with these changes and this header. Unchanged rows are copied as they are.
    pub fn write_changed(&self, path: &Path, changes: &RowChanges, header: &[u8]) -> Result<()> {
        let mut rows = self.rows_after(changes)?;
        let id_order = self.sort_by_id(&rows)?;
        link_parents(&mut rows, &id_order)?;

        let temporary = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let mut file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, temporary);
        let mut checked = Vec::with_capacity(rows.len() * (SUMMARY_BYTES + 4) + header.len() + 12);
        let mut rows_end = 0;
        for row in rows {
            let Some(mut row) = row else {
                checked.extend([0; SUMMARY_BYTES]);
                continue;
            };
            row.summary.row_offset = u32::try_from(rows_end)?;
            row.summary.append_to(&mut checked);
            file.write_all(row.record)?;
            rows_end += row.record.len();
        }
        let id_order_start = rows_end + checked.len();
        for entry in id_order {
            checked.extend(u32::try_from(entry.number.0)?.to_le_bytes());
        }
        let header_start = rows_end + checked.len();
        checked.extend(header);
        for offset in [rows_end, id_order_start, header_start] {
            checked.extend(u32::try_from(offset)?.to_le_bytes());
        }
        file.write_all(&checked)?;
        file.write_all(&cache_checksum(&checked).to_le_bytes())?;
        let temporary = file.into_inner().map_err(|error| error.into_error())?;
        platform::persist(temporary, path)?;
        Ok(())
    }

    fn rows_after<'a>(&'a self, changes: &'a RowChanges) -> Result<Vec<Option<RowToWrite<'a>>>> {
        let mut rows = Vec::with_capacity(self.number_count() + changes.len());
        for summary in self.summaries() {
            let to_row = |summary| {
                let record = self.record(&summary).context(DAMAGED)?;
                anyhow::Ok(RowToWrite { summary, record })
            };
            rows.push(summary.map(to_row).transpose()?);
        }
        for (number, row) in changes {
            rows.resize(rows.len().max(number.0 + 1), None);
            rows[number.0] = row.as_ref().map(|row| RowToWrite {
                summary: row.summary,
                record: &row.record,
            });
        }
        Ok(rows)
    }

    fn sort_by_id<'a>(&self, rows: &[Option<RowToWrite<'a>>]) -> Result<Vec<IdOrderEntry<'a>>> {
        // Starting from the old order leaves little to sort.
        let numbers = (0..rows.len()).map(SessionNumber);
        let added = numbers.filter(|number| self.summary(*number).is_none());
        let mut order = Vec::with_capacity(rows.len());
        for number in self.id_order().iter().map(number_in).chain(added) {
            if let Some(row) = rows[number.0] {
                let key = SortKey::of_row(&row.record[ROW_PREFIX_BYTES..]).context(DAMAGED)?;
                order.push(IdOrderEntry { key, number });
            }
        }
        order.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(order)
    }
}

/// The sessions whose id has a stem that sorts before a given one, equals it, or sorts after it.
pub struct StemSplit<'a> {
    before: &'a [[u8; 4]],
    equal: &'a [[u8; 4]],
    after: &'a [[u8; 4]],
}

impl<'a> StemSplit<'a> {
    /// The nearest comes first.
    pub fn before(&self) -> impl Iterator<Item = SessionNumber> + use<'a> {
        self.before.iter().rev().map(number_in)
    }

    pub fn equal(&self) -> impl Iterator<Item = SessionNumber> + use<'a> {
        self.equal.iter().map(number_in)
    }

    /// The nearest comes first.
    pub fn after(&self) -> impl Iterator<Item = SessionNumber> + use<'a> {
        self.after.iter().map(number_in)
    }
}

#[derive(Clone, Copy)]
struct RowToWrite<'a> {
    summary: SessionSummary,
    record: &'a [u8],
}

struct IdOrderEntry<'a> {
    key: SortKey<'a>,
    number: SessionNumber,
}

/// Looks up the parent of each row that is new, or whose parent was not indexed or has gone.
fn link_parents(rows: &mut [Option<RowToWrite>], id_order: &[IdOrderEntry]) -> Result<()> {
    for position in 0..rows.len() {
        let Some(mut row) = rows[position].filter(|row| row.summary.names_parent()) else {
            continue;
        };
        if (row.summary.parent()).is_some_and(|parent| rows[parent.0].is_some()) {
            continue;
        }
        let key = decode_row(row.record).and_then(|row| row.parent_key());
        let key = key.context(DAMAGED)?;
        let key = SortKey::new(&key.agent, &key.id);
        let found = id_order.binary_search_by(|entry| entry.key.cmp(&key)).ok();
        row.summary
            .set_parent(found.map(|found| id_order[found].number));
        rows[position] = Some(row);
    }
    Ok(())
}

fn number_in(entry: &[u8; 4]) -> SessionNumber {
    SessionNumber(u32::from_le_bytes(*entry) as usize)
}

/// Returns the encoded row in a record, unless it fails its checksum.
fn checked_body(record: &[u8]) -> Option<&[u8]> {
    let (checksum, body) = record.get(4..)?.split_first_chunk()?;
    (cache_checksum(body) == u32::from_le_bytes(*checksum)).then_some(body)
}

fn decode_row(record: &[u8]) -> Option<SessionRow> {
    postcard::from_bytes(checked_body(record)?).ok()
}

#[cfg(test)]
mod tests;
