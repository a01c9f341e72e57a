//! Delays Ctrl-C and other termination signals during a renewal, because stopping midway would sign
//! the user out.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

#[cfg(unix)]
const TERMINATION_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
#[cfg(not(unix))]
const TERMINATION_SIGNALS: [c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// The last signal that arrived while signals were deferred, or 0 if none did.
static PENDING_SIGNAL: AtomicI32 = AtomicI32::new(0);

extern "C" fn record_signal(signal: c_int) {
    PENDING_SIGNAL.store(signal, Ordering::SeqCst);
}

/// Runs `work` with termination signals held back. A signal that arrives meanwhile has its usual
/// effect afterwards, which under `nohup` is none.
///
/// This calls libc directly, because the signal crates cannot restore the previous handler.
pub fn with_signals_deferred<T>(work: impl FnOnce() -> T) -> T {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    let handler = record_signal as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: the handler only stores to an atomic.
    let previous_handlers =
        TERMINATION_SIGNALS.map(|signal| (signal, unsafe { libc::signal(signal, handler) }));
    let result = work();
    for (signal, handler) in previous_handlers {
        // SAFETY: this handler was in place before.
        unsafe { libc::signal(signal, handler) };
    }
    if let signal @ 1.. = PENDING_SIGNAL.swap(0, Ordering::SeqCst) {
        // SAFETY: raising a signal touches no memory.
        unsafe { libc::raise(signal) };
    }
    result
}

/// Ends the process as `kill -9` does.
pub fn kill_self() -> ! {
    // SAFETY: raising a signal touches no memory.
    #[cfg(unix)]
    unsafe {
        libc::raise(libc::SIGKILL)
    };
    std::process::abort()
}
