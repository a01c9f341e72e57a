//! Hooks in JSON, as a list under each event: of groups of hooks, or of the hooks themselves.

use anyhow::Result;
use serde_json::json;

use super::{HookBlocker, HookEditor, HookEntry};
use crate::agents::wiring::HookGroups;
use crate::install::json::JsonEditor;
use crate::install::json::PathSegment::{self, Index, Key};

const HOOKS: PathSegment = Key("hooks");
const VERSION: PathSegment = Key("version");

struct LocatedHook {
    entry: HookEntry,
    group: usize,
    hook: usize,
}

impl HookGroups {
    fn command_path<'a>(&self, event: &'a str, group: usize, hook: usize) -> Vec<PathSegment<'a>> {
        let mut path = vec![HOOKS, Key(event), Index(group)];
        path.extend([HOOKS, Index(hook)].into_iter().filter(|_| !self.is_flat));
        path.push(Key(self.keys[0]));
        path
    }

    fn group_size(&self, json: &JsonEditor, event: &str, group: usize) -> usize {
        match self.is_flat {
            true => 1,
            false => json.count(&[HOOKS, Key(event), Index(group), HOOKS]),
        }
    }

    fn places(&self, json: &JsonEditor) -> Vec<LocatedHook> {
        let mut places = Vec::new();
        for event in json.keys(&[HOOKS]) {
            for group in 0..json.count(&[HOOKS, Key(&event)]) {
                for hook in 0..self.group_size(json, &event, group) {
                    if let Some(command) = json.get(&self.command_path(&event, group, hook)) {
                        let event = event.clone();
                        let entry = HookEntry { event, command };
                        places.push(LocatedHook { entry, group, hook });
                    }
                }
            }
        }
        places
    }
}

impl HookEditor for HookGroups {
    fn entries(&self, text: &str) -> Result<Vec<HookEntry>> {
        let places = self.places(&JsonEditor::parse(text, self.allows_comments)?);
        Ok(places.into_iter().map(|place| place.entry).collect())
    }

    fn set_command(&self, text: &str, index: usize, command: &str) -> Result<String> {
        let mut json = JsonEditor::parse(text, self.allows_comments)?;
        let LocatedHook { entry, group, hook } = self.places(&json).swap_remove(index);
        json.set(
            &self.command_path(&entry.event, group, hook),
            json!(command),
        )?;
        Ok(json.into_text())
    }

    fn remove(&self, text: &str, index: usize) -> Result<String> {
        let mut json = JsonEditor::parse(text, self.allows_comments)?;
        let LocatedHook { entry, group, hook } = self.places(&json).swap_remove(index);
        let path = [HOOKS, Key(&entry.event), Index(group), HOOKS, Index(hook)];
        // A group's matcher has no use without a hook.
        let is_alone = self.group_size(&json, &entry.event, group) == 1;
        json.remove(if is_alone { &path[..3] } else { &path });
        if self.is_flat && json.count(&[]) == 1 {
            json.remove(&[VERSION]);
        }
        Ok(json.into_text())
    }

    fn add(&self, text: &str, entries: &[HookEntry], timeout: u64) -> Result<String> {
        let mut json = JsonEditor::parse(text, self.allows_comments)?;
        if self.is_flat && !json.has(&[VERSION]) {
            json.set(&[VERSION], json!(1))?;
        }
        for HookEntry { event, command } in entries {
            let end = Index(json.count(&[HOOKS, Key(event)]));
            let hook = json!({"type": "command", self.keys[0]: command, self.keys[1]: timeout});
            let item = if self.is_flat {
                hook
            } else {
                json!({"hooks": [hook]})
            };
            json.set(&[HOOKS, Key(event), end], item)?;
        }
        Ok(json.into_text())
    }

    fn obstacles(&self, text: &str) -> Result<Vec<HookBlocker>> {
        let json = JsonEditor::parse(text, self.allows_comments)?;
        let is_off = |(keys, off): &(&[&str], bool)| {
            json.get(&Vec::from_iter(keys.iter().map(|key| Key(key)))) == Some(*off)
        };
        let key = self
            .off_switch
            .filter(is_off)
            .map(|(keys, _)| keys.join("."));
        Ok(Vec::from_iter(key.map(|key| HookBlocker {
            what: format!("`{key}` turns every hook off"),
            fix: format!("remove `{key}`"),
        })))
    }
}
