//! Keeps the peak memory of a large job near that of its largest step.

/// For fewer sessions, taking the memory from the system again costs more than it is worth.
const MIN_SESSIONS: usize = 10_000;

/// Returns freed memory to the system after a step that held data for this many sessions. The
/// allocator would keep it for the threads that allocated it, even while they are idle.
pub fn release_freed_memory(session_count: usize) {
    if session_count >= MIN_SESSIONS {
        rayon::broadcast(|_| mimalloc::collect(true));
        mimalloc::collect(true);
    }
}
