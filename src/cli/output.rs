//! Files that the user asks for by name.

use std::io::{BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Replaces nothing unless `force` is set, and then only once the new content is whole.
pub fn write_file(
    path: &Path,
    force: bool,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    // Through a link, so that the link survives.
    let real = path.canonicalize().unwrap_or(path.to_owned());
    let write = || {
        let folder = real.parent().unwrap_or(&real);
        std::fs::create_dir_all(folder)?;
        let mut temporary = tempfile::Builder::new();
        if let Some(usual) = crate::util::platform::usual_permissions() {
            temporary.permissions(usual);
        }
        let mut file = BufWriter::new(temporary.tempfile_in(folder)?);
        fill(&mut file)?;
        let file = file.into_inner().map_err(|error| error.into_error())?;
        if let Ok(old) = real.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        match if force {
            file.persist(&real)
        } else {
            file.persist_noclobber(&real)
        } {
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => {
                bail!("it exists; pass --force to replace it")
            }
            other => Ok(other.map(drop)?),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
