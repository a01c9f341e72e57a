//! CodeWhale, once DeepSeek TUI: `sessions/<session>.json`. Its messages have no times.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::markup;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, SessionKind};

pub const AGENT: Agent = Agent {
    home: &["$CODEWHALE_HOME", "~/.codewhale"],
    stores: &[
        "$DEJA_CODEWHALE_ROOT",
        "$CODEWHALE_HOME/sessions",
        "<home>/sessions",
        "~/.deepseek/sessions",
    ],
    resume_template: &["codewhale", "--resume", "{id}"],
    ..Agent::new(
        "codewhale",
        "CodeWhale",
        &CodeWhale,
        EvidenceGrade::Source,
        "0.9.10",
    )
};

const BOOKKEEPING: [&str; 2] = ["offline_queue", "session_boot_owners"];
const SUMMARY: &str = "Another language model started to solve this problem";

struct CodeWhale;

impl Format for CodeWhale {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_logs_in(store, 0, &|name| {
            let id = name.strip_suffix(".json")?;
            (!id.contains('.') && !BOOKKEEPING.contains(&id)).then_some(id)
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["messages"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages { copies: 0 }))
    }
}

#[derive(Deserialize)]
struct Record {
    metadata: Option<Metadata>,
    #[serde(flatten)]
    chat: ChatMessage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    title: Option<String>,
    workspace: Option<String>,
    created_at: LenientTime,
    updated_at: LenientTime,
    parent_session_id: Option<String>,
    forked_from_message_count: Option<usize>,
}

struct Messages {
    /// How many of the messages to come a fork has copied.
    copies: usize,
}

fn typed(text: &str) -> &str {
    let text = markup::trim_elements(text, &["turn_meta"]);
    let generated = ["<codewhale:", "[Codewhale restored "];
    match generated.iter().any(|lead| text.starts_with(lead)) {
        true => "",
        false => text,
    }
}

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Record { metadata, chat } = serde_json::from_str(record)?;
        if let Some(session) = metadata {
            self.copies = session.forked_from_message_count.unwrap_or(0);
            let parent = session.parent_session_id;
            events.extend(parent.map(|id| Event::Parent(SessionKind::Fork, id)));
            events.extend(session.title.map(Event::Title));
            events.extend(session.workspace.map(Event::Directory));
            events.extend(session.created_at.0.map(Event::Started));
            events.extend(session.updated_at.0.map(Event::Updated));
            return Ok(());
        }
        match chat.text().split_once('\n') {
            Some((lead, summary)) if lead.starts_with(SUMMARY) => {
                events.extend(Event::text_message(Role::Summary, summary.trim(), None));
            }
            _ => chat.emit_events(None, None, typed, events),
        }
        events.extend((self.copies == 1).then_some(Event::TurnsInherited));
        self.copies = self.copies.saturating_sub(1);
        Ok(())
    }
}
