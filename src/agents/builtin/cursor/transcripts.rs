//! `projects/<folder>/agent-transcripts/<chat>/<chat>.jsonl`: the messages that the model saw, as
//! the command line's database has them too.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::{LenientString, folder_name};
use crate::agents::kit::markup;
use crate::agents::{Discovery, Event, Format, Framing, Reader, Source};
use crate::model::{Role, SessionKind};

const FOLDER: &str = "agent-transcripts";

pub struct Transcripts;

impl Format for Transcripts {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(&store.join("projects"), |project, found| {
            found.add_logs_in(&project.join(FOLDER), 2, &|name| {
                name.strip_suffix(".jsonl")
            });
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Messages::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        if folder_name(&source.log, 1) == "subagents" {
            events.push(Event::Parent(
                SessionKind::Subagent,
                folder_name(&source.log, 2),
            ));
        }
        let transcripts = source.log.ancestors().find(|f| f.ends_with(FOLDER));
        let slug = transcripts.map(|folder| folder_name(folder, 1));
        let directory = slug.and_then(|slug| directory(&slug));
        events.extend(directory.map(|path| Event::Directory(path.to_string_lossy().into_owned())));
        Ok(())
    }
}

/// A project's name is its path with a dash for all but letters and digits, so only the disk can
/// tell which path that was.
fn directory(slug: &str) -> Option<PathBuf> {
    match slug.split_once('-').filter(|_| cfg!(windows)) {
        Some((drive, rest)) => below(format!("{}:\\", drive.to_uppercase()).as_ref(), rest),
        None => below("/".as_ref(), slug),
    }
}

fn below(folder: &Path, slug: &str) -> Option<PathBuf> {
    folder.read_dir().ok()?.flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        match slug.strip_prefix(&name).filter(|_| !name.is_empty())? {
            "" => Some(entry.path()).filter(|path| path.is_dir()),
            rest => below(&entry.path(), rest.strip_prefix('-')?),
        }
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Said {
    role: LenientString,
    content: Content<ContentBlock>,
    message: Option<Box<Said>>,
}

#[derive(Default)]
pub struct Messages {
    /// Only a prompt tells the time, in its text.
    time: Option<Timestamp>,
}

impl Messages {
    pub fn message(&mut self, said: Said, events: &mut Vec<Event>) {
        let content = said.message.map_or(said.content, |inner| inner.content);
        match &*said.role {
            "user" => {
                let text = content.emit_tool_results(self.time, events);
                self.prompt(&text, events);
            }
            "assistant" | "tool" => {
                for block in content.into_blocks() {
                    events.extend(self.reply(block));
                }
            }
            _ => {}
        }
    }

    fn prompt(&mut self, text: &str, events: &mut Vec<Event>) {
        let (context, query) = match text.split_once("<user_query>") {
            Some((context, rest)) => (context, rest.rsplit_once("</user_query>").map(|q| q.0)),
            None if text.starts_with("<user_info>") => (text, None),
            None => ("", Some(markup::trim_elements(text, &["system_reminder"]))),
        };
        let workspace = context
            .lines()
            .find_map(|l| l.strip_prefix("Workspace Path: "));
        events.extend(workspace.map(|path| Event::Directory(path.to_owned())));
        self.time = markup::element_text(context, "timestamp")
            .and_then(time)
            .or(self.time);
        events.extend(Event::prompt(
            None,
            query.unwrap_or_default().trim(),
            self.time,
        ));
    }

    fn reply(&self, block: ContentBlock) -> Option<Event> {
        if matches!(block.block_kind(), BlockKind::Text) {
            // It stands for thinking that was left out.
            let text = block.text.trim_end().trim_end_matches("[REDACTED]");
            return Event::text_message(Role::Assistant, text.trim_end(), self.time);
        }
        let mut event = block.into_event(self.time)?;
        if let Event::Message(output) = &mut event
            && output.role == Role::ToolOutput
            && let Some(code) = output.text.strip_prefix("Exit code: ")
        {
            output.is_error |= !code.starts_with('0');
        }
        Some(event)
    }
}

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        self.message(serde_json::from_str(record)?, events);
        Ok(())
    }
}

/// `Sunday, Jul 26, 2026, 1:06 PM (UTC+5:30)`.
fn time(text: &str) -> Option<Timestamp> {
    let (clock, offset) = text.split_once(", ")?.1.split_once(" (UTC")?;
    let clock = Timestamp::strptime("%b %d, %Y, %I:%M %p %z", format!("{clock} +0000")).ok()?;
    let offset = offset.strip_suffix(')')?;
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
    let number = |digits: &str| i64::from(digits.parse::<i8>().unwrap_or(0));
    let sign = if hours.starts_with('-') { -1 } else { 1 };
    let offset = SignedDuration::from_mins(number(hours) * 60 + sign * number(minutes));
    clock.checked_sub(offset).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_tells_the_time_in_its_own_zone() {
        for (text, utc) in [
            (
                "Sunday, Jul 26, 2026, 1:06 PM (UTC+3)",
                "2026-07-26T10:06:00Z",
            ),
            (
                "Friday, Jan 2, 2026, 12:10 AM (UTC-3:30)",
                "2026-01-02T03:40:00Z",
            ),
            ("Friday, Jan 2, 2026, 9:00 AM (UTC)", "2026-01-02T09:00:00Z"),
        ] {
            assert_eq!(time(text), utc.parse().ok());
        }
    }

    #[test]
    fn a_projects_name_is_matched_against_the_disk() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["my/other", "my shop/v1.2"] {
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let found = below(root.path(), "my-shop-v1-2");
        assert_eq!(found, Some(root.path().join("my shop/v1.2")));
        assert_eq!(below(root.path(), "my-shop-gone"), None);
    }
}
