//! What differs between Unix and Windows: permissions, file identity, processes and quoting.
//!
//! Locks are the standard library's on every system. Where the agents keep their files is data, in
//! `harness/place.rs`.

pub use system::*;

#[cfg(unix)]
mod system {
    use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::os::unix::fs::{
        DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
    };
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::Command;

    /// Makes folders that only their owner can enter.
    pub fn private_folders() -> DirBuilder {
        let mut builder = DirBuilder::new();
        builder.mode(0o700).recursive(true);
        builder
    }

    #[cfg_attr(not(feature = "minimax"), allow(dead_code))]
    pub fn private_files() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(0o600);
        options
    }

    /// What a new file gets before the umask applies.
    pub fn usual_permissions() -> Option<Permissions> {
        Some(Permissions::from_mode(0o666))
    }

    pub fn copy_owner(old: &Metadata, new: &File) {
        // Only root can give a file away, and only under sudo is there any need.
        let _ = fchown(new, Some(old.uid()), Some(old.gid()));
    }

    /// Makes a rename within the folder survive a power cut.
    pub fn sync_folder(folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    /// Changes when the file is replaced.
    pub fn file_id(file: &Metadata) -> u64 {
        file.ino()
    }

    /// Also tells of a write that restored the old modification time.
    pub fn change_time(file: &Metadata) -> (i64, i64) {
        (file.ctime(), file.ctime_nsec())
    }

    pub fn has_other_names(file: &Metadata) -> bool {
        file.nlink() > 1
    }

    /// Opening one waits for a writer.
    pub fn is_pipe(file: &Metadata) -> bool {
        file.file_type().is_fifo()
    }

    /// Neither the end of its parent nor Ctrl-C will reach the process.
    pub fn detach(command: &mut Command) {
        command.process_group(0);
    }

    /// Returns only if the program cannot be started.
    pub fn hand_over(command: &mut Command) -> io::Error {
        command.exec()
    }

    /// A program's path, for the shell that runs an agent's hooks.
    pub fn quote_program(path: &str) -> anyhow::Result<String> {
        Ok(shlex::try_quote(path)?.into_owned())
    }
}

#[cfg(windows)]
mod system {
    use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::os::windows::fs::MetadataExt;
    use std::os::windows::process::CommandExt;
    use std::path::Path;
    use std::process::Command;

    /// What is in a user's profile is private already.
    pub fn private_folders() -> DirBuilder {
        let mut builder = DirBuilder::new();
        builder.recursive(true);
        builder
    }

    #[cfg_attr(not(feature = "minimax"), allow(dead_code))]
    pub fn private_files() -> OpenOptions {
        OpenOptions::new()
    }

    pub fn usual_permissions() -> Option<Permissions> {
        None
    }

    pub fn copy_owner(_: &Metadata, _: &File) {}

    /// NTFS journals a rename.
    pub fn sync_folder(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn file_id(file: &Metadata) -> u64 {
        file.creation_time()
    }

    pub fn change_time(_: &Metadata) -> (i64, i64) {
        (0, 0)
    }

    pub fn has_other_names(_: &Metadata) -> bool {
        false
    }

    pub fn is_pipe(_: &Metadata) -> bool {
        false
    }

    pub fn detach(command: &mut Command) {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    }

    pub fn hand_over(command: &mut Command) -> io::Error {
        match command.status() {
            Ok(status) => std::process::exit(status.code().unwrap_or(1)),
            Err(error) => error,
        }
    }

    /// The one spelling that both cmd and Git Bash accept.
    pub fn quote_program(path: &str) -> anyhow::Result<String> {
        Ok(format!("\"{}\"", path.replace('\\', "/")))
    }
}
