//! Works out what was done across sessions and what is still open, as plain data. It serves
//! `deja recap`, `deja wip`, `deja brief` and `deja show --outline`.

mod brief;
mod open_work;
mod period;
mod recap;
mod session_work;
mod sessions;
mod turn_list;
mod wip;

pub use brief::Brief;
pub use recap::Recap;
pub use session_work::{SessionWork, Task};
pub use turn_list::TurnList;
pub use wip::Wip;
