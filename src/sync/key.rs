//! The secret key that all of a user's machines share, which encrypts and signs the remote.

use std::path::Path;

use age::secrecy::ExposeSecret;
use age::{pq, x25519};
use anyhow::{Context, Result, ensure};

use crate::util::files;

/// An [age](https://age-encryption.org) identity.
pub enum SyncKey {
    /// deja generates this kind, because a copy of the remote may be kept for longer than X25519
    /// stays secure.
    PostQuantum(pq::Identity),
    /// A plain X25519 identity, which the user may supply instead.
    Classic(x25519::Identity),
}

impl SyncKey {
    pub fn generate() -> Self {
        Self::PostQuantum(pq::Identity::generate())
    }

    /// Parses what `deja sync key` or `age-keygen` prints.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let key_lines: Vec<_> = lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        ensure!(
            key_lines.len() == 1,
            "expected one line that starts with AGE-SECRET-KEY-, and found {}",
            key_lines.len()
        );
        let line = key_lines[0].to_ascii_uppercase();
        let key = line
            .parse()
            .map(Self::PostQuantum)
            .or_else(|_| line.parse().map(Self::Classic));
        key.ok()
            .context("that is not a key as `deja sync key` prints it; is it whole?")
    }

    /// Loads a key file, or returns `None` if there is none.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let key = Self::parse(&files::read_text_or_empty(path)?)
            .with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Some(key))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_durably(path, format!("{}\n", self.secret_text()).as_bytes())
    }

    /// Returns the secret itself, as a line that starts with `AGE-SECRET-KEY-`.
    pub fn secret_text(&self) -> String {
        let secret = match self {
            Self::PostQuantum(identity) => identity.to_string(),
            Self::Classic(identity) => identity.to_string(),
        };
        secret.expose_secret().to_owned()
    }

    /// Returns a public name for the key, which reveals nothing about the secret.
    pub fn id(&self) -> String {
        blake3::Hash::from(self.derive_subkey("deja 1 key id")).to_hex()[..16].to_owned()
    }

    /// Derives an independent key for one purpose. The purposes are part of the remote's format.
    fn derive_subkey(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.secret_text().as_bytes())
    }

    pub fn encrypt(&self, plaintext: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::PostQuantum(identity) => age::encrypt(&identity.to_public(), plaintext),
            Self::Classic(identity) => age::encrypt(&identity.to_public(), plaintext),
        }?)
    }

    pub fn decrypt(&self, ciphertext: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::PostQuantum(identity) => age::decrypt(identity, ciphertext),
            Self::Classic(identity) => age::decrypt(identity, ciphertext),
        }?)
    }

    /// Returns a keyed hash that proves that a holder of the key wrote `text`. Encryption with age
    /// alone does not prove who wrote a file.
    pub fn sign(&self, text: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.derive_subkey("deja 1 manifest"), text)
    }
}

#[cfg(test)]
mod tests {
    use super::SyncKey;

    #[test]
    fn a_key_file_is_read_however_it_was_saved() {
        let key = SyncKey::generate();
        let line = key.secret_text();
        for text in [
            format!("\u{feff}{line}\r\n\r\n"),
            format!("# created today\n  {} ", line.to_lowercase()),
        ] {
            assert_eq!(SyncKey::parse(&text).unwrap().id(), key.id());
        }
        let error = SyncKey::parse(&line[..line.len() - 1])
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains("not a key") && !error.contains(&line[20..40]),
            "{error}"
        );
    }
}
