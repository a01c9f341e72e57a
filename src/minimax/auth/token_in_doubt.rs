//! Remembers a refresh token that was sent without a clear answer. MiniMax may have used it up, and
//! sending it again could then end the sign-in, so the user is not offered to do that.

use std::path::{Path, PathBuf};

use super::record::CredentialRecord;
use super::store;
use crate::util::env::Env;
use crate::util::files;

/// The cache file that holds the hash of that token. It changes only under the credential lock.
pub struct TokenInDoubtFile(PathBuf);

impl TokenInDoubtFile {
    pub fn new(env: &Env, auth_file: &Path) -> Self {
        Self(store::cache_file_for(env, auth_file, "minimax-sent"))
    }

    pub fn holds(&self, record: &CredentialRecord) -> bool {
        files::load_cache(&self.0) == Some(record.refresh_token_hash())
    }

    /// Notes the record's refresh token. This precedes the request, so that no crash can skip it.
    pub fn set(&self, record: &CredentialRecord) {
        // A cache that cannot be written holds no backoff either, and without one the card offers
        // no early renewal.
        let _ = files::create_private_dir(self.0.parent().unwrap_or(&self.0))
            .and_then(|()| files::save_cache(&self.0, &record.refresh_token_hash()));
    }

    pub fn clear(&self) {
        // If the file stays, deja is only more careful than it needs to be.
        let _ = files::remove_if_exists(&self.0);
    }
}
