//! Replays VS Code's log of changes to a chat session's JSON document. Any line can change any
//! request, so the turns are known only at the end of the log.

use serde::Deserialize;
use serde::de::Error;
use serde_json::Value;

use super::requests;
use crate::agents::api::{AssembledRecord, Event, Reader};

// The values of `Mutation::kind`.
const KIND_INITIAL: u8 = 0;
const KIND_SET: u8 = 1;
const KIND_PUSH: u8 = 2;
const KIND_DELETE: u8 = 3;

/// One line of the log: a change to one value of the session's document.
#[derive(Deserialize)]
struct Mutation {
    kind: u8,
    /// The field names and list positions that lead from the top of the document to the value.
    #[serde(default, rename = "k")]
    path: Vec<Value>,
    /// The new value or, for a push, the items to append.
    #[serde(default, rename = "v")]
    value: Value,
    /// The length to which a push first truncates the list.
    #[serde(rename = "i")]
    truncate_to: Option<usize>,
}

/// Applies every mutation in memory, and emits the session's events when the log ends.
#[derive(Default)]
pub struct MutationLogReader {
    session: Value,
}

impl Reader for MutationLogReader {
    fn read(&mut self, record: &str, _: &mut Vec<Event>) -> serde_json::Result<()> {
        let applied = self.apply(serde_json::from_str(record)?);
        applied.ok_or_else(|| Error::custom("the change does not fit the session"))
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        let all_requests = self.session.get_mut("requests").map(Value::take);
        requests::read_session(&self.session, events);
        let Some(Value::Array(all_requests)) = all_requests else {
            return;
        };
        let count = all_requests.len();
        for (index, request) in all_requests.into_iter().enumerate() {
            let is_last = index + 1 == count;
            requests::read_request(&request, is_last, events);
        }
    }

    fn assembled_records(&self) -> Vec<AssembledRecord> {
        let all_requests = self.session["requests"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let assemble = |(index, request): (usize, &Value)| {
            let (json, mut events) = (request.to_string(), Vec::new());
            requests::read_request(request, index + 1 == all_requests.len(), &mut events);
            AssembledRecord { json, events }
        };
        all_requests.iter().enumerate().map(assemble).collect()
    }
}

impl MutationLogReader {
    /// Returns `None` if the mutation's kind is unknown or its path does not fit the document.
    fn apply(&mut self, mutation: Mutation) -> Option<()> {
        let target = self.value_at(&mutation.path)?;
        *target = match mutation.kind {
            KIND_INITIAL | KIND_SET => mutation.value,
            KIND_DELETE => Value::Null,
            KIND_PUSH => {
                let mut items = into_items(target.take());
                items.truncate(mutation.truncate_to.unwrap_or(usize::MAX));
                items.extend(into_items(mutation.value));
                items.into()
            }
            _ => return None,
        };
        Some(())
    }

    /// Follows a path into the document. A missing field is created. A missing list position is
    /// not, so that one line of a log cannot demand a lot of memory.
    fn value_at(&mut self, path: &[Value]) -> Option<&mut Value> {
        let mut value = &mut self.session;
        for step in path {
            value = match step {
                Value::String(name) => value.as_object_mut()?.entry(name).or_insert(Value::Null),
                position => value.get_mut(usize::try_from(position.as_u64()?).ok()?)?,
            };
        }
        Some(value)
    }
}

/// Returns the items of a list. Any other value has none.
fn into_items(list: Value) -> Vec<Value> {
    match list {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}
