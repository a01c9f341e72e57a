//! The system calls of Linux and macOS.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::io::ErrorKind::{InvalidInput, Unsupported};
use std::os::unix::fs::{
    DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// Returns a builder that creates folders, with their parents, that only the owner can enter.
pub fn private_dir_builder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700).recursive(true);
    builder
}

/// Returns options that create a file that only the owner can read and write.
pub fn private_file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Returns the permissions that an ordinary new file gets before the umask applies.
pub fn default_permissions() -> Option<Permissions> {
    Some(Permissions::from_mode(0o666))
}

/// Returns the permission bits of a file or a folder.
pub fn mode(file: &Metadata) -> u32 {
    file.mode() & 0o7777
}

/// Sets the permission bits that [`mode`] returned.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Gives `new` the user and group of the file that it replaces, if that is permitted.
pub fn copy_owner(old: &Metadata, new: &File) {
    // Only root can give a file away, and only under sudo is there any need.
    let _ = fchown(new, Some(old.uid()), Some(old.gid()));
}

/// Flushes a folder, so that a rename within it survives a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot flush a folder.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        result => result,
    }
}

/// Returns a number that changes when the file is replaced: its inode.
pub fn file_id(file: &Metadata) -> u64 {
    file.ino()
}

/// Returns the file's ctime as seconds and nanoseconds. It reveals even a write that restored
/// the old modification time.
pub fn change_time(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Returns whether the file has more than one hard link.
pub fn has_hard_links(file: &Metadata) -> bool {
    file.nlink() > 1
}

/// Returns whether the file is a named pipe, which blocks when opened until it has a writer.
pub fn is_pipe(file: &Metadata) -> bool {
    file.file_type().is_fifo()
}

/// Returns whether the system refuses sole access to a file because it is open. Only Windows does.
pub fn refuses_exclusive_open(_: &Path) -> bool {
    false
}

/// Returns another name for a folder that has no spaces, if the system keeps one.
pub fn short_folder_name(_: &Path) -> Option<PathBuf> {
    None
}

/// Creates a symbolic link to a file. On Windows this fails unless the user has that privilege.
pub fn symlink_file(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Puts the command in its own process group, so that neither Ctrl-C nor the end of its parent
/// stops it.
pub fn detach(command: &mut Command) {
    command.process_group(0);
}

/// Kills a child that was started with [`detach`], and the processes that it has started.
pub fn kill_detached(child: &mut Child) -> io::Result<()> {
    // The standard library cannot signal a process group, but every shell can.
    let script = format!("kill -s KILL -- -{} 2>/dev/null", child.id());
    let _ = Command::new("/bin/sh").args(["-c", &script]).status();
    child.kill()
}

/// Returns whether a process has this id, even if it belongs to another user.
pub fn is_process_running(id: u32) -> bool {
    let id = id.try_into().ok().and_then(Pid::from_raw);
    id.is_some_and(|id| test_kill_process(id) != Err(Errno::SRCH))
}

/// Replaces this process with the command. It returns only if the command cannot be started.
pub fn exec_command(command: &mut Command) -> io::Error {
    command.exec()
}

/// Starts a program that outlives this one and has none of its pipes, for which an agent would wait.
pub fn spawn_detached(program: &Path, args: &[&str]) -> io::Result<()> {
    let mut command = Command::new(program);
    command
        .args(args)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    detach(&mut command);
    let mut child = command.spawn()?;
    // A long-running caller, such as the MCP server, would otherwise collect zombie processes.
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// Calls `main` with the 8 MiB of stack that a main thread has here.
pub fn with_main_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    main()
}

/// Lists the file names that the program `name` may have.
pub fn program_file_names(name: &str) -> Vec<String> {
    vec![name.to_owned()]
}

/// Returns whether the file may be run.
pub fn is_executable(file: &Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}

/// Returns whether a folder's entry may fail to describe its file as it is now.
pub fn needs_fresh_metadata(entry: &Metadata) -> bool {
    // The entry describes a symbolic link, not the file behind it.
    entry.is_symlink()
}

/// Returns the path that a program which starts in `directory` gets as its working directory.
pub fn as_working_directory(directory: &Path) -> io::Result<PathBuf> {
    directory.canonicalize()
}

/// Returns a variable's name in a form that is equal for all its spellings.
pub fn variable_key(name: &OsStr) -> OsString {
    name.to_owned()
}

/// Returns the user's home directory, as the agents find it.
pub fn home_dir() -> Option<PathBuf> {
    dirs::home_dir()
}

/// Returns the folder for application data that stays on this machine.
pub fn data_dir() -> Option<PathBuf> {
    dirs::data_local_dir()
}

/// Returns the folder for caches.
pub fn cache_dir() -> Option<PathBuf> {
    dirs::cache_dir()
}
