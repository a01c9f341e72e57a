//! Judges from the name of a variable, field, header or option whether its value may be a secret.

use super::bytes::{is_alnum, is_one_of};

/// The sort of secret that a name suggests. It decides how the value is tested.
#[derive(Clone, Copy, PartialEq)]
pub enum SecretClass {
    /// A person chose the value, so it can look like anything.
    Password,
    /// A machine issued the value, as with a token or an API key.
    IssuedSecret,
    /// The name is often harmless, as most things called `key` are, so the value must look random.
    PossibleSecret,
    /// The value is that of an `Authorization` header.
    Authorization,
    /// The value is that of a `Cookie` or `Set-Cookie` header.
    Cookie,
}

/// A longer string is not taken for a name.
const MAX_NAME_LEN: usize = 96;
/// A longer string with a space in it is taken for prose, unlike `API key`.
const MAX_SPACED_NAME_LEN: usize = 24;

/// A name with one of these endings, ignoring punctuation and letter case, holds a password.
const PASSWORD_ENDINGS: &str = "password passwd passphrase sshpass dbpass";

/// A name with one of these endings holds an issued secret.
const SECRET_ENDINGS: &str = "secret token apikey accesskey secretkey privatekey signingkey \
    encryptionkey masterkey accountkey authkey licensekey subscriptionkey appkey keybase \
    keydata credential credentials";

/// These words before `key` make it no secret, as in `public_key`.
const HARMLESS_BEFORE_KEY: &str = "public pub publishable cache primary foreign sort partition \
    idempotency object row host dedupe dedup message turn project";

/// These words before `token` make it no secret, as in `nextPageToken`.
const HARMLESS_BEFORE_TOKEN: &str = "page next continuation pagination cancellation sync progress";

/// These last words name a fact about a secret and not the secret, as in `token_url` or
/// `passwordHash`.
const HARMLESS_LAST_WORDS: &str = "id ids name path file dir url uri type hash digest sha checksum \
    fingerprint count len length size limit usage prefix pattern regex header field label env \
    var ref arn at time expiry version";

/// These words before `pass` make it no password, as in `first_pass`.
const HARMLESS_BEFORE_PASS: &str = "first second next last single one tests test render by";

/// These last words leave the decision to the rest of the name, as in `API_TOKEN_PROD`.
const NEUTRAL_LAST_WORDS: &str = "prod production staging dev test value old new";

/// Returns the sort of secret that the name suggests, or `None` for a harmless name.
pub fn classify_name(name: &[u8]) -> Option<SecretClass> {
    if name.len() > MAX_NAME_LEN || (name.contains(&b' ') && name.len() > MAX_SPACED_NAME_LEN) {
        return None;
    }
    let words = split_words(name);
    let (&last, leading) = words.split_last()?;
    let joined = words.concat().to_ascii_lowercase();
    let ends_in = |list: &str| list.split(' ').any(|end| joined.ends_with(end.as_bytes()));
    let last_word_follows = |list| leading.last().is_some_and(|word| is_one_of(word, list));

    if ends_in(PASSWORD_ENDINGS) {
        Some(SecretClass::Password)
    } else if is_one_of(last, "pass pwd") {
        match name {
            // These are a test result and the working directory.
            b"PASS" | b"PWD" => None,
            // This is also a verb, as in "the tests pass: `make check`", so the value gets the
            // stricter test of an issued secret.
            b"pass" | b"Pass" => Some(SecretClass::IssuedSecret),
            _ if last_word_follows(HARMLESS_BEFORE_PASS) => None,
            _ => Some(SecretClass::Password),
        }
    } else if ends_in("authorization") {
        Some(SecretClass::Authorization)
    } else if is_one_of(&joined, "cookie setcookie") {
        Some(SecretClass::Cookie)
    } else if ends_in(SECRET_ENDINGS) || is_one_of(last, "auth") {
        let is_harmless = ends_in("token") && last_word_follows(HARMLESS_BEFORE_TOKEN);
        (!is_harmless).then_some(SecretClass::IssuedSecret)
    } else if is_one_of(last, "key") {
        (!last_word_follows(HARMLESS_BEFORE_KEY)).then_some(SecretClass::PossibleSecret)
    } else if is_one_of(last, HARMLESS_LAST_WORDS) {
        None
    } else if is_one_of(last, NEUTRAL_LAST_WORDS) {
        classify_name(&leading.join(&b'_'))
    } else {
        let is_secret_word = |word: &&[u8]| is_one_of(word, "password secret token key apikey");
        leading
            .iter()
            .any(is_secret_word)
            .then_some(SecretClass::PossibleSecret)
    }
}

/// Returns whether the name is that of a record's id, such as `id`, `tool_use_id` or `parentUuid`,
/// and not of a credential, such as `accessKeyId`.
pub fn is_record_id(name: &[u8]) -> bool {
    let words = split_words(name);
    words.last().is_some_and(|last| is_one_of(last, "id uuid"))
        && !words
            .iter()
            .any(|word| is_one_of(word, "key secret token access"))
}

/// Splits a name at punctuation, at digits, and where lower case changes to upper case.
fn split_words(name: &[u8]) -> Vec<&[u8]> {
    name.split(|&b| !is_alnum(b) || b.is_ascii_digit())
        .flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
        .collect()
}
