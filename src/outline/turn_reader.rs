//! Builds the outline of a turn from its messages.

use serde_json::Value;

use super::commands::{self, CommandRun};
use super::prose::{self, Phrases, Words};
use super::reply;
use super::request::Request;
use super::todos::TodoUpdate;
use super::turn::{Edit, Ending, Remark, TurnOutline};
use crate::index::{DejaCallDetector, path_within};
use crate::model::{Message, Role, ToolClass};
use crate::util::shell;
use crate::util::text::{strip_recall_blocks, to_single_line, truncate_bytes};

pub(super) const STEP_BYTES: usize = 120;
const REMARK_BYTES: usize = 300;
/// An output says within this many bytes that its call was not carried out.
const NOTICE_BYTES: usize = 160;
/// At most this many calls wait for their outputs.
const MAX_OPEN_CALLS: usize = 256;

/// The user refused a call whose output starts with a line that has one of these.
const REFUSALS: Phrases = Phrases(
    "user doesnt want|user rejected|user denied|user declined|user cancelled|user dismissed|\
    rejected by the user|rejected by user|denied by the user|denied by user|cancelled by user|\
    cancelled by the user|user wants to revise|tool use was denied",
);
/// A call whose output starts with a line that has one of these was stopped, and did not fail.
const CANCELLATIONS: Phrases = Phrases(
    "tool_use_error|sibling tool call|was not run|permission to use|interrupted by user|\
    interrupted by the user|aborted by user|execution aborted|operation cancelled",
);

/// A tool call whose output has not been read yet.
struct OpenCall {
    message: Message,
    /// The position of the call's entry in `todo_updates`.
    todo_update: Option<usize>,
}

/// A dialog that has just closed. The user's next message is what they typed into it.
enum Dialog {
    Questions(Vec<String>),
    Refusal { step: String },
}

pub struct TurnReader<'a> {
    turn: TurnOutline,
    /// The session's directory.
    directory: &'a str,
    has_messages: bool,
    open_calls: Vec<OpenCall>,
    /// The update of a call that failed is removed again, which leaves `None`.
    todo_updates: Vec<Option<TodoUpdate>>,
    dialog: Option<Dialog>,
    deja_calls: DejaCallDetector,
}

impl<'a> TurnReader<'a> {
    pub fn new(number: usize, is_inherited: bool, directory: &'a str) -> Self {
        Self {
            turn: TurnOutline {
                number,
                is_inherited,
                ..TurnOutline::default()
            },
            directory,
            has_messages: false,
            open_calls: Vec::new(),
            todo_updates: Vec::new(),
            dialog: None,
            deja_calls: DejaCallDetector::default(),
        }
    }

    pub fn add(&mut self, message: Message) {
        self.turn.started = self.turn.started.or(message.time);
        self.turn.ended = message.time.or(self.turn.ended);
        self.turn.message_times.extend(message.time);
        if self.deja_calls.is_deja_activity(&message) {
            return;
        }
        match message.role {
            Role::User => self.add_prompt(strip_recall_blocks(&message.text).trim()),
            Role::Assistant => self.add_reply(&message),
            Role::Summary => self.add_summary(strip_recall_blocks(&message.text).trim()),
            Role::ToolCall => self.add_call(message),
            Role::ToolOutput => self.add_output(&message),
        }
        self.has_messages = true;
    }

    /// Returns whether the text of an output matters. Most are files and listings, which do not.
    pub fn needs_text(&self, output: &Message) -> bool {
        let mut calls = self.open_calls.iter().map(|call| &call.message);
        match output.class {
            _ if output.is_error => true,
            Some(ToolClass::Read | ToolClass::Edit | ToolClass::Write) => false,
            Some(ToolClass::Command) => calls
                .rfind(|call| call.call_id == output.call_id)
                .is_some_and(|call| commands::output_matters(&call.text)),
            Some(ToolClass::Other) | None => true,
        }
    }

    /// Records that the messages so far are copies of another session's.
    pub fn mark_as_copied(&mut self) {
        self.turn.copied_until = self.turn.ended;
    }

    pub fn finish(mut self) -> TurnOutline {
        let is_answered = self.turn.ending == Ending::Answered;
        // Some agents record no outputs. If the turn was finished, its calls were carried out.
        for call in std::mem::take(&mut self.open_calls) {
            if is_answered {
                self.add_changed_files(&call.message);
            }
        }
        if is_answered && reply::ends_with_announcement(&self.turn.reply) {
            self.turn.ending = Ending::Interrupted(None);
        }
        self.turn.todo_updates = self.todo_updates.into_iter().flatten().collect();
        self.turn
    }

    fn add_prompt(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let request = Request::from_prompt(text);
        let headline = request.headline(REMARK_BYTES);
        self.turn.ending = Ending::Unanswered(headline.clone());
        match self.dialog.take() {
            Some(Dialog::Questions(questions)) => self.add_answers(&questions, text),
            Some(Dialog::Refusal { step }) => self.turn.remarks.push(Remark::Refusal {
                step,
                reason: headline,
            }),
            None if self.turn.request.is_none() => self.turn.request = Some(request),
            None => self.turn.remarks.push(Remark::Interjection(request)),
        }
    }

    /// Pairs questions with their answers, which come one to a line.
    fn add_answers(&mut self, questions: &[String], text: &str) {
        let mut add = |question: &str, answer: &str| {
            self.turn.remarks.push(Remark::Answer {
                question: prose::one_line(question, REMARK_BYTES),
                answer: prose::one_line(answer, REMARK_BYTES),
            });
        };
        if text.lines().count() == questions.len() {
            for (question, answer) in questions.iter().zip(text.lines()) {
                add(question, answer);
            }
        } else {
            add(&questions.join(" "), &text.replace('\n', "; "));
        }
        self.turn.ending = Ending::Interrupted(None);
    }

    fn add_reply(&mut self, message: &Message) {
        self.dialog = None;
        let text = strip_recall_blocks(&message.text);
        if message.is_error {
            self.turn.ending = Ending::Failed(prose::one_line(&text, STEP_BYTES));
            return;
        }
        if text.trim().is_empty() {
            return;
        }
        text.trim().clone_into(&mut self.turn.reply);
        self.turn
            .remarks
            .push(Remark::Reply(self.turn.reply.clone()));
        self.turn.ending = match message.is_partial {
            true => Ending::Interrupted(None),
            false => Ending::Answered,
        };
    }

    fn add_summary(&mut self, text: &str) {
        // An approved plan opens a new context as a summary does, but it has a title.
        if !self.has_messages && text.starts_with("# ") {
            let plan = Request::from_plan(text);
            self.turn.ending = Ending::Unanswered(plan.headline(REMARK_BYTES));
            self.turn.request = Some(plan);
            return;
        }
        text.clone_into(&mut self.turn.summary);
        // The summary is the whole answer to a command that asks for one.
        if matches!(&self.turn.ending, Ending::Unanswered(prompt) if prompt.starts_with('/')) {
            self.turn.ending = Ending::Answered;
        }
    }

    fn add_call(&mut self, message: Message) {
        self.dialog = None;
        self.turn.tool_call_count += 1;
        let questions = questions_in(&message);
        if !questions.is_empty() {
            self.turn.ending = Ending::Asking(prose::one_line(&questions.join(" "), REMARK_BYTES));
        } else if let Some(plan) = plan_in(&message) {
            self.turn.ending = Ending::Proposing(plan.headline(STEP_BYTES));
        } else if self.turn.request.is_some() || !self.turn.reply.is_empty() {
            // Without either, the user ran the command, and expects no answer.
            self.turn.ending = Ending::Interrupted(Some(self.describe_step(&message)));
        }
        let todo_update = TodoUpdate::from_call(&message).map(|update| {
            self.todo_updates.push(Some(update));
            self.todo_updates.len() - 1
        });
        if self.open_calls.len() == MAX_OPEN_CALLS {
            let oldest = self.open_calls.remove(0);
            self.add_changed_files(&oldest.message);
        }
        self.open_calls.push(OpenCall {
            message,
            todo_update,
        });
    }

    fn add_output(&mut self, output: &Message) {
        let is_its_call = |call: &OpenCall| call.message.call_id == output.call_id;
        let Some(position) = self.open_calls.iter().rposition(is_its_call) else {
            return;
        };
        let OpenCall {
            message: call,
            todo_update,
        } = self.open_calls.remove(position);
        let questions = questions_in(&call);
        let plan = plan_in(&call);
        let may_be_refused = output.is_error || plan.is_some() || !questions.is_empty();
        let notice = truncate_bytes(&output.text, if may_be_refused { NOTICE_BYTES } else { 0 });
        let notice = Words::new(notice.lines().next().unwrap_or_default());
        let is_refused = notice.contains(REFUSALS);
        let has_succeeded = !output.is_error && !is_refused;

        if let Some(slot) = todo_update.map(|position| &mut self.todo_updates[position]) {
            match slot {
                Some(update) if has_succeeded => update.read_output(&output.text),
                _ => *slot = None,
            }
        }
        if !questions.is_empty() {
            self.dialog = Some(Dialog::Questions(questions));
        } else if is_refused {
            let step = plan.map_or_else(|| self.describe_step(&call), |_| "the plan".to_owned());
            self.dialog = Some(Dialog::Refusal { step });
        } else if let Some(plan) = plan.filter(|_| has_succeeded) {
            self.turn.remarks.push(Remark::Approval(plan));
            self.turn.ending = Ending::Interrupted(None);
        } else if call.class == Some(ToolClass::Command) {
            if !notice.contains(CANCELLATIONS) {
                self.add_command(&call, output);
            }
        } else if has_succeeded {
            self.add_changed_files(&call);
            self.todo_updates
                .extend(TodoUpdate::from_listing(output).map(Some));
        }
    }

    fn add_command(&mut self, call: &Message, output: &Message) {
        self.turn.commands.extend(CommandRun::new(call, output));
        if commands::makes_commits(&call.text) {
            let commits = commands::commits_in(&call.text, output);
            self.turn.commits.extend(commits);
        }
    }

    fn add_changed_files(&mut self, call: &Message) {
        if !matches!(call.class, Some(ToolClass::Edit | ToolClass::Write)) {
            return;
        }
        let mut paths = Vec::from_iter(call.changes.iter().map(|change| &*change.path));
        if paths.is_empty() {
            paths.extend(call.file_path());
        }
        for path in paths.into_iter().filter(|path| !path.is_empty()) {
            let file = path_within(path, self.directory).unwrap_or(path);
            if !self.turn.files.iter().any(|known| known == file) {
                self.turn.files.push(file.to_owned());
            }
            self.turn.edits.push(Edit {
                file: file.to_owned(),
                time: call.time,
            });
        }
    }

    /// Names a tool call, as in "a change to cart.py".
    fn describe_step(&self, call: &Message) -> String {
        let file = path_within(&call.text, self.directory).unwrap_or(&call.text);
        match call.class {
            Some(ToolClass::Command) => {
                let command = to_single_line(shell::bare_command(&call.text), STEP_BYTES);
                format!("`{command}`")
            }
            Some(ToolClass::Edit | ToolClass::Write) => {
                format!("a change to {}", to_single_line(file, STEP_BYTES))
            }
            Some(ToolClass::Read) => format!("reading {}", to_single_line(file, STEP_BYTES)),
            _ => format!("a call to {}", call.tool.as_deref().unwrap_or("a tool")),
        }
    }
}

/// Returns the questions that a call puts to the user.
fn questions_in(call: &Message) -> Vec<String> {
    let Some(args) = call
        .args
        .as_ref()
        .filter(|_| is_dialog_tool(call, &["ask", "question", "input"]))
    else {
        return Vec::new();
    };
    let forms = args["questions"]
        .as_array()
        .map_or(std::slice::from_ref(args), Vec::as_slice);
    let questions = forms.iter().filter_map(|form| form["question"].as_str());
    questions.map(str::to_owned).collect()
}

/// Returns the plan that a call asks the user to approve.
fn plan_in(call: &Message) -> Option<Request> {
    let plan = call.args.as_ref()?.get("plan").and_then(Value::as_str);
    plan.filter(|_| is_dialog_tool(call, &["exit"]))
        .map(Request::from_plan)
}

fn is_dialog_tool(call: &Message, name_parts: &[&str]) -> bool {
    let name = call.tool.as_deref().unwrap_or_default().to_lowercase();
    !name.starts_with("mcp") && name_parts.iter().any(|part| name.contains(part))
}
