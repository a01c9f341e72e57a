//! Tool calls in the shape of OpenAI's API: `{"id": …, "function": {"name": …, "arguments": …}}`.
//!
//! The two types are not interchangeable, because they archive incomplete calls differently:
//!
//! | In the record | [`ToolCall`] | [`FunctionCall`] |
//! |---|---|---|
//! | No arguments | `null` | `""` |
//! | An empty id | `""` | No id |
//! | An id or a name that is a number | An error | Its text |
//! | No `function` | The fields beside the id | An empty name |

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::lenient_serde::LenientString;
use super::tool_calls;
use crate::agents::api::Event;

/// A call whose name and arguments are either under `function` or beside its id.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    #[serde(alias = "call_id", alias = "callId")]
    id: Option<String>,
    name: String,
    /// The arguments are an object, or JSON in a string.
    #[serde(alias = "args")]
    arguments: Value,
    function: Option<Box<ToolCall>>,
}

impl ToolCall {
    pub fn into_event(self, time: Option<Timestamp>) -> Event {
        let (name, arguments) = match self.function {
            Some(function) => (function.name, function.arguments),
            None => (self.name, self.arguments),
        };
        tool_calls::call_event(&name, self.id.as_deref(), arguments, time)
    }
}

/// A call whose arguments are kept as text, so that a reader can append to them as they stream in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FunctionCall {
    pub id: LenientString,
    pub function: Function,
}

/// The `function` object of a [`FunctionCall`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function {
    name: LenientString,
    /// The arguments are JSON in a string.
    pub arguments: LenientString,
}

impl FunctionCall {
    pub fn into_event(self, time: Option<Timestamp>) -> Event {
        let Function { name, arguments } = self.function;
        let id = self.id.non_empty();
        tool_calls::call_event(&name, id.as_deref(), Value::String(arguments.0), time)
    }
}
