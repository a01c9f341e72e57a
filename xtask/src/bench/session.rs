//! Writes a made-up Claude Code transcript, one turn at a time.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::vocabulary::{Author, Vocabulary};

/// The start of 2025, in seconds.
const EPOCH: i64 = 1_735_689_600;
const YEAR: i64 = 365 * 24 * 3600;

pub struct Session<'a> {
    vocabulary: &'a Vocabulary,
    author: Author<'a>,
    /// Apart from the author's numbers, so that ids stay unique when the text is reseeded.
    ids: Rng,
    id: String,
    cwd: String,
    parent: Option<String>,
    time: Timestamp,
    file: File,
    unwritten: Vec<u8>,
}

impl<'a> Session<'a> {
    /// The same `number` and `project` always give the same transcript.
    pub fn create(
        projects: &Path,
        vocabulary: &'a Vocabulary,
        project: u32,
        number: u32,
    ) -> Result<Self> {
        let mut ids = Rng::with_seed(number.into());
        let id = uuid(&mut ids);
        let cwd = format!(
            "/home/dev/{}{project}",
            vocabulary.word(500 + project as usize)
        );
        let folder = projects.join(cwd.replace('/', "-"));
        fs::create_dir_all(&folder)?;
        Ok(Self {
            vocabulary,
            author: Author::new(vocabulary, ids.u64(..)),
            file: File::create_new(folder.join(format!("{id}.jsonl")))?,
            time: Timestamp::from_second(EPOCH + ids.i64(0..YEAR))?,
            ids,
            id,
            cwd,
            parent: None,
            unwritten: Vec::new(),
        })
    }

    pub fn reseed(&mut self, seed: u64) {
        self.author = Author::new(self.vocabulary, seed);
    }

    /// Gives the size reached, which is a whole number of turns.
    pub fn grow_to(&mut self, bytes: u64) -> Result<u64> {
        while self.file.metadata()?.len() < bytes {
            self.add_turn()?;
        }
        Ok(self.file.metadata()?.len())
    }

    pub fn add_turn(&mut self) -> Result<()> {
        let tool_calls = self.author.spread(1, 16) - 1;
        self.add_turn_with(tool_calls)
    }

    pub fn add_turn_with(&mut self, tool_calls: usize) -> Result<()> {
        let prompt = self.author.prose(6, 120);
        self.record(
            "user",
            json!({"message": {"role": "user", "content": prompt}}),
        )?;
        for _ in 0..tool_calls {
            self.use_tool()?;
        }
        self.reply(300, None)?;
        self.file.write_all(&self.unwritten)?;
        self.unwritten.clear();
        Ok(())
    }

    fn use_tool(&mut self) -> Result<()> {
        let id = self.api_id("toolu");
        let (name, input, output, repeated) = self.tool();
        self.reply(
            30,
            Some(json!({"type": "tool_use", "id": id, "name": name, "input": input})),
        )?;
        for second in 0..self.author.spread(1, 6) {
            let data = match name {
                "Bash" => {
                    json!({"type": "bash_progress", "fullOutput": output, "elapsedTimeSeconds": second})
                }
                _ => json!({"type": "hook_progress", "hookEvent": "PostToolUse", "hookName": name}),
            };
            self.record("progress", json!({"data": data, "toolUseID": id}))?;
        }
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": output});
        self.record(
            "user",
            json!({"message": {"role": "user", "content": [result]}, "toolUseResult": repeated}),
        )
    }

    /// A tool's name, its input, its output, and the output again as `toolUseResult` has it.
    fn tool(&mut self) -> (&'static str, Value, String, Value) {
        let author = &mut self.author;
        let path = format!("{}/{}", self.cwd, author.path());
        match author.rng.u32(..10) {
            0..3 => {
                let code = author.code(500);
                let lines = code.lines().zip(1..);
                let numbered = lines
                    .map(|(line, number)| format!("{number:>6}→{line}\n"))
                    .collect();
                let repeated = json!({"type": "text", "file": {"filePath": path, "content": code}});
                ("Read", json!({"file_path": path}), numbered, repeated)
            }
            3..5 => {
                let (old, new, rest) = (author.code(20), author.code(40), author.code(600));
                let input = json!({"file_path": path, "old_string": old, "new_string": new});
                let repeated = json!({"filePath": path, "oldString": old, "newString": new, "originalFile": rest + &old});
                (
                    "Edit",
                    input,
                    format!("The file {path} has been updated."),
                    repeated,
                )
            }
            _ => {
                let input = json!({"command": format!("make test ONLY={}", author.identifier()), "description": author.prose(3, 8)});
                let output = author.output(150);
                let repeated = json!({"stdout": output, "stderr": "", "interrupted": false});
                ("Bash", input, output, repeated)
            }
        }
    }

    /// Each block of a reply is a record of its own, which repeats the id and the usage.
    fn reply(&mut self, max_words: usize, call: Option<Value>) -> Result<()> {
        let (id, author) = (self.api_id("msg"), &mut self.author);
        let thinking = (author.rng.u32(..3) == 0).then(|| {
            let signature = letters(&mut author.rng, 300);
            json!({"type": "thinking", "thinking": author.prose(15, 300), "signature": signature})
        });
        let text = json!({"type": "text", "text": author.prose(8, max_words)});
        let usage = json!({
            "input_tokens": author.spread(1, 50),
            "cache_read_input_tokens": author.spread(10_000, 150_000),
            "output_tokens": author.spread(20, 2_000),
        });
        for block in [thinking, Some(text), call].into_iter().flatten() {
            let message = json!({"id": id, "role": "assistant", "model": "claude-sonnet-4-5", "content": [block], "usage": usage});
            self.record("assistant", json!({"message": message}))?;
        }
        Ok(())
    }

    fn record(&mut self, kind: &str, body: Value) -> Result<()> {
        self.time += SignedDuration::from_millis(self.ids.i64(50..8_000));
        let uuid = uuid(&mut self.ids);
        let mut record = json!({
            "parentUuid": self.parent.replace(uuid.clone()),
            "isSidechain": false,
            "userType": "external",
            "cwd": self.cwd,
            "sessionId": self.id,
            "version": "2.1.0",
            "gitBranch": "main",
            "type": kind,
            "uuid": uuid,
            "timestamp": format!("{:.3}", self.time),
        });
        if let (Value::Object(record), Value::Object(body)) = (&mut record, body) {
            record.extend(body);
        }
        Ok(writeln!(self.unwritten, "{record}")?)
    }

    fn api_id(&mut self, prefix: &str) -> String {
        format!("{prefix}_01{}", letters(&mut self.ids, 22))
    }
}

fn letters(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| rng.alphanumeric()).collect()
}

fn uuid(rng: &mut Rng) -> String {
    uuid::Builder::from_random_bytes(rng.u128(..).to_le_bytes())
        .into_uuid()
        .to_string()
}
