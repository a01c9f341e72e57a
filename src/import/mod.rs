//! Imports sessions from files: deja's own JSON lines, and the batches that its predecessor deja-vu
//! exports.

mod deja_vu_batches;
mod fields;
mod json_lines;
mod line_reader;
mod run;

pub use deja_vu_batches::import_deja_vu_batches;
pub use json_lines::import_json_lines;
