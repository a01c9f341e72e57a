//! Switches the terminal to full-screen mode, and restores it on every way out: return, panic or
//! signal.

use std::io::{self, BufWriter, Stdout};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::{Attribute, SetAttribute};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};
use ratatui::{Frame, Terminal};

use super::text::has_match_style;

/// Whether the terminal needs restoring. It is a static because the signal thread reads it too.
static IS_FULL_SCREEN: AtomicBool = AtomicBool::new(false);

/// The terminal in full-screen mode. Dropping it restores the terminal.
pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_colour: bool,
}

impl Screen {
    pub fn open(has_colour: bool) -> Result<Self> {
        #[cfg(unix)]
        restore_terminal_on_signals()?;
        let out = BufWriter::with_capacity(1 << 16, io::stdout());
        let screen = Self {
            terminal: Terminal::new(CrosstermBackend::new(out))?,
            has_colour,
        };
        enter_full_screen().context("cannot set up the terminal")?;
        Ok(screen)
    }

    pub fn area(&self) -> Result<Rect> {
        Ok(self.terminal.size()?.into())
    }

    /// Draws one frame as a synchronised update, which prevents flicker.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(|frame| {
            paint(frame);
            if !self.has_colour {
                remove_colours(frame);
            }
        })?;
        Ok(execute!(
            self.terminal.backend_mut(),
            EndSynchronizedUpdate
        )?)
    }

    /// Copies text with the OSC 52 escape sequence, which also works through ssh.
    pub fn copy_to_clipboard(&mut self, text: &str) -> Result<()> {
        let copy = CopyToClipboard::to_clipboard_from(text);
        Ok(execute!(self.terminal.backend_mut(), copy)?)
    }

    /// Makes the next frame paint every cell.
    pub fn force_redraw(&mut self) -> Result<()> {
        // Unlike `clear`, this does not wait for the terminal to say where its cursor is.
        Ok(self.terminal.resize(self.area()?)?)
    }

    /// Stops the process as Ctrl-Z does, and returns once it is continued.
    pub fn suspend(&mut self) -> Result<()> {
        restore_terminal();
        #[cfg(unix)]
        signal_hook::low_level::raise(signal_hook::consts::SIGTSTP)?;
        enter_full_screen()?;
        self.force_redraw()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore_terminal();
    }
}

/// Removes every colour from a frame, and underlines search matches so that they still stand out.
/// If crossterm handled `NO_COLOR`, it would also reset bold and underline.
fn remove_colours(frame: &mut Frame) {
    for cell in &mut frame.buffer_mut().content {
        if has_match_style(cell.style()) {
            cell.modifier |= Modifier::UNDERLINED;
        }
        cell.set_fg(Color::Reset).set_bg(Color::Reset);
    }
}

fn enter_full_screen() -> io::Result<()> {
    IS_FULL_SCREEN.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn restore_terminal() {
    if IS_FULL_SCREEN.swap(false, Ordering::SeqCst) {
        // If these fail, the terminal is gone.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(
            io::stdout(),
            EndSynchronizedUpdate,
            SetAttribute(Attribute::Reset),
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
    }
}

/// Starts a thread that restores the terminal when a fatal signal arrives, and then ends the
/// process as the signal would have. The thread never stops, since a handler cannot be removed.
#[cfg(unix)]
fn restore_terminal_on_signals() -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Ordering::SeqCst) {
        let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        std::thread::spawn(move || {
            for signal in signals.forever() {
                // Holding stdout keeps a frame from being drawn after the terminal is restored.
                let _out = io::stdout().lock();
                restore_terminal();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
    Ok(())
}
