//! All that differs between Linux, macOS and Windows.
//!
//! `unix` and `windows` make the system calls, and have the same functions. The other modules hold
//! the decisions, and are compiled and tested on every system. The paths at which agents keep their
//! files are in `agents/api/store_paths.rs`.

mod files_in_use;
mod paths;
mod processes;
mod programs;
mod shells;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use files_in_use::{is_set_aside, persist, remove, remove_set_aside, rename_folder};
pub use paths::{
    abbreviate_home, ignores_case, is_rooted, is_valid_file_name, is_windows_path,
    is_written_as_path, long_path, real_path, with_forward_slashes, without_slash_before_drive,
    without_verbatim_prefix,
};
pub use processes::ProcessList;
pub use programs::{command_for, find_program};
pub use shells::{HookShell, UserShell};
pub use system::*;

/// The variables that keep git from reading the user's and the system's settings. Git for Windows
/// knows `/dev/null` too.
pub const NO_GIT_CONFIG: [(&str, &str); 3] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_COUNT", "0"),
];
