//! Looking terms and phrases up in every segment.

use std::sync::Arc;

use anyhow::Result;
use tantivy::columnar::ColumnValues;
use tantivy::postings::{Postings, SegmentPostings};
use tantivy::schema::IndexRecordOption::{Basic, WithFreqs, WithFreqsAndPositions};
use tantivy::{DocId, DocSet, InvertedIndexReader, SegmentReader, TERMINATED, Term};

use super::schema::{self, COLUMNS, Owner, TAG, TEXT};

/// A passage in which a term or phrase occurs.
#[derive(Clone, Copy)]
pub struct Posting {
    pub owner: Owner,
    segment: u16,
    pub count: u16,
    doc: DocId,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Passage {
    pub turn: usize,
    /// Its message's position in the turn.
    pub message: usize,
}

struct Segment {
    reader: SegmentReader,
    text: Arc<InvertedIndexReader>,
    columns: Vec<Arc<dyn ColumnValues<u64>>>,
}

pub struct Reader {
    segments: Vec<Segment>,
}

impl Reader {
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

    pub fn term(&self, text: &str) -> Result<Vec<Posting>> {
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
                        found.push(Posting::new(Owner(owner), number, doc, count as usize));
                    }
                }
                blocks.advance();
            }
        }
        Ok(found)
    }

    /// Where each term stands at its offset from the first.
    pub fn phrase(&self, terms: &[(String, u32)]) -> Result<Vec<Posting>> {
        let mut found = Vec::new();
        for (number, segment) in (0..).zip(&self.segments) {
            let mut lists = Vec::new();
            for (text, offset) in terms {
                let term = Term::from_field_text(TEXT, text);
                let list = segment.text.read_postings(&term, WithFreqsAndPositions)?;
                lists.extend(list.map(|list| (list, *offset)));
            }
            if lists.len() < terms.len().max(1) {
                continue;
            }
            lists.sort_by_key(|(list, _)| list.doc_freq());
            let mut buffers = Default::default();
            while lists[0].0.doc() != TERMINATED {
                let doc = lists[0].0.doc();
                let count = occurrences(&mut lists, doc, &mut buffers);
                if count > 0 && !segment.reader.is_deleted(doc) {
                    let owner = Owner(segment.columns[0].get_val(doc));
                    found.push(Posting::new(owner, number, doc, count));
                }
                lists[0].0.advance();
            }
        }
        Ok(found)
    }

    /// The passage's position among its session's speech, or among its tool traffic.
    pub fn order(&self, posting: Posting) -> u32 {
        self.column(posting, 1) as u32
    }

    pub fn bytes(&self, posting: Posting) -> u64 {
        self.column(posting, 2)
    }

    pub fn passage(&self, posting: Posting) -> Passage {
        let [turn, message] = [3, 4].map(|at| self.column(posting, at) as usize);
        Passage { turn, message }
    }

    fn column(&self, posting: Posting, position: usize) -> u64 {
        self.segments[usize::from(posting.segment)].columns[position].get_val(posting.doc)
    }

    /// Whether any passage has the term, perhaps one that has been deleted since.
    pub fn may_have(&self, text: &str) -> Result<bool> {
        for segment in &self.segments {
            if segment.text.terms().get(text)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Visits each term that starts with `prefix`, once for every segment that has it.
    pub fn terms_with_prefix(&self, prefix: &str, mut visit: impl FnMut(&str)) -> Result<()> {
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

    /// The sessions that read or changed a file whose path ends like `path`.
    pub fn sessions_with_file(&self, path: &str) -> Result<Vec<usize>> {
        let tag = schema::file_tags(path).last().unwrap_or_default();
        let term = Term::from_field_text(TAG, &tag);
        let mut sessions = Vec::new();
        for segment in &self.segments {
            let list = segment
                .reader
                .inverted_index(TAG)?
                .read_postings(&term, Basic)?;
            let mut list = list.unwrap_or_else(SegmentPostings::empty);
            while list.doc() != TERMINATED {
                if !segment.reader.is_deleted(list.doc()) {
                    sessions.push(Owner(segment.columns[0].get_val(list.doc())).session());
                }
                list.advance();
            }
        }
        Ok(sessions)
    }
}

impl Posting {
    fn new(owner: Owner, segment: u16, doc: DocId, count: usize) -> Self {
        let count = count.try_into().unwrap_or(u16::MAX);
        Self {
            owner,
            segment,
            count,
            doc,
        }
    }
}

/// How often the phrase occurs in `doc`, at which the first list stands.
fn occurrences(
    lists: &mut [(SegmentPostings, u32)],
    doc: DocId,
    [starts, other]: &mut [Vec<u32>; 2],
) -> usize {
    let reaches =
        |(list, _): &mut (SegmentPostings, u32)| list.doc() <= doc && list.seek(doc) == doc;
    if !lists[1..].iter_mut().all(reaches) {
        return 0;
    }
    // Shifting each term's positions to the phrase's end makes a match a common value.
    let last = lists.iter().map(|(_, offset)| *offset).max().unwrap_or(0);
    for (at, (list, offset)) in lists.iter_mut().enumerate() {
        list.positions_with_offset(last - *offset, if at == 0 { starts } else { other });
        if at > 0 {
            starts.retain(|position| other.binary_search(position).is_ok());
        }
    }
    starts.len()
}
