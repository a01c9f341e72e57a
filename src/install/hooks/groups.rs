//! Hooks in JSON, as a list of groups under each event.

use anyhow::Result;
use serde_json::json;

use super::{Entry, Format, Obstacle};
use crate::harness::wiring::HookGroups;
use crate::install::json::At::{self, Index, Key};
use crate::install::json::Json;

const HOOKS: At = Key("hooks");

struct Place {
    entry: Entry,
    group: usize,
    hook: usize,
}

fn command_path(event: &str, group: usize, hook: usize) -> [At<'_>; 6] {
    let (event, command) = (Key(event), Key("command"));
    [HOOKS, event, Index(group), HOOKS, Index(hook), command]
}

fn places(json: &Json) -> Vec<Place> {
    let mut places = Vec::new();
    for event in json.keys(&[HOOKS]) {
        for group in 0..json.count(&[HOOKS, Key(&event)]) {
            for hook in 0..json.count(&[HOOKS, Key(&event), Index(group), HOOKS]) {
                if let Some(command) = json.get(&command_path(&event, group, hook)) {
                    let event = event.clone();
                    let entry = Entry { event, command };
                    places.push(Place { entry, group, hook });
                }
            }
        }
    }
    places
}

impl Format for HookGroups {
    fn entries(&self, text: &str) -> Result<Vec<Entry>> {
        let places = places(&Json::parse(text)?);
        Ok(places.into_iter().map(|place| place.entry).collect())
    }

    fn set_command(&self, text: &str, index: usize, command: &str) -> Result<String> {
        let mut json = Json::parse(text)?;
        let Place { entry, group, hook } = places(&json).swap_remove(index);
        json.set(&command_path(&entry.event, group, hook), json!(command))?;
        Ok(json.into_text())
    }

    fn remove(&self, text: &str, index: usize) -> Result<String> {
        let mut json = Json::parse(text)?;
        let Place { entry, group, hook } = places(&json).swap_remove(index);
        let (event, group) = (Key(&entry.event), Index(group));
        if json.count(&[HOOKS, event, group, HOOKS]) == 1 {
            // The group's matcher has no use without a hook.
            json.remove(&[HOOKS, event, group]);
        } else {
            json.remove(&[HOOKS, event, group, HOOKS, Index(hook)]);
        }
        Ok(json.into_text())
    }

    fn add(&self, text: &str, entries: &[Entry], timeout: u64) -> Result<String> {
        let mut json = Json::parse(text)?;
        for Entry { event, command } in entries {
            let end = Index(json.count(&[HOOKS, Key(event)]));
            let hook = json!({"type": "command", "command": command, "timeout": timeout});
            json.set(&[HOOKS, Key(event), end], json!({"hooks": [hook]}))?;
        }
        Ok(json.into_text())
    }

    fn obstacles(&self, text: &str) -> Result<Vec<Obstacle>> {
        let json = Json::parse(text)?;
        let switch = self
            .off_switch
            .filter(|key| json.get(&[Key(key)]) == Some(true));
        Ok(Vec::from_iter(switch.map(|key| Obstacle {
            what: format!("`{key}` turns every hook off"),
            fix: format!("remove `{key}`"),
        })))
    }
}
