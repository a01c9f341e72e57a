//! A temporary home to run `deja` in, and the agents' files to put there.

mod home;
mod output;
mod recording;
mod sessions;

pub use home::{DEJA, Home};
pub use output::Output;
pub use recording::Recording;
pub use sessions::{Claude, Kimi, Session};
