//! Builders that write sessions in the formats of Kimi Code and Claude Code. Each record is dated
//! one second after the last.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Home;

/// Sessions start long ago, so that their dates are never shown as "3 days ago".
const START: &str = "2025-03-01T09:00:00Z";

/// The state that every builder has: a session's clock, and the records that are not yet saved.
pub struct PendingLog {
    id: String,
    /// The session's working directory, which is absolute or relative to the home.
    directory: PathBuf,
    clock_ms: i64,
    unsaved: Vec<u8>,
}

impl PendingLog {
    fn new(id: &str, directory: &Path) -> Self {
        Self {
            id: id.to_owned(),
            directory: directory.to_owned(),
            clock_ms: START.parse::<Timestamp>().unwrap().as_millisecond(),
            unsaved: Vec::new(),
        }
    }

    /// Advances the clock by a second, and returns the new time.
    fn tick(&mut self) -> i64 {
        self.clock_ms += 1000;
        self.clock_ms
    }

    /// Returns the working directory in the form that agents use for a folder's name.
    fn folder_name(&self) -> String {
        let directory = self.directory.to_str().unwrap();
        directory.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }

    /// Takes the unsaved records, and replaces `{cwd}` in them by the working directory in `home`.
    fn take(&mut self, home: &Home) -> Vec<u8> {
        let cwd = home.path(&self.directory);
        let placeholder = regex::bytes::Regex::new(r"\{cwd\}").unwrap();
        let unsaved = std::mem::take(&mut self.unsaved);
        let cwd = cwd.as_os_str().as_encoded_bytes();
        placeholder.replace_all(&unsaved, cwd).into_owned()
    }
}

/// Builds a session in one agent's format. Records are collected in memory until [`Self::save`].
pub trait SessionBuilder: Sized {
    fn log(&mut self) -> &mut PendingLog;

    /// Returns the path of the session's log, relative to the home.
    fn path(&self) -> PathBuf;

    /// Adds a prompt.
    fn user(&mut self, text: &str) -> &mut Self;

    /// Adds a reply.
    fn assistant(&mut self, text: &str) -> &mut Self;

    /// Adds a tool call and its result.
    fn tool(&mut self, name: &str, args: Value, output: &str, failed: bool) -> &mut Self;

    /// Appends the unsaved records to the session's log in `home`.
    fn save(&mut self, home: &Home) {
        home.append(self.path(), self.log().take(home));
    }

    /// Returns the unsaved records without writing them, and forgets them.
    fn take_unsaved(&mut self, home: &Home) -> Vec<u8> {
        self.log().take(home)
    }

    /// Adds a prompt and its reply.
    fn turn(&mut self, prompt: &str, reply: &str) -> &mut Self {
        self.user(prompt).assistant(reply)
    }

    /// Adds a shell command that succeeds.
    fn bash(&mut self, command: &str, output: &str) -> &mut Self {
        self.tool("Bash", json!({"command": command}), output, false)
    }

    /// Moves the clock to the morning of a day, such as `2025-04-01`.
    fn on(&mut self, day: &str) -> &mut Self {
        let morning: Timestamp = format!("{day}T09:00:00Z").parse().unwrap();
        self.log().clock_ms = morning.as_millisecond();
        self
    }

    /// Adds bytes to the log exactly as given.
    fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.log().unsaved.extend(bytes.as_ref());
        self
    }

    /// Adds a record exactly as given, with no time or id.
    fn line(&mut self, record: Value) -> &mut Self {
        self.raw(format!("{record}\n"))
    }
}

/// Returns a JSON object with the fields of `more` added, replacing those of the same name.
fn with_fields(mut record: Value, more: Value) -> Value {
    let Value::Object(more) = more else {
        panic!("{more} is not an object");
    };
    record.as_object_mut().unwrap().extend(more);
    record
}

/// Builds a Kimi Code session.
pub struct Kimi {
    log: PendingLog,
    /// This is `main`, or the name of a subagent.
    agent: String,
    /// The content of `state.json`, apart from the working directory.
    pub state: Value,
}

impl Kimi {
    pub fn new(id: &str, directory: impl AsRef<Path>) -> Self {
        let mut session = Self {
            log: PendingLog::new(id, directory.as_ref()),
            agent: "main".into(),
            state: json!({"id": id, "version": 2}),
        };
        session.line(json!({"type": "metadata", "protocol_version": "1.5"}));
        session
    }

    /// Starts a subagent of this session, whose first message is `task`.
    pub fn subagent(&self, agent: &str, task: &str) -> Self {
        let mut child = Self::new(&self.log.id, &self.log.directory);
        (child.agent, child.log.clock_ms) = (agent.into(), self.log.clock_ms);
        child.message(task, json!({"kind": "system_trigger", "name": "subagent"}));
        child
    }

    /// Returns the session's folder, relative to the home.
    pub fn folder(&self) -> PathBuf {
        let (workspace, id) = (self.log.folder_name(), &self.log.id);
        format!(".kimi-code/sessions/wd_{workspace}/{id}").into()
    }

    /// Adds a record, with the next time.
    pub fn record(&mut self, record: Value) -> &mut Self {
        let time = self.log.tick();
        self.line(with_fields(record, json!({"time": time})))
    }

    /// Adds a message with the role `user`. `origin` says who really wrote it.
    pub fn message(&mut self, text: &str, origin: Value) -> &mut Self {
        let content = json!([{"type": "text", "text": text}]);
        let message = json!({"role": "user", "content": content, "origin": origin});
        self.record(json!({"type": "context.append_message", "message": message}))
    }

    /// Adds an event of the agent's loop, such as the start of a step or a tool call.
    pub fn event(&mut self, event: Value) -> &mut Self {
        self.record(json!({"type": "context.append_loop_event", "event": event}))
    }

    /// Adds a streamed piece of a reply.
    pub fn part(&mut self, text: &str) -> &mut Self {
        self.event(json!({"type": "content.part", "part": {"type": "text", "text": text}}))
    }

    /// Adds the record with which Kimi Code undoes the last `count` turns.
    pub fn undo(&mut self, count: u32) -> &mut Self {
        self.record(json!({"type": "context.undo", "count": count}))
    }
}

impl SessionBuilder for Kimi {
    fn log(&mut self) -> &mut PendingLog {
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
        let id = format!("call_{}", self.log.clock_ms);
        self.event(json!({"type": "tool.call", "toolCallId": id, "name": name, "args": args}));
        let result = json!({"output": output, "isError": failed});
        self.event(json!({"type": "tool.result", "toolCallId": id, "result": result}))
    }

    fn save(&mut self, home: &Home) {
        if self.agent == "main" {
            let cwd = json!({"cwd": home.path(&self.log.directory)});
            let state = with_fields(self.state.clone(), cwd).to_string();
            home.write(self.folder().join("state.json"), state);
        }
        let records = self.log.take(home);
        if !records.is_empty() {
            home.append(self.path(), records);
        }
    }
}

/// Builds a Claude Code session.
pub struct Claude {
    log: PendingLog,
    /// The id of the record that the next one follows. Set it to an earlier id to rewind.
    pub leaf: Option<String>,
    /// Fields that are added to every later record, such as `gitBranch`.
    pub fields: Value,
}

impl Claude {
    pub fn new(id: &str, directory: impl AsRef<Path>) -> Self {
        Self {
            log: PendingLog::new(id, directory.as_ref()),
            leaf: None,
            fields: json!({"sessionId": id, "cwd": "{cwd}", "gitBranch": "main"}),
        }
    }

    /// Adds a record that follows [`Self::leaf`], with a new id and the next time.
    pub fn record(&mut self, record: Value) -> &mut Self {
        let time = Timestamp::from_millisecond(self.log.tick()).unwrap();
        let uuid = format!("{}-{}", self.log.id, time.as_second());
        let parent = self.leaf.replace(uuid.clone());
        let chain = json!({"parentUuid": parent, "uuid": uuid, "timestamp": time});
        self.line(with_fields(with_fields(chain, self.fields.clone()), record))
    }

    pub fn message(&mut self, role: &str, content: Value) -> &mut Self {
        self.record(json!({"type": role, "message": {"role": role, "content": content}}))
    }
}

impl SessionBuilder for Claude {
    fn log(&mut self) -> &mut PendingLog {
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
        let id = format!("toolu_{}", self.log.clock_ms);
        let call = json!({"type": "tool_use", "id": id, "name": name, "input": args});
        let result = json!({
            "type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed,
        });
        self.message("assistant", json!([call]))
            .message("user", json!([result]))
    }
}
