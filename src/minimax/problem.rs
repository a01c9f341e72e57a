//! Failures with a stable code, by which the settings card explains them in the user's language.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::auth::SignedOut;
use crate::util::env::Env;

/// The kind of a failure. The card has a sentence for each, in `plugin/english.js` and
/// `plugin/chinese.js`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    SignedOut,
    /// MiniMax no longer accepts the refresh token.
    SignInEnded,
    SignInInKeyring,
    /// The sign-in was made in another folder.
    SignInMoved,
    /// Another user could have written the credential file.
    SignInNotPrivate,
    SignInTooNew,
    SignInUnreadable,
    NoRefreshToken,
    RenewalInterrupted,
    RenewalRefused,
    /// The renewal failed before the refresh token was sent.
    RenewalUnreachable,
    RenewalUnanswered,
    /// The user asked for a renewal with a refresh token that MiniMax may have used up.
    RenewalUnsafe,
    LockBusy,
    NoAnswer,
    ServiceError,
    /// MiniMax sent something that deja cannot use.
    BadReply,
    BadSetting,
    BadVariable,
    SettingsUnreadable,
    SettingsReadOnly,
    SaveFailed,
    TimeZoneUnnamed,
    ModelsFileMissing,
    ModelsFileUnreadable,
    ModelsFileEmpty,
    /// The request did not come from this machine's own page.
    RequestRefused,
    /// The request has the wrong path, method or body.
    BadRequest,
    Other,
}

/// A failure, with the values that the card's sentence for it names.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub code: ProblemCode,
    /// The whole description, in English.
    pub message: String,
    /// The file that the user has to correct.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The setting or the environment variable that the user has to correct.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// MiniMax's own error number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_code: Option<i64>,
}

impl ProblemCode {
    /// Makes a problem of this kind. If `message` is an error, its causes are included.
    pub fn because(self, message: impl fmt::Display) -> Problem {
        Problem {
            code: self,
            message: format!("{message:#}"),
            file: None,
            setting: None,
            service_code: None,
        }
    }

    /// Describes `error`, which is of this kind unless it was caused by a [`Problem`].
    pub fn unless_known(self, error: &anyhow::Error) -> Problem {
        let signed_out = || error.downcast_ref().map(SignedOut::problem);
        match error.downcast_ref::<Problem>().or_else(signed_out) {
            Some(cause) => Problem {
                message: format!("{error:#}"),
                ..cause.clone()
            },
            None => self.because(error),
        }
    }
}

impl Problem {
    pub fn of(error: &anyhow::Error) -> Self {
        ProblemCode::Other.unless_known(error)
    }

    pub fn in_file(mut self, env: &Env, file: &Path) -> Self {
        self.file = Some(env.display_path(file));
        self
    }

    pub fn in_setting(mut self, name: impl Into<String>) -> Self {
        self.setting = Some(name.into());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_card_explains_every_code_in_both_languages() {
        // postcard encodes a variant as its position, so this lists them all.
        let codes = (0..).map_while(|at| postcard::from_bytes::<ProblemCode>(&[at]).ok());
        let codes = Vec::from_iter(codes);
        assert_eq!(codes.last(), Some(&ProblemCode::Other));
        for code in codes {
            let key = format!("\n  {}:", serde_json::json!(code).as_str().unwrap());
            assert!(include_str!("plugin/english.js").contains(&key), "{key}");
            assert!(include_str!("plugin/chinese.js").contains(&key), "{key}");
        }
    }
}
