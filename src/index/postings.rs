//! Looking terms and phrases up in every segment.

use std::sync::Arc;

use anyhow::Result;
use tantivy::columnar::ColumnValues;
use tantivy::postings::{Postings, SegmentPostings};
use tantivy::schema::IndexRecordOption::{Basic, WithFreqs, WithFreqsAndPositions};
use tantivy::{DocId, DocSet, InvertedIndexReader, SegmentReader, TERMINATED, Term};

use super::numbers::SessionNumber;
use super::schema::{self, COLUMNS, PassageInfo, TAG, TEXT};

/// A passage in which a term or phrase occurs.
#[derive(Clone, Copy)]
pub struct Posting {
    pub info: PassageInfo,
    segment: u16,
    pub count: u16,
    doc: DocId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessagePosition {
    pub turn: usize,
    /// Its message's position in the turn.
    pub message: usize,
}

struct Segment {
    reader: SegmentReader,
    text: Arc<InvertedIndexReader>,
    columns: Vec<Arc<dyn ColumnValues<u64>>>,
}

pub struct IndexReader {
    segments: Vec<Segment>,
}

impl IndexReader {
    pub(super) fn open(segments: impl Iterator<Item = tantivy::Segment>) -> Result<Self> {
        let open = |segment| {
            let reader = SegmentReader::open(&segment)?;
            let column = |name| Ok(reader.fast_fields().u64(name)?.first_or_default_col(0));
            Ok(Segment {
                columns: COLUMNS.into_iter().map(column).collect::<Result<_>>()?,
                text: reader.inverted_index(TEXT)?,
                reader,
            })
        };
        let segments = segments.map(open).collect::<Result<_>>()?;
        Ok(Self { segments })
    }

    pub fn find_term(&self, text: &str) -> Result<Vec<Posting>> {
        let term = Term::from_field_text(TEXT, text);
        let mut found = Vec::new();
        for (number, segment) in (0..).zip(&self.segments) {
            let Some(mut blocks) = segment.text.read_block_postings(&term, WithFreqs)? else {
                continue;
            };
            found.reserve(blocks.doc_freq() as usize);
            let mut owners = [0; 128];
            while !blocks.docs().is_empty() {
                let docs = blocks.docs();
                segment.columns[0].get_vals(docs, &mut owners[..docs.len()]);
                for ((&doc, &count), &owner) in docs.iter().zip(blocks.freqs()).zip(&owners) {
                    if !segment.reader.is_deleted(doc) {
                        found.push(Posting::new(
                            PassageInfo(owner),
                            number,
                            doc,
                            count as usize,
                        ));
                    }
                }
                blocks.advance();
            }
        }
        Ok(found)
    }

    /// Where each term stands at its offset from the first.
    pub fn find_phrase(&self, terms: &[(String, u32)]) -> Result<Vec<Posting>> {
        let [found] = self.together(terms, |positions| [in_place(terms, positions)])?;
        Ok(found)
    }

    /// Where two terms stand at their offsets; and where they stand within `reach`, in any order.
    pub fn find_pair(&self, terms: &[(String, u32); 2], reach: u32) -> Result<[Vec<Posting>; 2]> {
        self.together(terms, |positions| {
            let is_near = |at: &&u32| {
                let next = positions[1].partition_point(|other| other + reach < **at);
                positions[1]
                    .get(next)
                    .is_some_and(|other| *other <= **at + reach)
            };
            [
                in_place(terms, positions),
                positions[0].iter().filter(is_near).count(),
            ]
        })
    }

    /// Counts something from the terms' positions, in each passage that has them all.
    fn together<const N: usize>(
        &self,
        terms: &[(String, u32)],
        count: impl Fn(&[Vec<u32>]) -> [usize; N],
    ) -> Result<[Vec<Posting>; N]> {
        let mut found = [(); N].map(|()| Vec::new());
        let mut positions = vec![Vec::new(); terms.len()];
        for (number, segment) in (0..).zip(&self.segments) {
            let read = |(text, _): &(String, u32)| {
                segment
                    .text
                    .read_postings(&Term::from_field_text(TEXT, text), WithFreqsAndPositions)
            };
            let lists: Option<Vec<_>> = terms.iter().map(read).collect::<Result<_, _>>()?;
            let mut lists = lists.unwrap_or_default();
            let mut from = 0;
            while let Some(doc) = next_common(&mut lists, from) {
                from = doc + 1;
                if segment.reader.is_deleted(doc) {
                    continue;
                }
                lists
                    .iter_mut()
                    .zip(&mut positions)
                    .for_each(|(list, out)| list.positions(out));
                for (found, count) in found
                    .iter_mut()
                    .zip(count(&positions))
                    .filter(|(_, n)| *n > 0)
                {
                    let owner = PassageInfo(segment.columns[0].get_val(doc));
                    found.push(Posting::new(owner, number, doc, count));
                }
            }
        }
        Ok(found)
    }

    /// The passage's position among its session's speech, or among its tool traffic.
    pub fn passage_order(&self, posting: Posting) -> u32 {
        self.column(posting, 1) as u32
    }

    pub fn passage_bytes(&self, posting: Posting) -> u64 {
        self.column(posting, 2)
    }

    pub fn message_position(&self, posting: Posting) -> MessagePosition {
        let [turn, message] = [3, 4].map(|at| self.column(posting, at) as usize);
        MessagePosition { turn, message }
    }

    /// In seconds.
    pub fn passage_time(&self, posting: Posting) -> i64 {
        self.column(posting, 5) as i64
    }

    pub fn call_group(&self, posting: Posting) -> u32 {
        self.column(posting, 6) as u32
    }

    fn column(&self, posting: Posting, position: usize) -> u64 {
        self.segments[usize::from(posting.segment)].columns[position].get_val(posting.doc)
    }

    /// Whether any passage has the term, perhaps one that has been deleted since.
    pub fn may_have_term(&self, text: &str) -> Result<bool> {
        for segment in &self.segments {
            if segment.text.terms().get(text)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Visits each term that starts with `prefix`, once for every segment that has it.
    pub fn for_each_term_with_prefix(
        &self,
        prefix: &str,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        let end = [prefix.as_bytes(), &[0xff]].concat();
        for segment in &self.segments {
            let mut terms = segment
                .text
                .terms()
                .range()
                .ge(prefix)
                .lt(&end)
                .into_stream()?;
            while terms.advance() {
                std::str::from_utf8(terms.key())
                    .into_iter()
                    .for_each(&mut visit);
            }
        }
        Ok(())
    }

    /// In how many passages a term stands, deleted ones included.
    pub fn term_frequency(&self, text: &str) -> Result<usize> {
        let term = Term::from_field_text(TEXT, text);
        let each = self.segments.iter().map(|s| s.text.doc_freq(&term));
        Ok(each.sum::<Result<u32, _>>()? as usize)
    }

    /// The most frequent of the terms that start with `prefix`, and its frequency.
    pub fn most_frequent_term_with_prefix(&self, prefix: &str) -> Result<Option<(String, usize)>> {
        let end = [prefix.as_bytes(), &[0xff]].concat();
        let mut candidates = Vec::new();
        for segment in &self.segments {
            let range = segment.text.terms().range().ge(prefix).lt(&end);
            let (mut terms, mut best) = (range.into_stream()?, (0, Vec::new()));
            while terms.advance() {
                if terms.value().doc_freq > best.0 {
                    best = (terms.value().doc_freq, terms.key().to_vec());
                }
            }
            if best.0 > 0 {
                let term = String::from_utf8(best.1)?;
                candidates.push((self.term_frequency(&term)?, term));
            }
        }
        Ok(candidates.into_iter().max().map(|(n, term)| (term, n)))
    }

    /// The calls that read or changed a file whose path ends like `path`.
    pub fn find_calls_on_file(&self, path: &str) -> Result<Vec<Posting>> {
        self.tagged(&schema::file_tags(path).last().unwrap_or_default())
    }

    pub fn find_session_passages(&self, number: SessionNumber) -> Result<Vec<Posting>> {
        self.tagged(&schema::session_tag(number))
    }

    /// The outputs that report this error.
    pub fn find_outputs_with_error(&self, signature: u32) -> Result<Vec<Posting>> {
        self.tagged(&schema::error_tag(signature))
    }

    /// The signatures of the errors that several outputs report.
    pub fn repeated_error_signatures(&self) -> Result<Vec<u32>> {
        let mut counts = std::collections::BTreeMap::<u32, u32>::new();
        for segment in &self.segments {
            let tags = segment.reader.inverted_index(TAG)?;
            let mut terms = tags.terms().range().ge("e").lt("f").into_stream()?;
            while terms.advance() {
                *counts
                    .entry(std::str::from_utf8(&terms.key()[1..])?.parse()?)
                    .or_default() += terms.value().doc_freq;
            }
        }
        Ok(counts
            .into_iter()
            .filter(|(_, count)| *count > 1)
            .map(|(signature, _)| signature)
            .collect())
    }

    fn tagged(&self, tag: &str) -> Result<Vec<Posting>> {
        let (term, mut found) = (Term::from_field_text(TAG, tag), Vec::new());
        for (number, segment) in (0..).zip(&self.segments) {
            let list = segment
                .reader
                .inverted_index(TAG)?
                .read_postings(&term, Basic)?;
            let mut list = list.unwrap_or_else(SegmentPostings::empty);
            while let doc @ ..TERMINATED = list.doc() {
                if !segment.reader.is_deleted(doc) {
                    found.push(Posting::new(
                        PassageInfo(segment.columns[0].get_val(doc)),
                        number,
                        doc,
                        1,
                    ));
                }
                list.advance();
            }
        }
        Ok(found)
    }
}

impl Posting {
    fn new(owner: PassageInfo, segment: u16, doc: DocId, count: usize) -> Self {
        let count = count.try_into().unwrap_or(u16::MAX);
        Self {
            info: owner,
            segment,
            count,
            doc,
        }
    }
}

/// Moves every list to the first passage from `doc` on that they all have.
fn next_common(lists: &mut [SegmentPostings], mut doc: DocId) -> Option<DocId> {
    while doc != TERMINATED && !lists.is_empty() {
        let mut reached = lists.iter_mut().map(|list| list.seek(doc.max(list.doc())));
        match reached.find(|reached| *reached > doc) {
            Some(further) => doc = further,
            None => return Some(doc),
        }
    }
    None
}

/// How often the terms stand at their offsets from each other.
fn in_place(terms: &[(String, u32)], positions: &[Vec<u32>]) -> usize {
    let fits = |start: &&u32| {
        let mut others = terms.iter().zip(positions).skip(1);
        others
            .all(|((_, offset), list)| list.binary_search(&(**start + offset - terms[0].1)).is_ok())
    };
    positions[0].iter().filter(fits).count()
}
