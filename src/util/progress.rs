//! How long work tells of itself. The library never prints.

pub trait Progress: Sync {
    fn start(&self, _stage: &'static str, _total: u64) {}
    fn advance(&self, _amount: u64) {}
    fn warn(&self, _message: &str) {}
}

pub struct SilentProgress;

impl Progress for SilentProgress {}
