//! The replies that a scenario queues for the scripted model.

use serde_json::Value;

/// One response of the model, whichever API it is sent through.
pub enum Reply {
    /// The model answers with this text, which ends the turn.
    Say(&'static str),
    /// The model calls the named tool with these arguments. The name may be `namespace/tool`.
    Call(&'static str, Value),
}
