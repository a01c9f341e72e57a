//! Provides a valid access token from MiniMax Code's own credential files, and renews it in a way
//! that is safe while MiniMax Code is running too.

mod backoff;
mod grant;
mod lock;
mod record;
mod renewal;
mod sign_in;
mod signals;
mod signed_out;
mod status;
mod store;
mod token_in_doubt;

pub use sign_in::{AccessToken, SignIn};
pub use signed_out::SignedOut;
pub use status::SignInStatus;
pub use store::CredentialStore;
