//! What the name of a variable, member, header or option says about its value.

use super::bytes::{is_alnum, is_one_of};

#[derive(Clone, Copy, PartialEq)]
pub enum SecretClass {
    /// Chosen by a person, so it can look like anything.
    Password,
    /// Issued by a machine.
    IssuedSecret,
    /// Often harmless, like most things called `key`: the value has to be convincing.
    PossibleSecret,
    Authorization,
    Cookie,
}

const SECRET_ENDINGS: &str = "secret token apikey accesskey secretkey privatekey signingkey \
    encryptionkey masterkey accountkey authkey licensekey subscriptionkey appkey keybase \
    keydata credential credentials";

/// Words that make a `key` no secret.
const HARMLESS_KEYS: &str = "public pub publishable cache primary foreign sort partition \
    idempotency object row host dedupe dedup message turn project";

/// Words that make a `token` no secret.
const HARMLESS_TOKENS: &str = "page next continuation pagination cancellation sync progress";

/// Words that name a fact about a secret: `token_url`, `passwordHash`.
const HARMLESS_TAILS: &str = "id ids name path file dir url uri type hash digest sha checksum \
    fingerprint count len length size limit usage prefix pattern regex header field label env \
    var ref arn at time expiry version";

pub fn classify_name(name: &[u8]) -> Option<SecretClass> {
    if name.len() > 96 || name.contains(&b' ') && name.len() > 24 {
        return None;
    }
    let words = split_words(name);
    let (&last, leading) = words.split_last()?;
    let joined = words.concat().to_ascii_lowercase();
    let ends_in = |list: &str| list.split(' ').any(|end| joined.ends_with(end.as_bytes()));
    let comes_after = |list| leading.last().is_some_and(|word| is_one_of(word, list));

    if ends_in("password passwd passphrase sshpass dbpass") {
        Some(SecretClass::Password)
    } else if is_one_of(last, "pass pwd") {
        match name {
            // A test result and a directory.
            b"PASS" | b"PWD" => None,
            // Also a verb: "the tests pass: `make check`".
            b"pass" | b"Pass" => Some(SecretClass::IssuedSecret),
            _ if comes_after("first second next last single one tests test render by") => None,
            _ => Some(SecretClass::Password),
        }
    } else if ends_in("authorization") {
        Some(SecretClass::Authorization)
    } else if is_one_of(&joined, "cookie setcookie") {
        Some(SecretClass::Cookie)
    } else if ends_in(SECRET_ENDINGS) || is_one_of(last, "auth") {
        (!(ends_in("token") && comes_after(HARMLESS_TOKENS))).then_some(SecretClass::IssuedSecret)
    } else if is_one_of(last, "key") {
        (!comes_after(HARMLESS_KEYS)).then_some(SecretClass::PossibleSecret)
    } else if is_one_of(last, HARMLESS_TAILS) {
        None
    } else if is_one_of(last, "prod production staging dev test value old new") {
        classify_name(&leading.join(&b'_'))
    } else {
        let secret = |word: &&[u8]| is_one_of(word, "password secret token key apikey");
        leading
            .iter()
            .any(secret)
            .then_some(SecretClass::PossibleSecret)
    }
}

/// `id`, `tool_use_id`, `parentUuid`; not `accessKeyId`.
pub fn is_record_id(name: &[u8]) -> bool {
    let words = split_words(name);
    words.last().is_some_and(|last| is_one_of(last, "id uuid"))
        && !words
            .iter()
            .any(|word| is_one_of(word, "key secret token access"))
}

/// Splits at punctuation, digits and camel-case humps.
fn split_words(name: &[u8]) -> Vec<&[u8]> {
    name.split(|&b| !is_alnum(b) || b.is_ascii_digit())
        .flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
        .collect()
}
