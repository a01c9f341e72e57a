//! Runs the model on a batch of sessions.

use std::collections::HashMap;

use anyhow::Result;

use super::passages::{MAX_PASSAGE_TOKENS, Passage, SessionPassages};
use super::quantized::QuantizedVector;
use super::store::{EmbeddedPassage, EmbeddedSession, SessionSummary, VectorStore};
use crate::encoder::Encoder;
use crate::index::SessionRow;

/// A batch is full at this many texts. That keeps every core busy, and is about the most that an
/// interruption loses.
const BATCH_TEXTS: usize = 256;

/// Sessions that are embedded and saved together.
#[derive(Default)]
pub struct Batch<'h> {
    sessions: Vec<(&'h SessionRow, SessionPassages)>,
    text_count: usize,
}

impl<'h> Batch<'h> {
    pub fn add(&mut self, row: &'h SessionRow, passages: SessionPassages) {
        self.text_count += passages.texts().count();
        self.sessions.push((row, passages));
    }

    pub fn is_full(&self) -> bool {
        self.text_count >= BATCH_TEXTS
    }

    pub fn rows(&self) -> impl Iterator<Item = &'h SessionRow> {
        self.sessions.iter().map(|(row, _)| *row)
    }

    /// Runs the model only on the texts that no earlier version of these sessions has.
    pub fn embed(&self, encoder: &Encoder, store: &VectorStore) -> Result<Vec<EmbeddedSession>> {
        let mut vectors = HashMap::new();
        for row in self.rows() {
            let known = store.passages_of(&row.key)?.into_iter();
            vectors.extend(known.map(|passage| (passage.text_hash, passage.vector)));
        }
        let all_texts = self
            .sessions
            .iter()
            .flat_map(|(_, passages)| passages.texts());
        let new_texts: HashMap<u64, &str> = all_texts
            .map(|text| (text_hash(text), text))
            .filter(|(hash, _)| !vectors.contains_key(hash))
            .collect();
        let (hashes, texts): (Vec<u64>, Vec<&str>) = new_texts.into_iter().unzip();
        let encoded = encoder.encode_passages(&texts, MAX_PASSAGE_TOKENS);
        let quantized = encoded.iter().map(|vector| QuantizedVector::new(vector));
        vectors.extend(hashes.into_iter().zip(quantized));

        let sessions = self.sessions.iter();
        Ok(sessions
            .map(|(row, passages)| assemble_session(row, passages, &vectors))
            .collect())
    }
}

/// `vectors` has the vector of each of the session's texts, by its hash.
fn assemble_session(
    row: &SessionRow,
    session: &SessionPassages,
    vectors: &HashMap<u64, QuantizedVector>,
) -> EmbeddedSession {
    let vector_of = |text: &str| &vectors[&text_hash(text)];
    let with_vector = |passage: &Passage| EmbeddedPassage {
        text_hash: text_hash(&passage.text),
        location: passage.location,
        vector: vector_of(&passage.text).clone(),
    };
    let passages = Vec::from_iter(session.passages().map(with_vector));
    let conversation = session
        .conversation
        .iter()
        .map(|passage| vector_of(&passage.text));
    let summary = SessionSummary {
        key: row.key.clone(),
        tree: row.tree,
        passage_count: passages.len(),
        mean: QuantizedVector::direction_of_sum(conversation),
        title: vector_of(&session.title).clone(),
    };
    EmbeddedSession { summary, passages }
}

fn text_hash(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}
