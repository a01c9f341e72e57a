//! The terminal as commands see it: standard output with colours and a pager, and notes on
//! standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::process::{Child, Command, Stdio};

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use serde::Serialize;

use crate::util::env::Env;
use crate::util::text::escape_controls;

/// A narrower terminal counts as this wide, so callers can subtract their margins safely.
const MIN_WIDTH: usize = 40;

/// The output of one command. Text written to it loses its styles unless colour is on.
pub struct Ui {
    /// Standard output, or the pager's input once the pager runs.
    out: BufWriter<Box<dyn Write>>,
    colour: ColorChoice,
    pager: Option<Child>,
    /// Notes that wait until the pager has closed, since it would paint over them.
    pending_notes: Vec<String>,
    /// The command ends when nobody reads its output, as in `deja log | head`. Otherwise that
    /// output is dropped and the command goes on, so that it never stops halfway through a change.
    pub stops_at_closed_pipe: bool,
}

impl Ui {
    pub fn new() -> Self {
        let colour = AutoStream::choice(&io::stdout());
        Self {
            out: BufWriter::new(Box::new(AutoStream::new(io::stdout(), colour))),
            colour,
            pager: None,
            pending_notes: Vec::new(),
            stops_at_closed_pipe: false,
        }
    }

    /// Returns the terminal's width in columns, or `None` if the output is piped.
    pub fn width(&self) -> Option<usize> {
        let (width, _) = terminal_size::terminal_size_of(io::stdout())?;
        Some(usize::from(width.0).max(MIN_WIDTH))
    }

    /// Sends all further output through the user's pager, as git does. Nothing changes if the
    /// output is piped or the pager cannot be started.
    pub fn start_pager(&mut self, env: &Env) {
        let command = env.var("DEJA_PAGER").or(env.var("PAGER")).unwrap_or("less");
        let words = shlex::split(command).unwrap_or_default();
        let Some((program, args)) = words.split_first() else {
            return;
        };
        if !io::stdout().is_terminal() {
            return;
        }
        let mut pager = Command::new(program);
        // These options make `less` quit if all fits on one screen, show colours, and leave the
        // text on the screen.
        let less_options = env.var("LESS").unwrap_or("FRX");
        pager.args(args).env("LESS", less_options);
        if program.ends_with("less") {
            pager.arg("-R");
        }
        if let Ok(mut child) = pager.stdin(Stdio::piped()).spawn()
            && let Some(stdin) = child.stdin.take()
        {
            let stdin: Box<dyn Write> = Box::new(stdin);
            self.out = BufWriter::new(Box::new(AutoStream::new(stdin, self.colour)));
            self.pager = Some(child);
        }
    }

    /// Prints a hint or a warning on standard error, after the output so far.
    pub fn note(&mut self, note: impl Display) {
        self.pending_notes.push(note.to_string());
        if self.pager.is_none() {
            // If the pipe is closed, the next write reports it.
            let _ = self.out.flush();
            self.print_pending_notes();
        }
    }

    /// Prints a value as indented JSON.
    pub fn print_json(&mut self, value: &impl Serialize) -> Result<()> {
        self.print_raw(&(serde_json::to_string_pretty(value)? + "\n"))
    }

    /// Prints text byte for byte. It bypasses the pager and the styled stream, which would drop
    /// DEL and similar characters.
    pub fn print_raw(&mut self, text: &str) -> Result<()> {
        self.flush()?;
        let written = io::stdout().write_all(text.as_bytes());
        Ok(self.survive_closed_pipe(written)?)
    }

    /// Flushes the output, waits for the pager to close, and prints the pending notes.
    pub fn finish(&mut self) -> io::Result<()> {
        let flushed = self.flush();
        if let Some(mut pager) = self.pager.take() {
            // Dropping the old writer closes the pager's input.
            self.out = BufWriter::new(Box::new(io::sink()));
            pager.wait()?;
        }
        self.print_pending_notes();
        flushed
    }

    /// Turns a closed pipe into success and drops all further output, unless the command may stop.
    fn survive_closed_pipe(&mut self, result: io::Result<()>) -> io::Result<()> {
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe && !self.stops_at_closed_pipe => {
                self.out = BufWriter::new(Box::new(io::sink()));
                Ok(())
            }
            other => other,
        }
    }

    fn print_pending_notes(&mut self) {
        for note in self.pending_notes.drain(..) {
            print_to_stderr(&note);
        }
    }
}

impl Write for Ui {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write_all(bytes);
        self.survive_closed_pipe(written).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.out.flush();
        self.survive_closed_pipe(flushed)
    }
}

/// Prints a line on standard error, with its control characters escaped.
pub fn print_to_stderr(line: &str) {
    // A failure to write to standard error cannot be reported anywhere.
    let _ = writeln!(io::stderr(), "{}", escape_controls(line));
}

/// Returns whether input and output are a terminal that can show a full-screen interface.
pub fn is_interactive() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}
