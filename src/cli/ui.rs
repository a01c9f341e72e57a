//! All that reaches the terminal goes through here: output, notes, progress and the pager.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::util::env::Env;
use crate::util::progress::Progress;
use crate::util::text::escape_controls;

pub const ID: Style = AnsiColor::Yellow.on_default();
pub const NAME: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const MATCH: Style = AnsiColor::Red.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub struct Ui {
    out: BufWriter<Box<dyn Write>>,
    colour: ColorChoice,
    pager: Option<Child>,
    /// Shown once the pager has closed, since it would paint over them.
    notes: Vec<String>,
}

impl Ui {
    pub fn new() -> Self {
        let colour = AutoStream::choice(&io::stdout());
        Self {
            out: BufWriter::new(Box::new(AutoStream::new(io::stdout(), colour))),
            colour,
            pager: None,
            notes: Vec::new(),
        }
    }

    /// The terminal's width. Piped output is never cut.
    pub fn width(&self) -> Option<usize> {
        let (width, _) = terminal_size::terminal_size_of(io::stdout())?;
        Some(usize::from(width.0).max(40))
    }

    /// Sends all further output through the user's pager, as git does.
    pub fn page(&mut self, env: &Env) {
        let command = env.var("DEJA_PAGER").or(env.var("PAGER")).unwrap_or("less");
        let words = shlex::split(command).unwrap_or_default();
        let Some((program, args)) = words.split_first().filter(|_| io::stdout().is_terminal())
        else {
            return;
        };
        let mut pager = Command::new(program);
        pager
            .args(args)
            .env("LESS", env.var("LESS").unwrap_or("FRX"));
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

    pub fn note(&mut self, note: impl Display) {
        self.notes.push(note.to_string());
        if self.pager.is_none() {
            // A closed pipe shows again at the next write.
            let _ = self.out.flush();
            self.notes.drain(..).for_each(|note| print_note(&note));
        }
    }

    /// Not through the styled stream, which would drop DEL and similar characters from strings.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.raw(&(serde_json::to_string_pretty(value)? + "\n"))
    }

    pub fn raw(&mut self, text: &str) -> Result<()> {
        self.out.flush()?;
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    /// Flushes the output and waits for the pager.
    pub fn finish(&mut self) -> io::Result<()> {
        let flushed = self.out.flush();
        if let Some(mut pager) = self.pager.take() {
            self.out = BufWriter::new(Box::new(io::sink()));
            pager.wait()?;
        }
        self.notes.drain(..).for_each(|note| print_note(&note));
        flushed
    }
}

impl Write for Ui {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn print_note(note: &str) {
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", escape_controls(note));
}

/// A progress bar on stderr, if that is a terminal and the work is long enough to notice.
pub struct Bar {
    shown_from: Instant,
    bar: Mutex<Option<ProgressBar>>,
}

impl Bar {
    pub fn new() -> Self {
        Self {
            shown_from: Instant::now() + Duration::from_millis(150),
            bar: Mutex::new(None),
        }
    }

    fn with(&self, act: impl FnOnce(&mut Option<ProgressBar>)) {
        if let Ok(mut bar) = self.bar.lock() {
            act(&mut bar);
        }
    }
}

impl Progress for Bar {
    fn start(&self, stage: &'static str, total: u64) {
        let style = ProgressStyle::with_template("{msg:9} [{bar:30}] {percent:>3}%");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::hidden().with_style(style.progress_chars("=> "));
        bar.set_length(total);
        self.with(|slot| {
            *slot = Some(
                bar.with_message(stage)
                    .with_finish(ProgressFinish::AndClear),
            )
        });
    }

    fn advance(&self, amount: u64) {
        self.with(|slot| {
            let Some(bar) = slot else { return };
            if bar.is_hidden() && Instant::now() > self.shown_from && io::stderr().is_terminal() {
                bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
            }
            bar.inc(amount);
            slot.take_if(|bar| Some(bar.position()) >= bar.length());
        });
    }

    fn warn(&self, message: &str) {
        self.with(|slot| *slot = None);
        print_note(&format!("deja: {message}"));
    }
}
