//! Runs a program in a real pseudo-terminal, and emulates its screen. xtask uses this file too.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use pty_process::Size;
use pty_process::blocking::{self, Pty};

const TIMEOUT: Duration = Duration::from_secs(60);
/// The escape sequences of synchronised output, with which deja starts and ends each frame.
const FRAME_START: &str = "\x1b[?2026h";
const FRAME_END: &str = "\x1b[?2026l";

/// A program that runs in a pseudo-terminal. It is killed when this is dropped.
pub struct Terminal {
    pub child: Child,
    /// Every byte that the program has written.
    pub written: Vec<u8>,
    pty: Pty,
    /// Receives the program's output from a thread, so that reading can time out.
    output: Receiver<Vec<u8>>,
    emulator: vt100::Parser,
}

fn at_least_one(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

impl Terminal {
    /// Starts the program, with only `TERM` and the variables that were set on `command`.
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Result<Self> {
        let (pty, other_end) = blocking::open()?;
        pty.resize(Size::new(rows, columns))?;
        let vars = command.get_envs().filter_map(|(k, v)| Some((k, v?)));
        let child = blocking::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap_or(".".as_ref()))
            .env_clear()
            .env("TERM", "xterm-256color")
            .envs(vars)
            .spawn(other_end)?;
        let mut reader = File::from(pty.as_fd().try_clone_to_owned()?);
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
            {}
        });
        Ok(Self {
            child,
            written: Vec::new(),
            pty,
            output,
            emulator: vt100::Parser::new(at_least_one(rows), at_least_one(columns), 0),
        })
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// Returns the text on the screen, without trailing spaces.
    pub fn text(&self) -> String {
        let rows = self.screen().rows(0, self.screen().size().1.get());
        rows.map(|row| format!("{}\n", row.trim_end())).collect()
    }

    pub fn send(&mut self, keys: &str) -> Result<()> {
        Ok(self.pty.write_all(keys.as_bytes())?)
    }

    /// Resizes the terminal, and waits until the program has drawn again.
    pub fn resize(&mut self, columns: u16, rows: u16) -> Result<()> {
        self.emulator
            .set_size(at_least_one(rows), at_least_one(columns));
        self.pty.resize(Size::new(rows, columns))?;
        self.next_frame()
    }

    /// Waits until the program finishes drawing a new frame.
    pub fn next_frame(&mut self) -> Result<()> {
        let seen = self.written.len();
        self.wait("a frame", |terminal| {
            terminal.written[seen..].ends_with(FRAME_END.as_bytes())
        })
    }

    /// Waits until `is_done` holds between two frames. `what` names the condition in the error.
    pub fn wait(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        while self.is_in_frame() || !is_done(self) {
            if let Err(why) = self.read(deadline) {
                bail!("waiting for {what}: {why}. The screen:\n{}", self.text());
            }
        }
        Ok(())
    }

    /// Waits for the program to end.
    pub fn finish(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.read(deadline) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(self.child.wait()?),
                Err(_) => bail!("the program does not end. The screen:\n{}", self.text()),
            }
        }
    }

    /// Feeds the next piece of the program's output to the emulator.
    fn read(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let bytes = self
            .output
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))?;
        self.emulator.process(&bytes);
        self.written.extend(bytes);
        Ok(())
    }

    /// Returns whether the program has started a frame and not yet ended it.
    fn is_in_frame(&self) -> bool {
        let marks = [FRAME_START, FRAME_END].map(str::as_bytes);
        let last = self
            .written
            .windows(FRAME_END.len())
            .rfind(|bytes| marks.contains(bytes));
        last == Some(marks[0])
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // It has usually ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
