//! Usage statistics of the archived sessions, for `deja stats` and the statistics page.

mod calendar;
mod collect;
mod cost;
mod figure;
pub mod format_numbers;
mod recall;
mod report;
mod session;
mod summaries;

pub use calendar::ActivityCalendar;
pub use collect::collect_stats;
pub use cost::{Cost, CostReport};
pub use figure::Figure;
pub use recall::RecallStats;
pub use report::{BreakdownRow, Dimension, Stats};
