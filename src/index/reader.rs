//! Finds the passages that contain a term, a phrase or a tag, across all tantivy segments.

mod dictionary;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use tantivy::columnar::{Cardinality, ColumnValues};
use tantivy::postings::{Postings, SegmentPostings};
use tantivy::schema::IndexRecordOption::{Basic, WithFreqs, WithFreqsAndPositions};
use tantivy::{DocId, DocSet, InvertedIndexReader, SegmentReader, TERMINATED, Term};

use super::numbers::SessionNumber;
use super::schema::{self, Column, PassageInfo, TAG_FIELD, TEXT_FIELD};

/// The number of documents in one of tantivy's blocks of postings.
const BLOCK_SIZE: usize = 128;

/// A passage in which a term, phrase or tag occurs. [`IndexReader`] can tell more about it.
#[derive(Clone, Copy)]
pub struct Posting {
    pub info: PassageInfo,
    segment: u16,
    /// How often the term or phrase occurs in the passage.
    pub count: u16,
    doc: DocId,
}

impl Posting {
    fn new(info: PassageInfo, segment: u16, doc: DocId, count: usize) -> Self {
        Self {
            info,
            segment,
            count: count.try_into().unwrap_or(u16::MAX),
            doc,
        }
    }
}

/// The location of a message within its session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessagePosition {
    /// The turn's position in the session, from 0.
    pub turn: usize,
    /// The message's position in the turn, from 0.
    pub message: usize,
}

impl MessagePosition {
    /// Returns the position that follows this one in the same turn.
    pub fn next_in_turn(self) -> Self {
        let message = self.message + 1;
        Self { message, ..self }
    }
}

/// One term of a phrase to look up.
pub struct PhraseTerm {
    pub text: String,
    /// The term's word position in the query. Only the distances between terms matter.
    pub position: u32,
}

/// The passages in which two terms occur together.
pub struct PairPostings {
    /// The terms are in the same order, and as far apart, as in the query.
    pub exact: Vec<Posting>,
    /// The terms are close to each other, in either order.
    pub near: Vec<Posting>,
}

/// An open tantivy segment.
struct Segment {
    reader: SegmentReader,
    text_index: Arc<InvertedIndexReader>,
    /// One reader for each [`Column`].
    columns: Vec<Arc<dyn ColumnValues<u64>>>,
}

impl Segment {
    fn open(segment: tantivy::Segment) -> Result<Self> {
        let reader = SegmentReader::open(&segment)?;
        let open_column = |name| {
            let column = reader.fast_fields().u64(name)?;
            // If every passage has a value, the values can be read without the column's index.
            Ok(match column.get_cardinality() {
                Cardinality::Full => column.values,
                _ => column.first_or_default_col(0),
            })
        };
        Ok(Self {
            columns: Column::NAMES
                .into_iter()
                .map(open_column)
                .collect::<Result<_>>()?,
            text_index: reader.inverted_index(TEXT_FIELD)?,
            reader,
        })
    }

    fn column(&self, column: Column) -> &dyn ColumnValues<u64> {
        &*self.columns[column as usize]
    }

    fn passage_info(&self, doc: DocId) -> PassageInfo {
        PassageInfo(self.column(Column::Info).get_val(doc) as u32)
    }

    /// Returns a posting list for each term, or none at all if the segment lacks one of them.
    fn posting_lists(&self, terms: &[PhraseTerm]) -> Result<Vec<SegmentPostings>> {
        let read = |term: &PhraseTerm| {
            let term = Term::from_field_text(TEXT_FIELD, &term.text);
            self.text_index.read_postings(&term, WithFreqsAndPositions)
        };
        let lists: Option<Vec<_>> = terms.iter().map(read).collect::<Result<_, _>>()?;
        Ok(lists.unwrap_or_default())
    }
}

/// Looks passages up in the index. The `find_*` methods leave out deleted passages.
pub struct IndexReader {
    segments: Vec<Segment>,
}

impl IndexReader {
    pub(super) fn open(segments: impl Iterator<Item = tantivy::Segment>) -> Result<Self> {
        let segments = segments.map(Segment::open).collect::<Result<_>>()?;
        Ok(Self { segments })
    }

    /// Finds the passages that contain a term, as `WordTokenizer` produces it.
    pub fn find_term(&self, text: &str) -> Result<Vec<Posting>> {
        let term = Term::from_field_text(TEXT_FIELD, text);
        let read = |segment: &Segment| segment.text_index.read_block_postings(&term, WithFreqs);
        let lists: Vec<_> = self.segments.iter().map(read).collect::<Result<_, _>>()?;
        let counts = lists.iter().flatten().map(|list| list.doc_freq() as usize);
        let mut found = Vec::with_capacity(counts.sum());
        for ((segment_number, segment), list) in (0..).zip(&self.segments).zip(lists) {
            let Some(mut blocks) = list else {
                continue;
            };
            let mut infos = [0; BLOCK_SIZE];
            while !blocks.docs().is_empty() {
                let docs = blocks.docs();
                segment
                    .column(Column::Info)
                    .get_vals(docs, &mut infos[..docs.len()]);
                for ((&doc, &count), &info) in docs.iter().zip(blocks.freqs()).zip(&infos) {
                    if !segment.reader.is_deleted(doc) {
                        let info = PassageInfo(info as u32);
                        found.push(Posting::new(info, segment_number, doc, count as usize));
                    }
                }
                blocks.advance();
            }
        }
        Ok(found)
    }

    /// Finds the passages that contain any of the terms, and adds up their counts in each.
    pub fn find_any_term(&self, terms: &[String]) -> Result<Vec<Posting>> {
        let mut found = Vec::new();
        for term in terms {
            found.extend(self.find_term(term)?);
        }
        found.sort_by_key(|posting| (posting.segment, posting.doc));
        found.dedup_by(|later, kept| {
            let is_same = (later.segment, later.doc) == (kept.segment, kept.doc);
            if is_same {
                kept.count = kept.count.saturating_add(later.count);
            }
            is_same
        });
        Ok(found)
    }

    /// Counts how many of `passages` contain at least one of the terms. The passages must be in
    /// the order in which a `find_*` method returned them.
    pub fn count_with_any_term(&self, passages: &[Posting], terms: &[&str]) -> Result<usize> {
        let mut count = 0;
        for passages in passages.chunk_by(|a, b| a.segment == b.segment) {
            let index = &self.segments[usize::from(passages[0].segment)].text_index;
            let mut remaining: Vec<DocId> = passages.iter().map(|passage| passage.doc).collect();
            for term in terms {
                let term = Term::from_field_text(TEXT_FIELD, term);
                if !remaining.is_empty()
                    && let Some(mut list) = index.read_postings(&term, Basic)?
                {
                    remaining.retain(|&doc| list.seek(doc.max(list.doc())) != doc);
                }
            }
            count += passages.len() - remaining.len();
        }
        Ok(count)
    }

    /// Finds the passages in which the terms have the same order and distances as in the query.
    pub fn find_phrase(&self, terms: &[PhraseTerm]) -> Result<Vec<Posting>> {
        let [found] =
            self.find_by_positions(terms, |positions| [count_phrases(terms, positions)])?;
        Ok(found)
    }

    /// Finds two terms both as a phrase and within `max_distance` words of each other, in one pass.
    pub fn find_pair(&self, terms: &[PhraseTerm; 2], max_distance: u32) -> Result<PairPostings> {
        let [exact, near] = self.find_by_positions(terms, |positions| {
            [
                count_phrases(terms, positions),
                count_near(&positions[0], &positions[1], max_distance),
            ]
        })?;
        Ok(PairPostings { exact, near })
    }

    /// Calls `count_matches` with each term's positions, for every passage that has all the terms.
    /// It returns `N` counts, and the passage is added to each of the `N` lists whose count is
    /// above zero.
    fn find_by_positions<const N: usize>(
        &self,
        terms: &[PhraseTerm],
        count_matches: impl Fn(&[Vec<u32>]) -> [usize; N],
    ) -> Result<[Vec<Posting>; N]> {
        let mut results = [(); N].map(|()| Vec::new());
        let mut positions = vec![Vec::new(); terms.len()];
        for (segment_number, segment) in (0..).zip(&self.segments) {
            let mut lists = segment.posting_lists(terms)?;
            let mut next_doc = 0;
            while let Some(doc) = seek_common_doc(&mut lists, next_doc) {
                next_doc = doc + 1;
                if segment.reader.is_deleted(doc) {
                    continue;
                }
                for (list, term_positions) in lists.iter_mut().zip(&mut positions) {
                    list.positions(term_positions);
                }
                for (found, count) in results.iter_mut().zip(count_matches(&positions)) {
                    if count > 0 {
                        let info = segment.passage_info(doc);
                        found.push(Posting::new(info, segment_number, doc, count));
                    }
                }
            }
        }
        Ok(results)
    }

    /// Finds the tool calls that read or changed a file whose path ends with `path`.
    pub fn find_calls_on_file(&self, path: &str) -> Result<Vec<Posting>> {
        self.find_tag(&schema::file_tags(path).last().unwrap_or_default())
    }

    pub fn find_session_passages(&self, session: SessionNumber) -> Result<Vec<Posting>> {
        self.find_tag(&schema::session_tag(session))
    }

    /// Finds the tool outputs that report the error with this signature.
    pub fn find_outputs_with_error(&self, signature: u32) -> Result<Vec<Posting>> {
        self.find_tag(&schema::error_tag(signature))
    }

    fn find_tag(&self, tag: &str) -> Result<Vec<Posting>> {
        let term = Term::from_field_text(TAG_FIELD, tag);
        let mut found = Vec::new();
        for (segment_number, segment) in (0..).zip(&self.segments) {
            let tag_index = segment.reader.inverted_index(TAG_FIELD)?;
            let Some(mut list) = tag_index.read_postings(&term, Basic)? else {
                continue;
            };
            while let doc @ ..TERMINATED = list.doc() {
                if !segment.reader.is_deleted(doc) {
                    found.push(Posting::new(
                        segment.passage_info(doc),
                        segment_number,
                        doc,
                        1,
                    ));
                }
                list.advance();
            }
        }
        Ok(found)
    }

    /// Returns the signatures of the errors that more than one output reports.
    pub fn repeated_error_signatures(&self) -> Result<Vec<u32>> {
        let mut output_counts = BTreeMap::<u32, u32>::new();
        for segment in &self.segments {
            let tag_index = segment.reader.inverted_index(TAG_FIELD)?;
            // An error tag is `e` followed by the signature.
            let mut tags = tag_index.terms().range().ge("e").lt("f").into_stream()?;
            while tags.advance() {
                let signature = std::str::from_utf8(&tags.key()[1..])?.parse()?;
                *output_counts.entry(signature).or_default() += tags.value().doc_freq;
            }
        }
        output_counts.retain(|_, count| *count > 1);
        Ok(output_counts.into_keys().collect())
    }

    /// Returns the passage's position among its session's conversation text, or among its tool
    /// activity. The two are numbered separately.
    pub fn passage_order(&self, posting: Posting) -> u32 {
        self.column_value(posting, Column::Order) as u32
    }

    pub fn passage_bytes(&self, posting: Posting) -> u64 {
        self.column_value(posting, Column::Bytes)
    }

    pub fn message_position(&self, posting: Posting) -> MessagePosition {
        MessagePosition {
            turn: self.column_value(posting, Column::Turn) as usize,
            message: self.column_value(posting, Column::Message) as usize,
        }
    }

    /// Returns the time of the passage's message, in Unix seconds.
    pub fn passage_time(&self, posting: Posting) -> i64 {
        self.column_value(posting, Column::Time) as i64
    }

    /// Returns the hash that tool calls share if they run the same command or touch the same file.
    /// It is 0 for a passage that has neither.
    pub fn call_group(&self, posting: Posting) -> u32 {
        self.column_value(posting, Column::CallGroup) as u32
    }

    fn column_value(&self, posting: Posting, column: Column) -> u64 {
        let segment = &self.segments[usize::from(posting.segment)];
        segment.column(column).get_val(posting.doc)
    }
}

/// Advances every list to the first document, from `doc` on, that they all contain.
fn seek_common_doc(lists: &mut [SegmentPostings], mut doc: DocId) -> Option<DocId> {
    while doc != TERMINATED && !lists.is_empty() {
        let mut reached = lists.iter_mut().map(|list| list.seek(doc.max(list.doc())));
        match reached.find(|reached| *reached > doc) {
            Some(later_doc) => doc = later_doc,
            None => return Some(doc),
        }
    }
    None
}

/// Counts the occurrences of a phrase in a passage, given each term's sorted positions there.
fn count_phrases(terms: &[PhraseTerm], positions: &[Vec<u32>]) -> usize {
    let starts_phrase = |start: u32| {
        let mut later_terms = terms.iter().zip(positions).skip(1);
        later_terms.all(|(term, term_positions)| {
            let expected = start + term.position - terms[0].position;
            term_positions.binary_search(&expected).is_ok()
        })
    };
    positions[0]
        .iter()
        .filter(|&&start| starts_phrase(start))
        .count()
}

/// Counts the positions in `first` that are within `max_distance` of one in the sorted `second`.
fn count_near(first: &[u32], second: &[u32], max_distance: u32) -> usize {
    let has_neighbour = |position: u32| {
        let candidate = second.partition_point(|other| other + max_distance < position);
        second
            .get(candidate)
            .is_some_and(|&other| other <= position + max_distance)
    };
    first
        .iter()
        .filter(|&&position| has_neighbour(position))
        .count()
}
