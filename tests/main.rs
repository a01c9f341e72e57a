//! Drives the real `deja` in temporary homes. One binary, so one link step.

#![cfg(unix)]

mod support;

mod agents;
mod answers;
mod archive;
mod blame;
mod claude;
mod codex;
mod command_line;
mod conformance;
mod damaged_sources;
mod doctor;
mod forget;
mod hooks;
mod incremental;
mod install;
mod kimi;
mod mcode;
mod mcp;
#[cfg(feature = "minimax")]
mod minimax;
mod notes;
mod privacy;
mod projects;
mod reference;
mod resume;
mod resume_elsewhere;
mod rewritten_sources;
mod screen;
mod search;
mod stats;
mod sync;
mod view;
mod wiring;
