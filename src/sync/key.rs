//! The one secret that all of a person's machines share: an age identity.

use std::path::Path;

use age::secrecy::ExposeSecret;
use age::{pq, x25519};
use anyhow::{Context, Result, ensure};

use crate::util::files;

pub enum SyncKey {
    /// What deja makes: a remote may be kept, or copied, for longer than X25519 holds.
    PostQuantum(pq::Identity),
    Classic(x25519::Identity),
}

impl SyncKey {
    pub fn generate() -> Self {
        Self::PostQuantum(pq::Identity::generate())
    }

    /// Takes what `deja sync key` or `age-keygen` prints.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let keys: Vec<_> = lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        ensure!(
            keys.len() == 1,
            "expected one line that starts with AGE-SECRET-KEY-, and found {}",
            keys.len()
        );
        let line = keys[0].to_ascii_uppercase();
        let key = line
            .parse()
            .map(Self::PostQuantum)
            .or_else(|_| line.parse().map(Self::Classic));
        key.ok()
            .context("that is not a key as `deja sync key` prints it; is it whole?")
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let read = || {
            Self::parse(&files::read_text_or_empty(path)?)
                .with_context(|| format!("cannot use {}", path.display()))
        };
        path.exists().then(read).transpose()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_durably(path, format!("{}\n", self.secret_text()).as_bytes())
    }

    pub fn secret_text(&self) -> String {
        let secret = match self {
            Self::PostQuantum(identity) => identity.to_string(),
            Self::Classic(identity) => identity.to_string(),
        };
        secret.expose_secret().to_owned()
    }

    /// Tells keys apart in the open, and says nothing of them.
    pub fn id(&self) -> String {
        blake3::Hash::from(self.derive_subkey("deja 1 key id")).to_hex()[..16].to_owned()
    }

    fn derive_subkey(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.secret_text().as_bytes())
    }

    pub fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::PostQuantum(identity) => age::encrypt(&identity.to_public(), plain),
            Self::Classic(identity) => age::encrypt(&identity.to_public(), plain),
        }?)
    }

    pub fn decrypt(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::PostQuantum(identity) => age::decrypt(identity, sealed),
            Self::Classic(identity) => age::decrypt(identity, sealed),
        }?)
    }

    /// age proves nothing about who wrote a file. This does.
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
