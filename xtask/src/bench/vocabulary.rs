//! Generates made-up prose and code, in which words are used as unevenly as real ones.

use fastrand::Rng;

const VOCABULARY_SIZE: usize = 40_000;
/// How many rare words a session keeps coming back to.
const TOPIC_WORDS: usize = 200;

/// The real words that take the first ranks. All later words are made of random syllables.
const COMMON_WORDS: &str = "the to a and is in of it that for this with not on be we test file error if \
    run when from now should use add fix check function change return value code new call type \
    build config path read update request data user commit branch line list case handle fail \
    write remove server client cache query index parse token session timeout retry lock thread \
    buffer stream schema migration route render import module package version release deploy";
const SYLLABLE_STARTS: &[&str] = &[
    "b", "c", "d", "f", "g", "h", "l", "m", "n", "p", "r", "s", "t", "v", "w", "br", "ch", "cl",
    "pr", "sh", "st", "tr",
];
const SYLLABLE_ENDS: &[&str] = &[
    "a", "e", "i", "o", "u", "an", "ar", "el", "en", "er", "in", "on", "or",
];

/// A fixed list of words, with the most frequent first.
pub struct Vocabulary(Vec<String>);

impl Vocabulary {
    pub fn new() -> Self {
        let mut rng = Rng::with_seed(0);
        let mut words: Vec<String> = COMMON_WORDS.split(' ').map(str::to_owned).collect();
        words.resize_with(VOCABULARY_SIZE, || {
            let syllables = 0..rng.u32(2..4);
            syllables
                .flat_map(|_| {
                    [
                        pick(&mut rng, SYLLABLE_STARTS),
                        pick(&mut rng, SYLLABLE_ENDS),
                    ]
                })
                .collect()
        });
        Self(words)
    }

    pub fn word(&self, rank: usize) -> &str {
        &self.0[rank % VOCABULARY_SIZE]
    }
}

/// Generates the text of one session from a seed.
pub struct TextGenerator<'a> {
    pub rng: Rng,
    vocabulary: &'a Vocabulary,
    /// The rank at which this session's favourite rare words start.
    topic: usize,
}

impl<'a> TextGenerator<'a> {
    pub fn new(vocabulary: &'a Vocabulary, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let topic = rng.u32(1_000..VOCABULARY_SIZE as u32) as usize;
        Self {
            rng,
            vocabulary,
            topic,
        }
    }

    /// Returns a number that is as likely to fall in one order of magnitude as in the next.
    pub fn log_uniform(&mut self, low: usize, high: usize) -> usize {
        (low as f64 * (high as f64 / low as f64).powf(self.rng.f64())) as usize
    }

    /// Picks a word. A log-uniform rank makes frequency inverse to rank, which is Zipf's law.
    fn word(&mut self) -> &'a str {
        let rank = match self.rng.u32(..5) {
            0 => self.topic + self.log_uniform(1, TOPIC_WORDS),
            _ => self.log_uniform(1, VOCABULARY_SIZE) - 1,
        };
        self.vocabulary.word(rank)
    }

    /// Makes a name such as `verb_noun`. Real names recur far more often than random pairs of words
    /// would, so one random number decides both halves.
    pub fn identifier(&mut self) -> String {
        let rank = self.topic + self.log_uniform(1, 2_000);
        let (verb, noun) = (
            self.vocabulary.word(16 + rank % 60),
            self.vocabulary.word(rank),
        );
        match rank % 2 {
            0 => format!("{verb}_{noun}"),
            _ => format!("{verb}{}{}", noun[..1].to_uppercase(), &noun[1..]),
        }
    }

    pub fn path(&mut self) -> String {
        let rank = self.topic + self.log_uniform(1, TOPIC_WORDS);
        let (folder, file) = (
            self.vocabulary.word(100 + rank % 20),
            self.vocabulary.word(rank),
        );
        format!("src/{folder}/{file}.{}", ["rs", "ts", "go", "py"][rank % 4])
    }

    pub fn prose(&mut self, min_words: usize, max_words: usize) -> String {
        let mut text = self.word().to_owned();
        for _ in 1..self.log_uniform(min_words, max_words) {
            text += if self.rng.u32(..14) == 0 { ". " } else { " " };
            match self.rng.u32(..40) {
                0 => text += &self.path(),
                1 | 2 => text += &format!("`{}`", self.identifier()),
                _ => text += self.word(),
            }
        }
        text + "."
    }

    pub fn code(&mut self, max_lines: usize) -> String {
        self.lines(max_lines, |generator| match generator.rng.u32(..7) {
            0 => format!(
                "fn {}({}: &str) -> Result<()> {{",
                generator.identifier(),
                generator.word()
            ),
            1 => format!("    // {}", generator.prose(4, 12)),
            2 => format!(
                "    if {}.is_empty() {{\n        return Err(\"{}\".into());",
                generator.identifier(),
                generator.prose(2, 6)
            ),
            3 => "    }\n".to_owned(),
            _ => format!(
                "    let {} = self.{}(&{})?;",
                generator.word(),
                generator.identifier(),
                generator.identifier()
            ),
        })
    }

    /// Makes lines that look like the output of git, grep and a test runner.
    pub fn command_output(&mut self, max_lines: usize) -> String {
        self.lines(max_lines, |generator| match generator.rng.u32(..8) {
            0 => format!(
                "{:07x} {}",
                generator.rng.u32(..1 << 28),
                generator.prose(3, 9)
            ),
            1..4 => format!(
                "{}:{}: {}",
                generator.path(),
                generator.log_uniform(1, 900),
                generator.prose(3, 10)
            ),
            _ => format!(
                "test {} ... ok ({} ms)",
                generator.identifier(),
                generator.log_uniform(1, 500)
            ),
        })
    }

    /// Joins between 2 and `max` lines, each made by `line`.
    fn lines(&mut self, max: usize, line: impl Fn(&mut Self) -> String) -> String {
        let count = self.log_uniform(2, max);
        (0..count).map(|_| line(self) + "\n").collect()
    }
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.u32(..choices.len() as u32) as usize]
}
