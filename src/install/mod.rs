//! Adds deja to an agent's config files and removes it again, as the agent's wiring describes.
//!
//! The files belong to the user, so every edit replaces a range of text and leaves all other bytes
//! as they are. Start at [`Installer`]; the module `entry` picks the editor for each file format,
//! and `verify` checks its result.

mod binary;
mod check;
mod entry;
mod entry_step;
mod file;
mod hooks;
mod installer;
mod json;
mod json_server;
mod json_switch;
mod legacy_guidance;
#[cfg(feature = "minimax")]
mod minimax;
#[cfg(feature = "minimax")]
mod minimax_default_model;
mod skill;
mod step;
mod text;
pub mod timer;
mod toml_document;
mod toml_rule;
mod toml_server;
mod undo_record;
mod variables;
mod verify;
mod yaml_block;
mod yaml_document;
mod yaml_list;
mod yaml_server;

pub use check::{WiringStatus, check_wiring};
pub use file::FileEdit;
pub use installer::{InstallOptions, Installer};
pub use step::{InstallStep, StepOutcome};
