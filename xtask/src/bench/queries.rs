//! The texts that the benchmark searches for and sends to the prompt hook.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::corpus::Corpus;

/// About this many queries are taken from a corpus when no file of queries is given.
const SAMPLED_QUERIES: usize = 60;
const MIN_WORDS: usize = 5;
const MAX_WORDS: usize = 12;

/// One line of a `--queries` file.
#[derive(Deserialize)]
pub struct Query {
    #[serde(rename = "query")]
    pub text: String,
    kind: Option<String>,
}

impl Query {
    /// Returns false for the kind `silent`: a prompt such as "go on", which nobody would search
    /// for.
    pub fn is_search(&self) -> bool {
        self.kind.as_deref() != Some("silent")
    }
}

/// Reads a file of queries, in JSON lines.
pub fn read(path: &Path) -> Result<Vec<Query>> {
    let context = || format!("cannot read the queries in {}", path.display());
    let text = fs::read_to_string(path).with_context(context)?;
    let queries = serde_json::Deserializer::from_str(&text).into_iter();
    let queries: Vec<Query> = queries.collect::<Result<_, _>>().with_context(context)?;
    ensure!(
        queries.iter().any(Query::is_search),
        "{} holds nothing to search for",
        path.display()
    );
    Ok(queries)
}

/// Makes queries from the opening words of prompts, taken evenly from the whole corpus.
pub fn sample_from(corpus: &Corpus) -> Result<Vec<Query>> {
    let file_count = corpus.files.len();
    let mut queries = Vec::new();
    for path in corpus
        .files
        .iter()
        .step_by(file_count.div_ceil(SAMPLED_QUERIES))
    {
        let lines = BufReader::new(File::open(path)?)
            .split(b'\n')
            .map_while(Result::ok);
        let prompts = lines.filter_map(|line| opening_words(&line));
        queries.extend(
            prompts
                .take(SAMPLED_QUERIES.div_ceil(file_count))
                .map(|text| Query { text, kind: None }),
        );
    }
    ensure!(
        !queries.is_empty(),
        "the corpus has no prompts to search for; pass --queries"
    );
    Ok(queries)
}

/// Returns the first words of a transcript's line, if it is a user's prompt and long enough.
fn opening_words(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Record {
        r#type: String,
        #[serde(default)]
        is_meta: bool,
        message: Message,
    }
    #[derive(Deserialize)]
    struct Message {
        content: String,
    }

    let record: Record = serde_json::from_slice(line).ok()?;
    let prompt = record.message.content;
    if record.r#type != "user" || record.is_meta || prompt.starts_with('<') {
        return None;
    }
    // Quotes and leading dashes would be read as operators.
    let words = prompt.split(|c: char| c.is_whitespace() || c == '"');
    let words = words.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let words: Vec<&str> = words
        .filter(|word| !word.is_empty())
        .take(MAX_WORDS)
        .collect();
    (words.len() >= MIN_WORDS).then(|| words.join(" "))
}
