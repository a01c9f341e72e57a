//! Takes the terminal over, and gives it back on every way out: return, panic or signal.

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

use super::text::MATCH;

static IS_FULL_SCREEN: AtomicBool = AtomicBool::new(false);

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

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(|frame| {
            paint(frame);
            // Left to crossterm, NO_COLOR would also reset bold and underline.
            let cells = frame.buffer_mut().content.iter_mut();
            for cell in cells.filter(|_| !self.has_colour) {
                if cell.style().patch(MATCH) == cell.style() {
                    cell.modifier |= Modifier::UNDERLINED;
                }
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        })?;
        Ok(execute!(
            self.terminal.backend_mut(),
            EndSynchronizedUpdate
        )?)
    }

    /// By OSC 52, which also works through ssh.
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

/// The thread stays for good, since a handler cannot be taken back. It ends the process just as
/// the signal would have.
#[cfg(unix)]
fn restore_terminal_on_signals() -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Ordering::SeqCst) {
        let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        std::thread::spawn(move || {
            for signal in signals.forever() {
                // Held so that no frame is drawn after the screen has been left.
                let _out = io::stdout().lock();
                restore_terminal();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
    Ok(())
}
