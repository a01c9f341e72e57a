//! A program in a real pseudo-terminal, and what an emulator shows of it. xtask uses this too.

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

const PATIENCE: Duration = Duration::from_secs(60);
const FRAME_START: &str = "\x1b[?2026h";
const FRAME_END: &str = "\x1b[?2026l";

pub struct Terminal {
    pub child: Child,
    /// Every byte that the program has written.
    pub written: Vec<u8>,
    pty: Pty,
    output: Receiver<Vec<u8>>,
    emulator: vt100::Parser,
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

impl Terminal {
    /// The program gets the command's own variables and no others.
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
        let (mut from, (sender, output)) = (
            File::from(pty.as_fd().try_clone_to_owned()?),
            mpsc::channel(),
        );
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
            {}
        });
        Ok(Self {
            child,
            written: Vec::new(),
            pty,
            output,
            emulator: vt100::Parser::new(cells(rows), cells(columns), 0),
        })
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    pub fn text(&self) -> String {
        let rows = self.screen().rows(0, self.screen().size().1.get());
        rows.map(|row| format!("{}\n", row.trim_end())).collect()
    }

    pub fn send(&mut self, keys: &str) -> Result<()> {
        Ok(self.pty.write_all(keys.as_bytes())?)
    }

    /// Returns once the program has drawn again.
    pub fn resize(&mut self, columns: u16, rows: u16) -> Result<()> {
        self.emulator.set_size(cells(rows), cells(columns));
        self.pty.resize(Size::new(rows, columns))?;
        self.next_frame()
    }

    /// Waits until a frame ends that has not been seen yet.
    pub fn next_frame(&mut self) -> Result<()> {
        let seen = self.written.len();
        self.wait("a frame", |terminal| {
            terminal.written[seen..].ends_with(FRAME_END.as_bytes())
        })
    }

    /// Waits until something is true of the screen, between two frames.
    pub fn wait(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while self.is_in_frame() || !is_done(self) {
            if let Err(why) = self.read(deadline) {
                bail!("waiting for {what}: {why}. The screen:\n{}", self.text());
            }
        }
        Ok(())
    }

    /// Waits for the program to end.
    pub fn finish(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.read(deadline) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(self.child.wait()?),
                Err(_) => bail!("the program does not end. The screen:\n{}", self.text()),
            }
        }
    }

    fn read(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let bytes = self
            .output
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))?;
        self.emulator.process(&bytes);
        self.written.extend(bytes);
        Ok(())
    }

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
