//! The `deja` tool. Its schema is sent with every request to the model, so it is kept small.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use crate::history::{History, SessionFilter};
use crate::recall::{self, RecallText, journal};
use crate::util::dates;
use crate::util::env::Env;
use crate::util::progress::SilentProgress;
use crate::{agents, answers, notes};

pub fn description() -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {
            "mode": {"type": "string", "enum": ["recall", "context", "show", "handoff", "orient", "fix", "how", "files", "blame", "remember"]},
            "q": {"type": "string", "description": "A question, keywords or error text; a session id, a path or a note"},
            "project": {"type": "string"},
            "harness": {"type": "string"},
            "limit": {"type": "integer"},
            "offset": {"type": "integer"},
            "turn": {"type": "integer"},
        },
        "required": ["mode"],
    });
    let about = "The user's past coding-agent sessions. Use it before debugging or deciding \
        something that may have come up before. recall: search. context: digest of one session. \
        show: read a session, by offset or turn. handoff: take over the latest or a given session. \
        orient: this project's recent work. fix: what cured this error. how: commands that worked. \
        files: files a topic touched. blame: who wrote path[:line] or a commit, and why. \
        remember: save a note for later sessions.";
    Tool::new(
        "deja",
        about,
        schema.as_object().cloned().unwrap_or_default(),
    )
    .with_annotations(
        ToolAnnotations::new()
            .read_only(false)
            .destructive(false)
            .open_world(false),
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Recall,
    Context,
    Show,
    Handoff,
    Orient,
    Fix,
    How,
    Files,
    Blame,
    Remember,
}

impl Mode {
    fn usual_limit(self) -> usize {
        match self {
            Self::Fix => 3,
            Self::How => 8,
            Self::Files | Self::Blame => 10,
            _ => 5,
        }
    }
}

pub struct Call {
    name: String,
    mode: Mode,
    subject: String,
    project: Option<String>,
    harness: Option<String>,
    limit: usize,
    since: Option<Timestamp>,
    tags: Vec<String>,
    everywhere: bool,
    offset: usize,
    turn: Option<usize>,
}

impl Call {
    /// Each mode also answers as a tool of its own name.
    pub fn parse(tool: &str, args: JsonObject) -> Result<Self, String> {
        let text = |name: &str| match args.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|t| !t.is_empty())),
            Some(_) => Err(format!("{name} must be a string")),
        };
        // Models often quote their numbers.
        let number = |name: &str| match args.get(name).filter(|value| !value.is_null()) {
            None => Ok(None),
            Some(value) => {
                let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
                let number = number.filter(|n| *n >= 0.0).map(|n| n as usize);
                number
                    .map(Some)
                    .ok_or(format!("{name} must be a whole number, 0 or more"))
            }
        };
        let name = if tool == "deja" {
            text("mode")?.ok_or("mode is missing")?
        } else {
            tool.to_owned()
        };
        let mode = match name.to_lowercase().as_str() {
            "recall" | "search" => Mode::Recall,
            "context" | "digest" | "recall_context" => Mode::Context,
            "show" => Mode::Show,
            "handoff" => Mode::Handoff,
            "orient" => Mode::Orient,
            "fix" => Mode::Fix,
            "how" => Mode::How,
            "files" => Mode::Files,
            "blame" => Mode::Blame,
            "remember" => Mode::Remember,
            _ => {
                return Err(format!(
                    "unknown tool or mode {name:?}; use recall, context, show, handoff, orient, fix, how, files, blame or remember"
                ));
            }
        };
        let names: &[&str] = match mode {
            Mode::Fix => &["error", "output", "stderr"],
            Mode::How => &["what", "command", "cmd"],
            Mode::Files => &["topic"],
            Mode::Blame => &["path", "file_path", "filepath", "file"],
            Mode::Remember => &["text", "fact", "note", "content"],
            _ => &["query", "session_id", "session", "id"],
        };
        let mut subjects = ["q"].iter().chain(names).chain(&["query"]);
        let subject = subjects
            .find_map(|name| text(name).transpose())
            .transpose()?;
        if subject.is_none() && !matches!(mode, Mode::Handoff | Mode::Orient) {
            return Err(format!(
                "{name} needs {}",
                if tool == "deja" { "q" } else { names[0] }
            ));
        }
        Ok(Self {
            subject: subject.unwrap_or_default(),
            project: text("project")?,
            harness: text("harness")?.map(|id| agents::find(&id).map_or(id, |h| h.id().to_owned())),
            limit: number("limit")?
                .filter(|n| *n > 0)
                .unwrap_or(mode.usual_limit())
                .min(10),
            since: text("since")?
                .map(|since| dates::parse_since(&since))
                .transpose()?,
            tags: args
                .get("tags")
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .filter_map(|tag| Some(tag.as_str()?.to_owned()))
                .collect(),
            everywhere: args.get("all") == Some(&Value::Bool(true)),
            offset: number("offset")?.unwrap_or(0),
            turn: number("turn")?.filter(|n| *n > 0),
            name,
            mode,
        })
    }

    pub fn answer(&self, history: &History) -> Result<String> {
        let env = &history.app.env;
        if self.mode == Mode::Remember {
            let (key, project) = notes::remember(
                history,
                &self.subject,
                self.project.as_deref(),
                &self.tags,
                &SilentProgress,
            )?;
            return Ok(format!(
                "Saved note {} in {}.",
                crate::util::text::truncate_bytes(key.id_without_prefix(), 8),
                project.name
            ));
        }
        let named = self
            .project
            .as_ref()
            .map(|name| history.projects_named(name));
        ensure!(
            named != Some(Vec::new()),
            "no project has that name; leave it out to search all"
        );
        let here = || match self.mode {
            Mode::Handoff | Mode::Orient => {
                Some(history.project_at(&env.cwd).into_iter().collect())
            }
            Mode::How | Mode::Files | Mode::Blame if !self.everywhere => {
                history.project_at(&env.cwd).map(|here| vec![here])
            }
            _ => None,
        };
        let filter = SessionFilter {
            projects: named.or_else(here),
            since: self.since,
            agent: self.harness.clone(),
            excluded_ids: agents::all()
                .iter()
                .filter_map(|agent| agent.running_session(env))
                .collect(),
            ..SessionFilter::default()
        };
        let session = || history.find(&self.subject, self.harness.as_deref());
        let (subject, limit, cited) = (&self.subject, self.limit, |found: Vec<_>| {
            recall::cite_answers(history, &found, &[])
        });
        let recalled = match self.mode {
            Mode::Fix => cited(answers::past_fixes(
                history, subject, &filter, limit, false,
            )?),
            Mode::How => cited(answers::working_commands(history, subject, &filter, limit)?),
            Mode::Files => cited(answers::files_for_topic(history, subject, &filter, limit)?),
            Mode::Blame => match answers::blame::blame(history, subject, &filter, limit)? {
                blamed if blamed.answers.is_empty() => {
                    return Ok(blamed.caveats[..blamed.caveats.len().min(20)].join("\n"));
                }
                blamed => recall::cite_answers(history, &blamed.answers, &blamed.caveats),
            },
            Mode::Remember => None,
            Mode::Recall => {
                recall::search_page(history, &self.subject, &filter, self.offset, self.limit)?
            }
            Mode::Context => recall::digest_of_best_match(history, &self.subject, &filter)?,
            Mode::Show => Some(recall::transcript_page(
                history,
                session()?,
                self.turn,
                self.offset,
            )?),
            Mode::Orient => recall::project_overview(history, &filter)?,
            Mode::Handoff if self.subject.is_empty() => {
                let latest = history.list(&filter)?.first().copied();
                Some(recall::session_digest(
                    history,
                    latest.context("this project has no earlier session")?,
                    None,
                )?)
            }
            Mode::Handoff => Some(recall::session_digest(history, session()?, None)?),
        };
        let Some(recalled) = recalled else {
            return Ok("No earlier session matches. Try other or fewer words.".to_owned());
        };
        note(env, &self.name, &recalled);
        Ok(recalled.text)
    }
}

pub fn note(env: &Env, what: &str, recalled: &RecallText) {
    // A journal that cannot be written is no reason to withhold the answer.
    let _ = journal::append(env, &format!("mcp {what}"), None, recalled);
}
