//! The text styles of the command line. In a format string, `{BOLD}` turns a style on and
//! `{BOLD:#}` turns it off.

use anstyle::{AnsiColor, Style};

/// The style of ids and turn numbers.
pub const ID: Style = AnsiColor::Yellow.on_default();
/// The style of names, such as a project's or a machine's.
pub const NAME: Style = AnsiColor::Cyan.on_default();
/// The style of success and of added lines.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// The style of errors and of removed lines.
pub const BAD: Style = AnsiColor::Red.on_default();
/// The style of the words that matched a search.
pub const MATCH: Style = AnsiColor::Red.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const PLAIN: Style = Style::new();
