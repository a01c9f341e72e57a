//! Writes the files that the user names with flags such as `--out`.

use std::io::{BufWriter, ErrorKind, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::table::format_bytes;
use crate::cli::prompt::confirm;
use crate::cli::ui::Ui;
use crate::util::env::Env;
use crate::util::platform;

/// Creates a file with what `write_content` writes. An existing file is replaced only if
/// `overwrite` is set, and only once the new content is complete.
pub fn write_file(
    path: &Path,
    overwrite: bool,
    write_content: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    // A symbolic link is followed, so that the link itself survives.
    let target = path.canonicalize().unwrap_or(path.to_owned());
    write_then_rename(&target, overwrite, write_content)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a temporary file beside `target`, and renames it to `target`.
fn write_then_rename(
    target: &Path,
    overwrite: bool,
    write_content: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let folder = target.parent().unwrap_or(target);
    std::fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    if let Some(permissions) = platform::default_permissions() {
        builder.permissions(permissions);
    }
    let mut writer = BufWriter::new(builder.tempfile_in(folder)?);
    write_content(&mut writer)?;
    let file = writer.into_inner().map_err(|error| error.into_error())?;
    if let Ok(existing) = target.metadata() {
        file.as_file().set_permissions(existing.permissions())?;
    }
    let renamed = if overwrite {
        file.persist(target)
    } else {
        file.persist_noclobber(target)
    };
    match renamed {
        Ok(_) => Ok(()),
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
            bail!("it exists; pass --force to replace it")
        }
        Err(failure) => Err(failure.into()),
    }
}

/// Saves an HTML page or an SVG image. `-` is standard output. On a terminal it asks before it
/// replaces a file, unless `force` is set. A script is not asked.
pub fn save_page(ui: &mut Ui, env: &Env, path: &Path, page: &str, force: bool) -> Result<()> {
    if path == Path::new("-") {
        return ui.print_raw(page);
    }
    let path = env.absolute_path(path);
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if can_ask && !force && path.is_file() {
        confirm(ui, &format!("Replace {}?", env.display_path(&path)))?;
    }
    std::fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
    let size = format_bytes(page.len() as u64);
    ui.note(format!("Wrote {} ({size}).", env.display_path(&path)));
    Ok(())
}
