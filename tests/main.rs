//! Drives the real `deja` in temporary homes. One binary, so one link step.

#![cfg(unix)]

mod support;

mod across;
mod agents;
mod answers;
mod archive;
mod blame;
mod claude;
mod codex;
mod command_line;
mod conformance;
mod damaged_sources;
mod doc_links;
mod doctor;
mod drift;
mod forget;
mod format_1;
mod hooks;
mod import;
mod incremental;
mod install;
mod kimi;
mod layers;
mod limits;
mod mcode;
mod mcp;
#[cfg(feature = "minimax")]
mod minimax;
mod notes;
mod planted;
mod privacy;
mod projects;
mod reference;
mod repair;
mod resume;
mod resume_elsewhere;
mod rewritten_sources;
mod screen;
mod search;
mod stats;
mod sync;
mod view;
mod wiring;
