//! Builders that write sessions as the agents do. Each record is a second after the last.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Home;

/// Long ago, so that dates are never shown as "3 days ago".
const START: &str = "2025-03-01T09:00:00Z";

/// A log that is being written.
pub struct Log {
    id: String,
    /// Relative to the home directory, or absolute.
    directory: PathBuf,
    clock: i64,
    unsaved: Vec<u8>,
}

impl Log {
    fn new(id: &str, directory: &Path) -> Self {
        Self {
            id: id.to_owned(),
            directory: directory.to_owned(),
            clock: START.parse::<Timestamp>().unwrap().as_millisecond(),
            unsaved: Vec::new(),
        }
    }

    fn tick(&mut self) -> i64 {
        self.clock += 1000;
        self.clock
    }

    fn folder_name(&self) -> String {
        let directory = self.directory.to_str().unwrap();
        directory.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }

    /// Records say `{cwd}` until it is known which home they are for.
    fn take(&mut self, home: &Home) -> Vec<u8> {
        let cwd = home.path(&self.directory);
        let mark = regex::bytes::Regex::new(r"\{cwd\}").unwrap();
        let unsaved = std::mem::take(&mut self.unsaved);
        let cwd = cwd.as_os_str().as_encoded_bytes();
        mark.replace_all(&unsaved, cwd).into_owned()
    }
}

pub trait Session: Sized {
    fn log(&mut self) -> &mut Log;

    /// The transcript, relative to the home directory.
    fn path(&self) -> PathBuf;

    fn user(&mut self, text: &str) -> &mut Self;

    fn assistant(&mut self, text: &str) -> &mut Self;

    /// A call and its result.
    fn tool(&mut self, name: &str, args: Value, output: &str, failed: bool) -> &mut Self;

    fn save(&mut self, home: &Home) {
        home.append(self.path(), self.log().take(home));
    }

    /// Takes the records that have not been saved.
    fn unsaved(&mut self, home: &Home) -> Vec<u8> {
        self.log().take(home)
    }

    fn turn(&mut self, prompt: &str, reply: &str) -> &mut Self {
        self.user(prompt).assistant(reply)
    }

    fn bash(&mut self, command: &str, output: &str) -> &mut Self {
        self.tool("Bash", json!({"command": command}), output, false)
    }

    /// Moves the clock to the morning of a day, such as `2025-04-01`.
    fn on(&mut self, day: &str) -> &mut Self {
        let morning: Timestamp = format!("{day}T09:00:00Z").parse().unwrap();
        self.log().clock = morning.as_millisecond();
        self
    }

    fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.log().unsaved.extend(bytes.as_ref());
        self
    }

    fn line(&mut self, record: Value) -> &mut Self {
        self.raw(format!("{record}\n"))
    }
}

fn merged(mut record: Value, more: Value) -> Value {
    let Value::Object(more) = more else {
        panic!("{more} is not an object");
    };
    record.as_object_mut().unwrap().extend(more);
    record
}

pub struct Kimi {
    log: Log,
    agent: String,
    /// What `state.json` holds besides the directory.
    pub state: Value,
}

impl Kimi {
    pub fn new(id: &str, directory: impl AsRef<Path>) -> Self {
        let mut session = Self {
            log: Log::new(id, directory.as_ref()),
            agent: "main".into(),
            state: json!({"id": id, "version": 2}),
        };
        session.line(json!({"type": "metadata", "protocol_version": "1.5"}));
        session
    }

    /// A sub-agent of this session, with its task.
    pub fn subagent(&self, agent: &str, task: &str) -> Self {
        let mut child = Self::new(&self.log.id, &self.log.directory);
        (child.agent, child.log.clock) = (agent.into(), self.log.clock);
        child.message(task, json!({"kind": "system_trigger", "name": "subagent"}));
        child
    }

    pub fn folder(&self) -> PathBuf {
        let (workspace, id) = (self.log.folder_name(), &self.log.id);
        format!(".kimi-code/sessions/wd_{workspace}/{id}").into()
    }

    pub fn record(&mut self, record: Value) -> &mut Self {
        let time = self.log.tick();
        self.line(merged(record, json!({"time": time})))
    }

    /// A message in the user's name, whoever wrote it.
    pub fn message(&mut self, text: &str, origin: Value) -> &mut Self {
        let content = json!([{"type": "text", "text": text}]);
        let message = json!({"role": "user", "content": content, "origin": origin});
        self.record(json!({"type": "context.append_message", "message": message}))
    }

    pub fn event(&mut self, event: Value) -> &mut Self {
        self.record(json!({"type": "context.append_loop_event", "event": event}))
    }

    pub fn part(&mut self, text: &str) -> &mut Self {
        self.event(json!({"type": "content.part", "part": {"type": "text", "text": text}}))
    }

    pub fn undo(&mut self, count: u32) -> &mut Self {
        self.record(json!({"type": "context.undo", "count": count}))
    }
}

impl Session for Kimi {
    fn log(&mut self) -> &mut Log {
        &mut self.log
    }

    fn path(&self) -> PathBuf {
        let agent = self.folder().join("agents").join(&self.agent);
        agent.join("wire.jsonl")
    }

    fn user(&mut self, text: &str) -> &mut Self {
        self.message(text, json!({"kind": "user"}))
    }

    fn assistant(&mut self, text: &str) -> &mut Self {
        self.event(json!({"type": "step.begin"})).part(text);
        self.event(json!({"type": "step.end", "finishReason": "end_turn"}))
    }

    fn tool(&mut self, name: &str, args: Value, output: &str, failed: bool) -> &mut Self {
        let id = format!("call_{}", self.log.clock);
        self.event(json!({"type": "tool.call", "toolCallId": id, "name": name, "args": args}));
        let result = json!({"output": output, "isError": failed});
        self.event(json!({"type": "tool.result", "toolCallId": id, "result": result}))
    }

    fn save(&mut self, home: &Home) {
        if self.agent == "main" {
            let cwd = json!({"cwd": home.path(&self.log.directory)});
            let state = merged(self.state.clone(), cwd).to_string();
            home.write(self.folder().join("state.json"), state);
        }
        let records = self.log.take(home);
        if !records.is_empty() {
            home.append(self.path(), records);
        }
    }
}

pub struct Claude {
    log: Log,
    /// The record that the next one follows. Setting it to an earlier one rewinds.
    pub leaf: Option<String>,
    /// Fields of every later record, such as `gitBranch`.
    pub fields: Value,
}

impl Claude {
    pub fn new(id: &str, directory: impl AsRef<Path>) -> Self {
        Self {
            log: Log::new(id, directory.as_ref()),
            leaf: None,
            fields: json!({"sessionId": id, "cwd": "{cwd}", "gitBranch": "main"}),
        }
    }

    /// A record that is part of the parent chain.
    pub fn record(&mut self, record: Value) -> &mut Self {
        let time = Timestamp::from_millisecond(self.log.tick()).unwrap();
        let uuid = format!("{}-{}", self.log.id, time.as_second());
        let parent = self.leaf.replace(uuid.clone());
        let chain = json!({"parentUuid": parent, "uuid": uuid, "timestamp": time});
        self.line(merged(merged(chain, self.fields.clone()), record))
    }

    pub fn message(&mut self, role: &str, content: Value) -> &mut Self {
        self.record(json!({"type": role, "message": {"role": role, "content": content}}))
    }
}

impl Session for Claude {
    fn log(&mut self) -> &mut Log {
        &mut self.log
    }

    fn path(&self) -> PathBuf {
        let (project, id) = (self.log.folder_name(), &self.log.id);
        format!(".claude/projects/{project}/{id}.jsonl").into()
    }

    fn user(&mut self, text: &str) -> &mut Self {
        self.message("user", json!(text))
    }

    fn assistant(&mut self, text: &str) -> &mut Self {
        self.message("assistant", json!([{"type": "text", "text": text}]))
    }

    fn tool(&mut self, name: &str, args: Value, output: &str, failed: bool) -> &mut Self {
        let id = format!("toolu_{}", self.log.clock);
        let call = json!({"type": "tool_use", "id": id, "name": name, "input": args});
        let result = json!({
            "type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed,
        });
        self.message("assistant", json!([call]))
            .message("user", json!([result]))
    }
}
