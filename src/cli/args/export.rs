//! The arguments that `deja share` and `deja export` have in common: a session and a destination.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::session::SessionArgs;
use crate::app::App;
use crate::cli::output::file::write_file;
use crate::cli::output::progress::TerminalProgress;
use crate::cli::ui::Ui;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::env::Env;
use crate::util::text::escape_controls;

/// Which session to export, and where to write it.
#[derive(clap::Args, Debug)]
pub struct SessionExportArgs {
    #[command(flatten)]
    session: SessionArgs,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Overwrite the output file if it exists
    #[arg(long, requires = "out")]
    force: bool,
}

impl SessionExportArgs {
    /// Finds the session, and has `render` write it to the file, the pager or the pipe.
    pub fn write_with(
        &self,
        ui: &mut Ui,
        env: &Env,
        render: impl Fn(&History, &SessionRow, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let app = App::open(env)?;
        let history = app.fresh_history(&TerminalProgress::new())?;
        let row = self.session.find(&history)?;
        let write = |out: &mut dyn Write| render(&history, row, out);
        match &self.out {
            Some(path) => write_file(&env.absolute_path(path), self.force, write),
            None if io::stdout().is_terminal() => {
                ui.start_pager(env);
                write(&mut EscapingWriter(ui))
            }
            None => write(&mut io::stdout().lock()),
        }
    }
}

/// Escapes control characters, so that a transcript cannot send commands to the terminal. Each
/// write must hold whole UTF-8 characters, as those of `write!` do.
struct EscapingWriter<'a>(&'a mut Ui);

impl Write for EscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        self.0.write_all(escape_controls(&text).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
