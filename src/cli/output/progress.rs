//! The progress bar of long operations.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::cli::ui::print_to_stderr;
use crate::util::progress::Progress;

/// Work that ends sooner than this shows no bar, which would only flicker.
const SHOW_AFTER: Duration = Duration::from_millis(150);

/// Shows a progress bar on standard error, if that is a terminal, and prints warnings there.
pub struct TerminalProgress {
    visible_from: Instant,
    /// The bar of the current stage. Dropping it clears it from the screen.
    bar: Mutex<Option<ProgressBar>>,
}

impl TerminalProgress {
    pub fn new() -> Self {
        Self {
            visible_from: Instant::now() + SHOW_AFTER,
            bar: Mutex::new(None),
        }
    }

    /// Calls `update` with the lock held, unless another thread has poisoned it.
    fn update_bar(&self, update: impl FnOnce(&mut Option<ProgressBar>)) {
        if let Ok(mut bar) = self.bar.lock() {
            update(&mut bar);
        }
    }
}

impl Progress for TerminalProgress {
    fn start(&self, stage: &'static str, total: u64) {
        let style = ProgressStyle::with_template("{msg:9} [{bar:30}] {percent:>3}%")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::hidden()
            .with_style(style)
            .with_message(stage)
            .with_finish(ProgressFinish::AndClear);
        bar.set_length(total);
        self.update_bar(|current| *current = Some(bar));
    }

    fn advance(&self, amount: u64) {
        self.update_bar(|current| {
            let Some(bar) = current else { return };
            if bar.is_hidden() && Instant::now() > self.visible_from && io::stderr().is_terminal() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.inc(amount);
            let is_complete = Some(bar.position()) >= bar.length();
            if is_complete {
                *current = None;
            }
        });
    }

    fn warn(&self, message: &str) {
        self.update_bar(|current| *current = None);
        print_to_stderr(&format!("deja: {message}"));
    }
}
