//! The `deja` binary. It chooses the allocator and leaves all else to the library.

use std::process::ExitCode;

/// Reading transcripts allocates on every core at once, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    deja::run(std::env::args_os().skip(1).collect())
}
