//! Progress reporting for long operations. The library never prints, so the caller decides how to
//! show it.

/// Receives the progress and warnings of a long operation, possibly from several threads.
pub trait Progress: Sync {
    /// Begins a stage that has `total` units of work.
    fn start(&self, _stage: &'static str, _total: u64) {}
    /// Reports that `amount` more units of the current stage are done.
    fn advance(&self, _amount: u64) {}
    /// Reports a problem that does not stop the operation.
    fn warn(&self, _message: &str) {}
}

/// A [`Progress`] that discards everything.
pub struct SilentProgress;

impl Progress for SilentProgress {}
