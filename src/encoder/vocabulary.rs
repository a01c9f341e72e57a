//! Converts a Hugging Face `tokenizer.json` into an FST of its tokens and a few rules. Parsing that
//! file takes longer than a whole search, and an FST needs no parsing.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::settings::{Settings, parse_json};
use super::tokenizer::{Algorithm, TokenizerRules, WordPieceRules, is_non_latin_letter};

const FILE: &str = "tokenizer.json";
const SUPPORTED: &str = "deja supports the WordPiece tokenizer of BERT and the Unigram tokenizer \
    of XLM-RoBERTa";

/// English BERT has other scripts in about 5% of its tokens, and multilingual models in over 30%.
const MULTILINGUAL_TOKEN_SHARE: f32 = 0.15;

/// SentencePiece scores an unknown character this much below the rarest token.
const UNKNOWN_PENALTY: f32 = 10.0;

pub struct Vocabulary {
    pub rules: TokenizerRules,
    /// Maps the text of each token to its id.
    pub fst: Vec<u8>,
    /// The log probability of each token, by id. Only Unigram has them.
    pub scores: Vec<f32>,
}

#[derive(Deserialize)]
struct TokenizerFile {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    normalizer: Option<Step>,
    pre_tokenizer: Option<Step>,
    model: TokenizerModel,
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    special: bool,
}

/// A normaliser or a pre-tokenizer, which may be a sequence of others.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    #[serde(rename = "type")]
    kind: String,
    #[serde(alias = "normalizers", alias = "pretokenizers")]
    steps: Vec<Step>,
    lowercase: Option<bool>,
    strip_accents: Option<bool>,
    handle_chinese_chars: Option<bool>,
    pattern: serde_json::Value,
    add_prefix_space: Option<bool>,
    prepend_scheme: Option<String>,
}

#[derive(Deserialize)]
struct TokenizerModel {
    #[serde(rename = "type")]
    kind: Option<String>,
    vocab: Box<RawValue>,
    unk_token: Option<String>,
    unk_id: Option<u32>,
    continuing_subword_prefix: Option<String>,
    max_input_chars_per_word: Option<usize>,
    byte_fallback: Option<bool>,
}

impl Vocabulary {
    pub fn convert(tokenizer_json: &[u8], settings: &Settings) -> Result<Self> {
        let file: TokenizerFile = parse_json(tokenizer_json, FILE)?;
        let model = &file.model;
        let vocab = model.vocab.get().as_bytes();
        let mut ids = BTreeMap::new();
        let mut scores = Vec::new();
        // Early versions of the format do not name the model's type.
        let (algorithm, unknown_id) = match model.kind.as_deref() {
            Some("WordPiece") | None if model.max_input_chars_per_word.is_some() => {
                ids.extend(parse_json::<HashMap<String, u32>>(vocab, FILE)?);
                let unknown_id = model.unk_token.as_ref().and_then(|token| ids.get(token));
                (file.word_piece()?, unknown_id.copied())
            }
            Some("Unigram") | None if model.unk_id.is_some() => {
                for (id, (token, score)) in
                    (0..).zip(parse_json::<Vec<(String, f32)>>(vocab, FILE)?)
                {
                    ids.insert(token, id);
                    scores.push(score);
                }
                (file.unigram(&scores)?, model.unk_id)
            }
            kind => bail!(
                "the model's tokenizer is {}; {SUPPORTED}",
                kind.unwrap_or("unnamed")
            ),
        };

        for token in &file.added_tokens {
            ensure!(
                token.special || ids.contains_key(&token.content),
                "{FILE} adds the word {:?} to the vocabulary; {SUPPORTED}",
                token.content
            );
            if token.special {
                ids.entry(token.content.clone()).or_insert(token.id);
            }
        }
        let id_of = |names: [&str; 2]| {
            let id = names.iter().find_map(|name| ids.get(*name)).copied();
            id.with_context(|| format!("{FILE} has no {} token; {SUPPORTED}", names[0]))
        };
        let other_scripts = ids
            .keys()
            .filter(|token| token.chars().any(is_non_latin_letter));
        let rules = TokenizerRules {
            algorithm,
            lowercases: settings.lowercases_input || file.lowercases(),
            start_id: id_of(["[CLS]", "<s>"])?,
            end_id: id_of(["[SEP]", "</s>"])?,
            unknown_id: unknown_id.with_context(|| format!("{FILE} has no unknown token"))?,
            is_multilingual: other_scripts.count() as f32
                > ids.len() as f32 * MULTILINGUAL_TOKEN_SHARE,
        };
        let mut all_ids = ids.values().copied().chain([rules.unknown_id]);
        ensure!(
            all_ids.all(|id| (id as usize) < settings.shape.vocab_size),
            "{FILE} has more tokens than config.json allows, so they belong to different models"
        );

        // A text that mentions `<s>` or `[SEP]` must not act as that marker.
        let special = file.added_tokens.iter().filter(|token| token.special);
        let special: HashSet<u32> = special.map(|token| token.id).collect();
        let ordinary = ids
            .iter()
            .filter(|(token, id)| !token.is_empty() && !special.contains(id));
        let fst = fst::Map::from_iter(ordinary.map(|(token, id)| (token, u64::from(*id))))?;
        Ok(Self {
            rules,
            fst: fst.into_fst().into_inner(),
            scores,
        })
    }
}

impl TokenizerFile {
    fn lowercases(&self) -> bool {
        let lowercases = |step: &&Step| match step.kind.as_str() {
            "BertNormalizer" => step.lowercase != Some(false),
            kind => kind == "Lowercase",
        };
        flatten(self.normalizer.as_ref()).iter().any(lowercases)
    }

    fn word_piece(&self) -> Result<Algorithm> {
        let normalizers = flatten(self.normalizer.as_ref());
        let splitters = flatten(self.pre_tokenizer.as_ref());
        let ([normalizer], [splitter]) = (&normalizers[..], &splitters[..]) else {
            bail!("{FILE} does not prepare text as BERT does; {SUPPORTED}");
        };
        normalizer.require(normalizer.kind == "BertNormalizer")?;
        splitter.require(splitter.kind == "BertPreTokenizer")?;
        let prefix = self.model.continuing_subword_prefix.as_deref();
        Ok(Algorithm::WordPiece(WordPieceRules {
            strips_accents: normalizer.strip_accents.unwrap_or(self.lowercases()),
            splits_chinese: normalizer.handle_chinese_chars != Some(false),
            continuation_prefix: prefix.unwrap_or("##").to_owned(),
            max_word_chars: self.model.max_input_chars_per_word.unwrap_or(100),
        }))
    }

    fn unigram(&self, scores: &[f32]) -> Result<Algorithm> {
        for step in flatten(self.normalizer.as_ref()) {
            step.require(match step.kind.as_str() {
                "Precompiled" | "NFKC" | "Nmt" | "Strip" | "Lowercase" => true,
                "Replace" => step.pattern["Regex"] == " {2,}",
                _ => false,
            })?;
        }
        let splitters = flatten(self.pre_tokenizer.as_ref());
        for step in &splitters {
            let marks_first_word = step.add_prefix_space != Some(false)
                && step.prepend_scheme.as_deref() != Some("never");
            step.require(
                matches!(&*step.kind, "WhitespaceSplit" | "Metaspace") && marks_first_word,
            )?;
        }
        ensure!(
            splitters.iter().any(|step| step.kind == "Metaspace")
                && self.model.byte_fallback != Some(true),
            "{FILE} does not prepare text as XLM-RoBERTa does; {SUPPORTED}"
        );
        Ok(Algorithm::Unigram {
            unknown_score: scores.iter().copied().fold(0.0, f32::min) - UNKNOWN_PENALTY,
        })
    }
}

impl Step {
    fn require(&self, is_supported: bool) -> Result<()> {
        ensure!(
            is_supported,
            "{FILE} has a {:?} step that deja cannot run; {SUPPORTED}",
            self.kind
        );
        Ok(())
    }
}

fn flatten(step: Option<&Step>) -> Vec<&Step> {
    match step {
        Some(step) if step.kind == "Sequence" => step
            .steps
            .iter()
            .flat_map(|inner| flatten(Some(inner)))
            .collect(),
        step => Vec::from_iter(step),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::encoder::tokenizer::Tokenizer;

    struct Sample {
        tokens: Vec<&'static str>,
        vocabulary: Vocabulary,
    }

    impl Sample {
        /// The first three tokens are the special ones.
        fn new(tokens: Vec<&'static str>, mut file: Value) -> Self {
            let special =
                (0..3).map(|id| json!({"id": id, "content": tokens[id], "special": true}));
            file["added_tokens"] = special.collect();
            let config = json!({
                "model_type": "bert", "hidden_size": 1, "intermediate_size": 1, "vocab_size": 99,
                "num_attention_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 99,
            });
            let settings = Settings::from_config(config.to_string().as_bytes()).unwrap();
            let vocabulary = Vocabulary::convert(file.to_string().as_bytes(), &settings).unwrap();
            Self { tokens, vocabulary }
        }

        fn word_piece() -> Self {
            let tokens = "[UNK] [CLS] [SEP] un und ##o ##able ##ab cafe , [ ] sep 中 да";
            let tokens = Vec::from_iter(tokens.split(' '));
            let ids = BTreeMap::from_iter(tokens.iter().zip(0..));
            let file = json!({
                "normalizer": {"type": "BertNormalizer", "lowercase": true, "strip_accents": null},
                "pre_tokenizer": {"type": "BertPreTokenizer"},
                "model": {"vocab": ids, "unk_token": "[UNK]", "max_input_chars_per_word": 10},
            });
            Self::new(tokens, file)
        }

        fn unigram() -> Self {
            let scored = [
                ("<unk>", 0),
                ("<s>", 0),
                ("</s>", 0),
                ("▁", -3),
                ("▁a", -2),
                ("▁ab", -9),
                ("bc", -2),
                ("c", -2),
                ("s", -5),
                ("fi", -4),
                ("中文", -4),
                ("▁да", -4),
            ];
            let file = json!({
                "normalizer": {"type": "Precompiled"},
                "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Metaspace"}]},
                "model": {"type": "Unigram", "vocab": scored, "unk_id": 0},
            });
            Self::new(Vec::from_iter(scored.map(|(token, _)| token)), file)
        }

        fn tokenizer(&self) -> Tokenizer<'_> {
            let Vocabulary { rules, fst, scores } = &self.vocabulary;
            Tokenizer::new(rules, fst, scores).unwrap()
        }

        fn split(&self, text: &str, max_tokens: usize) -> String {
            let ids = self.tokenizer().token_ids("", text, max_tokens);
            Vec::from_iter(ids.iter().map(|id| self.tokens[*id as usize])).join(" ")
        }
    }

    #[test]
    fn word_piece_takes_the_longest_tokens() {
        let sample = Sample::word_piece();
        assert_eq!(
            sample.split("Undoable,CAFÉ\u{200b}", 99),
            "[CLS] und ##o ##able , cafe [SEP]"
        );
        assert_eq!(
            sample.split("undox 中文un undoooooooo", 99),
            "[CLS] [UNK] 中 [UNK] un [UNK] [SEP]"
        );
        assert_eq!(sample.split("[SEP]", 99), "[CLS] [ sep ] [SEP]");
        assert_eq!(sample.split("undoable", 4), "[CLS] und ##o [SEP]");
    }

    #[test]
    fn unigram_takes_the_likeliest_tokens() {
        let sample = Sample::unigram();
        assert_eq!(sample.split(" abc\n\nab ", 99), "<s> ▁a bc ▁ab </s>");
        assert_eq!(
            sample.split("ﬁ🎉🎉中文\x1b", 99),
            "<s> ▁ fi <unk> 中文 </s>"
        );
        assert_eq!(sample.split("<s>", 99), "<s> ▁ <unk> s <unk> </s>");
        assert_eq!(sample.split(&"c".repeat(100_000), 5), "<s> ▁ c c </s>");
    }

    #[test]
    fn only_a_multilingual_vocabulary_reads_other_scripts() {
        let (english, multilingual) = (Sample::word_piece(), Sample::unigram());
        let share = |sample: &Sample, text| sample.tokenizer().unknown_share(text, 99);
        assert_eq!(share(&english, "undo, café 🎉"), 0.0);
        assert_eq!(share(&english, "cafe да"), 0.5);
        assert_eq!(share(&english, "中文"), 1.0);
        assert_eq!(share(&english, ""), 0.0);
        assert_eq!(share(&multilingual, "中文 да"), 0.0);
        assert_eq!(share(&multilingual, "한국어"), 1.0);
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn any_text_gives_known_ids_within_the_limit(
            text in "(?s)(.|un|ab|c|中文| |▁|##|\u{301}){0,40}",
            max_tokens in 0_usize..40,
        ) {
            for sample in [Sample::word_piece(), Sample::unigram()] {
                let ids = sample.tokenizer().token_ids("", &text, max_tokens);
                prop_assert!((2..=max_tokens.max(2)).contains(&ids.len()));
                prop_assert!(ids.iter().all(|id| (*id as usize) < sample.tokens.len()));
                prop_assert!((0.0..=1.0).contains(&sample.tokenizer().unknown_share(&text, 99)));
            }
        }
    }
}
