//! Changes the labels of sessions: names, stars, pins and tags. The index adds the changes up, and
//! each session's row has the result.

mod edit;
mod validate;
mod writer;

pub use edit::{EditReport, LabelEdit, edit_labels};
