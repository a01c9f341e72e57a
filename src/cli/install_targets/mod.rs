//! The targets of `deja install` and `deja uninstall`: agents, the sync timer and the MiniMax
//! plugin.

pub mod agents;
#[cfg(feature = "minimax")]
pub mod minimax;
pub mod report;
pub mod timer;
