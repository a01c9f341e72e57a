//! Judges from the name of a variable, field, header or option whether its value may be a secret.

use std::ops::Range;

use super::bytes::{
    contains_word, is_one_of, is_word_byte, run_end, run_start, split_words, word_before,
};
use super::escape::leading_escape;
use super::vocabulary::{AMBIGUOUS_LABELS, PASSWORD_LABELS, TOKEN_LABELS, ends_with_label};

/// The sort of secret that a name suggests. It decides how the value is tested.
#[derive(Clone, Copy, PartialEq)]
pub enum SecretClass {
    /// A person chose the value, so it can look like anything.
    Password,
    /// The name may also be that of a message, a route or a switch, as `forgotPassword` is, so the
    /// value must be unlike any word.
    PossiblePassword,
    /// A machine issued the value, as with a token or an API key.
    IssuedSecret,
    /// The value may also be a setting or the name of an object, as under `auth` or
    /// `existingSecret`, so words do not count.
    SecretOrName,
    /// The name is often harmless, as most things called `key` are, so the value must look random.
    PossibleSecret,
    /// The value is that of an `Authorization` header.
    Authorization,
    /// The value is that of a `Cookie` or `Set-Cookie` header.
    Cookie,
}

/// A name in a text that suggests a secret.
pub struct SecretName {
    pub range: Range<usize>,
    pub class: SecretClass,
}

/// How far a name may extend before and after the trigger word in it.
const MAX_NAME_PREFIX: usize = 48;
const MAX_NAME_SUFFIX: usize = 32;
/// A longer string is not taken for a name.
const MAX_NAME_LEN: usize = 96;
/// A longer string with a space in it is taken for prose, unlike `API key`.
const MAX_SPACED_NAME_LEN: usize = 24;

/// A name with one of these endings, ignoring punctuation and letter case, holds a password.
const PASSWORD_ENDINGS: &str = "password passwd passphrase sshpass dbpass storepass \
    keypass requirepass masterauth bindpw rootpw";

/// A name with one of these endings holds an issued secret.
const SECRET_ENDINGS: &str = "secret token apikey accesskey secretkey privatekey signingkey \
    encryptionkey masterkey accountkey authkey licensekey subscriptionkey appkey keybase \
    keydata presharedkey";

/// A name with "password" after one of these words is that of a message, an action or a switch.
const WORDS_ABOUT_PASSWORDS: &str = "invalid wrong incorrect bad weak missing empty short forgot \
    forgotten lost reset change changed update edit recover enter confirm repeat retype show hide \
    toggle copy generate error err msg message label hint placeholder title is has use uses require \
    requires need needs allow enable disable skip ask prompt remember save validate check route";

/// After one of these words, a secret or a token is one that a program checks or signs with.
const WORDS_BEFORE_ISSUED: &str = "api access refresh auth bearer bot jwt session client app \
    cookie webhook signing hmac shared consumer admin private personal";

/// After one of these words, a secret is an object in a store, and a token is a unit of a design or
/// of a text.
const WORDS_BEFORE_NAMED: &str = "existing aws db key token pull tls ssl cert kube kubernetes docker password \
    credentials external sealed color colour design theme css style font eos bos pad unk sep";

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
const HARMLESS_BEFORE_PASS: &str = "first second next last single one tests test render by \
    proxy fastcgi uwsgi grpc should must will did all";

/// These last words leave the decision to the rest of the name, as in `API_TOKEN_PROD`.
const NEUTRAL_LAST_WORDS: &str = "prod production staging dev test value old new";

impl SecretName {
    /// Stands for the name of a password that has none, such as a command's argument.
    pub const UNNAMED_PASSWORD: Self = Self {
        range: 0..0,
        class: SecretClass::Password,
    };

    /// Returns the name that contains the trigger `word`, if it suggests a secret where it stands.
    pub fn around(text: &[u8], word: Range<usize>) -> Option<Self> {
        let range = name_around(text, word);
        let previous = || &text[word_before(text, range.start)];
        let class = match &text[range.clone()] {
            // In a connection string, this is not the working directory.
            b"PWD" if text[..range.start].ends_with(b";") => SecretClass::Password,
            b"pass" | b"Pass" if is_pass_a_verb(text, range.start) => return None,
            b"key" | b"Key" if is_one_of(previous(), "api **api access secret license") => {
                SecretClass::IssuedSecret
            }
            name => classify_name(name)?,
        };
        Some(Self { range, class })
    }

    /// Returns whether the name is in a language other than English.
    pub fn is_translated(&self, text: &[u8]) -> bool {
        classify_translated(&text[self.range.clone()]).is_some()
    }
}

/// Returns the range of the whole name that contains `word`, without the `n` of a `\n` before it.
pub fn name_around(text: &[u8], word: Range<usize>) -> Range<usize> {
    let mut start = run_start(text, word.start, MAX_NAME_PREFIX, is_word_byte);
    if let Some(backslash) = start.checked_sub(1)
        && let Some((_, escape_len)) = leading_escape(&text[backslash..])
        && backslash + escape_len <= word.start
    {
        start = backslash + escape_len;
    }
    // In a script without spaces, the value can follow its label directly.
    if !text[word.end - 1].is_ascii() {
        return start..word.end;
    }
    start..run_end(text, word.end, MAX_NAME_SUFFIX, is_word_byte)
}

/// Tells "the tests pass" and "a second pass" from "user: sam pass: …".
fn is_pass_a_verb(text: &[u8], start: usize) -> bool {
    let line = &text[run_start(text, start, MAX_NAME_LEN, |b| b != b'\n')..start];
    matches!(
        line,
        [
            ..,
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'`' | b')',
            b' ',
        ]
    ) && !contains_word(line, "user username login admin root db wifi")
}

fn classify_translated(name: &[u8]) -> Option<SecretClass> {
    if ends_with_label(name, PASSWORD_LABELS) {
        Some(SecretClass::Password)
    } else if ends_with_label(name, AMBIGUOUS_LABELS) {
        Some(SecretClass::PossiblePassword)
    } else {
        ends_with_label(name, TOKEN_LABELS).then_some(SecretClass::SecretOrName)
    }
}

/// Returns the sort of secret that the name suggests, or `None` for a harmless name.
pub fn classify_name(name: &[u8]) -> Option<SecretClass> {
    if name.len() > MAX_NAME_LEN || (name.contains(&b' ') && name.len() > MAX_SPACED_NAME_LEN) {
        return None;
    }
    classify_english(name).or_else(|| classify_translated(name))
}

fn classify_english(name: &[u8]) -> Option<SecretClass> {
    let words = split_words(name);
    let (&last, leading) = words.split_last()?;
    let joined = words.concat().to_ascii_lowercase();
    let ends_in = |list: &str| list.split(' ').any(|end| joined.ends_with(end.as_bytes()));
    let last_word_follows = |list| leading.last().is_some_and(|word| is_one_of(word, list));

    if ends_in(PASSWORD_ENDINGS) {
        if leading
            .iter()
            .any(|word| is_one_of(word, WORDS_ABOUT_PASSWORDS))
        {
            Some(SecretClass::PossiblePassword)
        } else {
            Some(SecretClass::Password)
        }
    } else if is_one_of(last, "pass pwd pw psk") {
        match name {
            // These are a test result and the working directory.
            b"PASS" | b"PWD" => None,
            // These are also a verb and common abbreviations.
            b"pass" | b"Pass" | b"pw" => Some(SecretClass::PossiblePassword),
            _ if last_word_follows(HARMLESS_BEFORE_PASS) => None,
            _ => Some(SecretClass::Password),
        }
    } else if ends_in("authorization") {
        Some(SecretClass::Authorization)
    } else if is_one_of(&joined, "cookie setcookie") {
        Some(SecretClass::Cookie)
    } else if ends_in("credential credentials") || is_one_of(last, "auth") {
        Some(SecretClass::SecretOrName)
    } else if ends_in("token") && last_word_follows(HARMLESS_BEFORE_TOKEN) {
        None
    } else if ends_in(SECRET_ENDINGS) {
        // In code and manifests, the bare words mostly refer to something else.
        let is_variable = !name.iter().any(u8::is_ascii_lowercase) || name == b"secret";
        let is_name = name == b"secretKey"
            || last_word_follows(WORDS_BEFORE_NAMED)
            || (is_one_of(last, "secret token")
                && !is_variable
                && !last_word_follows(WORDS_BEFORE_ISSUED));
        Some(if is_name {
            SecretClass::SecretOrName
        } else {
            SecretClass::IssuedSecret
        })
    } else if is_one_of(last, "key") {
        (!last_word_follows(HARMLESS_BEFORE_KEY)).then_some(SecretClass::PossibleSecret)
    } else if is_one_of(last, HARMLESS_LAST_WORDS) {
        None
    } else if is_one_of(last, NEUTRAL_LAST_WORDS) {
        classify_english(&leading.join(&b'_'))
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
