//! VS Code's log of changes to a session's JSON. Any line can change any request, so the turns
//! are known only at its end.

use serde::Deserialize;
use serde::de::Error;
use serde_json::Value;

use super::requests;
use crate::agents::{Event, Reader};

const INITIAL: u8 = 0;
const SET: u8 = 1;
const PUSH: u8 = 2;
const DELETE: u8 = 3;

#[derive(Deserialize)]
struct Mutation {
    kind: u8,
    /// Names and positions, from the top.
    #[serde(default)]
    k: Vec<Value>,
    #[serde(default)]
    v: Value,
    /// The length that a list is cut to before the push.
    i: Option<usize>,
}

#[derive(Default)]
pub struct Replay {
    session: Value,
}

impl Replay {
    /// A field that is missing is made; a position is not, so a log cannot ask for much memory.
    fn at(&mut self, path: &[Value]) -> Option<&mut Value> {
        path.iter()
            .try_fold(&mut self.session, |value, step| match step {
                Value::String(name) => {
                    Some(value.as_object_mut()?.entry(name).or_insert(Value::Null))
                }
                position => value.get_mut(usize::try_from(position.as_u64()?).ok()?),
            })
    }

    fn apply(&mut self, Mutation { kind, k, v, i }: Mutation) -> Option<()> {
        match (kind, self.at(&k)?) {
            (INITIAL | SET, place) => *place = v,
            (DELETE, place) => *place = Value::Null,
            (PUSH, place) => {
                let [mut list, more] = [place.take(), v].map(|list| match list {
                    Value::Array(items) => items,
                    _ => Vec::new(),
                });
                list.truncate(i.unwrap_or(usize::MAX));
                list.extend(more);
                *place = list.into();
            }
            _ => return None,
        }
        Some(())
    }
}

impl Reader for Replay {
    fn read(&mut self, record: &str, _: &mut Vec<Event>) -> serde_json::Result<()> {
        let applied = self.apply(serde_json::from_str(record)?);
        applied.ok_or_else(|| Error::custom("the change does not fit the session"))
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        let list = self.session.get_mut("requests").map(Value::take);
        requests::session(&self.session, events);
        let Some(Value::Array(list)) = list else {
            return;
        };
        let count = list.len();
        for (number, request) in list.into_iter().enumerate() {
            requests::request(&request, number + 1 == count, events);
        }
    }
}
