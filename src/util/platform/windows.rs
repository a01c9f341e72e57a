//! The system calls of Windows. Each function is documented in `unix.rs`.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    CloseHandle, ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, FALSE, MAX_PATH, STILL_ACTIVE, TRUE,
};
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CreateProcessW,
    GetExitCodeProcess, OpenProcess, PROCESS_INFORMATION, PROCESS_QUERY_LIMITED_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOW,
};
use windows_sys::core::BOOL;

use super::shells::quote_windows_argument;

/// The process gets a hidden console of its own. Without one, each git that it ran would open a
/// window.
const DETACHED: u32 = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;

const MAIN_STACK_BYTES: usize = 8 << 20;

/// Returns a plain recursive builder, since a user's profile is already private.
pub fn private_dir_builder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true);
    builder
}

pub fn private_file_options() -> OpenOptions {
    OpenOptions::new()
}

pub fn default_permissions() -> Option<Permissions> {
    None
}

pub fn mode(_: &Metadata) -> u32 {
    0o600
}

/// Does nothing, because a new file inherits its folder's permissions.
pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn copy_owner(_: &Metadata, _: &File) {}

/// Does nothing, because NTFS journals a rename.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Returns the creation time, which stands in for an inode.
pub fn file_id(file: &Metadata) -> u64 {
    file.creation_time()
}

pub fn change_time(_: &Metadata) -> (i64, i64) {
    (0, 0)
}

pub fn has_hard_links(_: &Metadata) -> bool {
    false
}

pub fn is_pipe(_: &Metadata) -> bool {
    false
}

pub fn refuses_exclusive_open(path: &Path) -> bool {
    let opened = File::options().read(true).share_mode(0).open(path);
    opened.is_err_and(|error| error.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32))
}

/// Returns the 8.3 name, as in `C:\PROGRA~1`. A disk that keeps none gives the name unchanged.
pub fn short_folder_name(folder: &Path) -> Option<PathBuf> {
    let long = to_wide(folder.as_os_str());
    let mut short = [0; MAX_PATH as usize];
    // SAFETY: `long` ends in a zero, and `short` has the length that is passed.
    let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), MAX_PATH) };
    let name = short.get(..length as usize)?;
    (length > 0 && length < MAX_PATH).then(|| OsString::from_wide(name).into())
}

/// Converts text to UTF-16 that ends in a zero.
fn to_wide(text: &OsStr) -> Vec<u16> {
    text.encode_wide().chain([0]).collect()
}

pub fn symlink_file(target: &Path, link: &Path) -> io::Result<()> {
    // Windows does not resolve a target that has forward slashes.
    let target: PathBuf = target.components().collect();
    std::os::windows::fs::symlink_file(target, link)
}

pub fn detach(command: &mut Command) {
    command.creation_flags(DETACHED);
}

pub fn kill_detached(child: &mut Child) -> io::Result<()> {
    let mut kill_tree = Command::new("taskkill");
    kill_tree.args(["/T", "/F", "/PID", &child.id().to_string()]);
    let _ = kill_tree.creation_flags(CREATE_NO_WINDOW).output();
    child.kill()
}

pub fn is_process_running(id: u32) -> bool {
    // SAFETY: The handle is used only if it is valid, and is closed once.
    unsafe {
        let process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, id);
        if process.is_null() {
            return io::Error::last_os_error().raw_os_error() == Some(ERROR_ACCESS_DENIED as i32);
        }
        // A process that has ended can still be opened while its parent has a handle to it.
        let mut exit_code = 0;
        let is_known = GetExitCodeProcess(process, &mut exit_code) != FALSE;
        CloseHandle(process);
        !is_known || exit_code == STILL_ACTIVE as u32
    }
}

/// Runs the command and exits with its status, since Windows has no `exec`.
pub fn exec_command(command: &mut Command) -> io::Error {
    extern "system" fn ignore_event(_: u32) -> BOOL {
        TRUE
    }
    // Ctrl-C reaches every process of a console. If it ended deja, the shell and the agent would
    // both read the keyboard.
    // SAFETY: The handler is a function, so it stays valid, and it touches no state.
    unsafe { SetConsoleCtrlHandler(Some(ignore_event), TRUE) };
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// Calls the system directly, because a child of [`Command`] inherits every inheritable handle,
/// whatever its standard streams are.
pub fn spawn_detached(program: &Path, args: &[&str]) -> io::Result<()> {
    let mut line = OsString::from("\"");
    line.push(program);
    line.push("\"");
    for arg in args {
        line.push(format!(" {}", quote_windows_argument(arg)));
    }
    let create = |flags: u32| {
        let (program, mut line) = (to_wide(program.as_os_str()), to_wide(&line));
        let startup = STARTUPINFOW {
            cb: size_of::<STARTUPINFOW>() as u32,
            // The standard handles may otherwise be duplicated, even though none is inherited.
            dwFlags: STARTF_USESTDHANDLES,
            ..STARTUPINFOW::default()
        };
        let mut process = PROCESS_INFORMATION::default();
        // SAFETY: Both strings end in a zero, and all that the pointers refer to outlives the call.
        // The two handles that it returns are closed once.
        unsafe {
            let is_created = CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                ptr::null(),
                ptr::null(),
                FALSE,
                flags,
                ptr::null(),
                ptr::null(),
                &startup,
                &mut process,
            );
            if is_created == FALSE {
                return Err(io::Error::last_os_error());
            }
            CloseHandle(process.hThread);
            CloseHandle(process.hProcess);
        }
        Ok(())
    };
    // An agent may end every process of a hook's job with the hook. Not every job can be left.
    create(DETACHED | CREATE_BREAKAWAY_FROM_JOB).or_else(|_| create(DETACHED))
}

/// Uses another thread, because the main one has only 1 MiB.
pub fn with_main_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(MAIN_STACK_BYTES);
        let thread = builder.spawn_scoped(scope, main);
        let result = thread.expect("a new process can start a thread").join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Leaves out the bare name, which npm gives to a script for Git Bash.
pub fn program_file_names(name: &str) -> Vec<String> {
    let with_extension = |extension| format!("{name}.{extension}");
    ["exe", "cmd", "bat"].map(with_extension).into()
}

pub fn is_executable(file: &Metadata) -> bool {
    file.is_file()
}

/// Returns true, because NTFS may update an entry's size and time only when the writer closes the
/// file, and some agents keep their log open.
pub fn needs_fresh_metadata(_: &Metadata) -> bool {
    true
}

/// Leaves links as they are, as Windows does.
pub fn as_working_directory(directory: &Path) -> io::Result<PathBuf> {
    std::path::absolute(directory)
}

pub fn variable_key(name: &OsStr) -> OsString {
    name.to_ascii_uppercase()
}

/// Prefers `USERPROFILE` to the system's own record, as Node does. `HOME` is ignored.
pub fn home_dir() -> Option<PathBuf> {
    std::env::home_dir()
}

pub fn data_dir() -> Option<PathBuf> {
    let from_variable = std::env::var_os("LOCALAPPDATA").map(PathBuf::from);
    let from_variable = from_variable.filter(|folder| folder.is_absolute());
    from_variable.or_else(dirs::data_local_dir)
}

/// Windows has no folder for caches. A subfolder keeps what may be deleted apart from the archive.
pub fn cache_dir() -> Option<PathBuf> {
    Some(data_dir()?.join("cache"))
}
