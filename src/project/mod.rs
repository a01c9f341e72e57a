//! Decides which project a directory belongs to, and which of the archive's repositories are the
//! same project.

mod checkout;
mod groups;
mod identity;

pub use checkout::GitCheckout;
pub use groups::group_projects;
pub use identity::{ProjectIdentity, find_or_create_by_name, portable_path};
