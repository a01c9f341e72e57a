//! Recognises values that often stand under a secret's name but are not secret: file names, types,
//! settings and the names of other things.

use super::bytes::{
    byte_at, contains, has_letter_and_digit, is_alnum, is_one_of, is_word_byte, looks_random,
    run_end, run_start, split_words,
};

const FILE_EXTENSIONS: &str = "json yaml yml toml ini cfg conf cnf env txt md xml csv log pem key \
    crt cer der pub p8 p12 pfx jks keystore gpg asc age enc kdbx ppk db sqlite sql sh py js mjs \
    ts tsx jsx go rs rb java kt cs php c h cpp html properties tf tfvars";

/// A value that starts with one of these says where a secret is kept.
const LOCATION_PREFIXES: &str = "arn: projects/ vault: secret/ secrets/ ssm: env: file: keyring: \
    keychain: ref+ id= id_rsa id_ed25519 id_ecdsa @Microsoft.KeyVault !vault !secret !Ref !Sub";

/// Terms of the trade that have a number in them.
const NUMBERED_TERMS: &str = "base16 base32 base58 base64 base85 b64 utf8 utf16 utf32 latin1 md4 \
    md5 sha1 sha2 sha3 sha224 sha256 sha384 sha512 blake2 blake3 crc32 argon2 pbkdf2 aes128 aes192 \
    aes256 rsa2048 rsa4096 ed25519 x25519 curve25519 p256 p384 secp256 chacha20 poly1305 hs256 \
    hs384 hs512 rs256 rs512 es256 x509 pkcs1 pkcs7 pkcs8 pkcs11 pkcs12 bip32 bip39 oauth1 oauth2 \
    auth0 saml2 krb5 aws4 sigv4 wpa2 wpa3 fido2 ipv4 ipv6 k8 s3 ec2 e2 i18 win32 v1 v2 v3 v4 u8 \
    u16 u32 u64 u128 i32 i64 int8 int32 int64 uint8 uint16 uint32 uint64 bytes16 bytes32 bytes64 \
    str255 str256 varchar2 varchar255";
/// A term this short also occurs in random text by chance.
const MAX_CHANCE_TERM_LEN: usize = 3;
const MAX_TERM_STEM_LEN: usize = 8;

/// The last words of the names of types.
const TYPE_WORDS: &str = "string str text bytes array buffer hash digest type field input output \
    ref box vec data value wrapper hasher schema";

/// A piece of a name may be a number or an abbreviation, such as `500` or `2xl`, up to this length.
const MAX_ABBREVIATION_LEN: usize = 4;
/// A longer run of letters in one case is not a word.
const MAX_WORD_LEN: usize = 15;

fn is_separator(b: u8) -> bool {
    b"-_./:".contains(&b)
}

/// Returns whether the value is the name of a file, or an address in a store of secrets.
pub fn is_location(value: &[u8]) -> bool {
    let is_file_name = memchr::memrchr(b'.', value).is_some_and(|dot| {
        is_one_of(&value[dot + 1..], FILE_EXTENSIONS)
            && value.iter().all(|&b| is_alnum(b) || is_separator(b))
    });
    let mut prefixes = LOCATION_PREFIXES.split(' ');
    is_file_name || prefixes.any(|prefix| value.starts_with(prefix.as_bytes()))
}

/// Returns whether the value has digits, and all of them are in terms such as `sha256`.
pub fn is_technical_term(value: &[u8]) -> bool {
    let mut number_starts = (0..value.len())
        .filter(|&i| {
            value[i].is_ascii_digit() && !byte_at(value, i.wrapping_sub(1)).is_ascii_digit()
        })
        .peekable();
    number_starts.peek().is_some()
        && value.iter().all(|&b| is_alnum(b) || is_separator(b))
        && number_starts.all(|start| is_number_of_a_term(value, start))
}

/// Returns whether the number at `start` ends one of [`NUMBERED_TERMS`], perhaps after a hyphen.
fn is_number_of_a_term(value: &[u8], start: usize) -> bool {
    let end = run_end(value, start, usize::MAX, |b| b.is_ascii_digit());
    // A term can have a short suffix, as `argon2id` and `k8s` do.
    if run_end(value, end, 3, |b| b.is_ascii_lowercase()) - end > 2 {
        return false;
    }
    let stem_end = run_start(value, start, 1, is_separator);
    let letters_start = run_start(value, stem_end, MAX_TERM_STEM_LEN, |b| {
        b.is_ascii_alphabetic()
    });
    (letters_start..stem_end)
        .filter(|&i| i == letters_start || value[i].is_ascii_uppercase())
        .map(|i| [&value[i..stem_end], &value[start..end]].concat())
        .any(|term| {
            is_one_of(&term, NUMBERED_TERMS)
                && (term.len() > MAX_CHANCE_TERM_LEN || !looks_random(value))
        })
}

/// Returns whether an unquoted value is the name of a type, such as `Argon2Hash` or `Fixed32Bytes`.
pub fn is_type_name(value: &[u8]) -> bool {
    let name = value.strip_prefix(b"&").unwrap_or(value);
    let name = &name[..run_start(name, name.len(), 3, |b| b"[]?!:".contains(&b))];
    let ends_with_type_word = || {
        let words = split_words(name);
        words.last().is_some_and(|last| is_one_of(last, TYPE_WORDS))
    };
    is_technical_term(name)
        || (byte_at(name, 0).is_ascii_uppercase()
            && name.iter().all(|&b| is_alnum(b))
            && ends_with_type_word())
}

/// Returns whether the value is mostly words, as `gray-500-dark` and `auth/resetToken` are.
pub fn is_made_of_words(value: &[u8]) -> bool {
    let pieces: Vec<_> = value.split(|&b| is_separator(b)).collect();
    // A licence key comes in groups of one length.
    if pieces.len() > 3 && pieces.iter().all(|piece| piece.len() == pieces[0].len()) {
        return false;
    }
    let mut word_bytes = 0;
    for piece in pieces {
        if is_words(piece) || is_technical_term(piece) {
            word_bytes += piece.len();
        } else if piece.len() > MAX_ABBREVIATION_LEN || !piece.iter().all(|&b| is_alnum(b)) {
            return false;
        }
    }
    word_bytes * 2 >= value.len()
}

/// Returns whether the piece is a word, or several in camel case.
fn is_words(piece: &[u8]) -> bool {
    const MIN_AVERAGE_WORD_LEN: usize = 3;
    let words = split_words(piece);
    let is_word = |word: &&[u8]| {
        let is_in_one_case =
            word[1..].iter().all(u8::is_ascii_lowercase) || word.iter().all(u8::is_ascii_uppercase);
        word.len() <= MAX_WORD_LEN && is_in_one_case
    };
    piece.iter().all(u8::is_ascii_alphabetic)
        && piece.len() >= words.len() * MIN_AVERAGE_WORD_LEN
        && words.iter().all(is_word)
}

/// Returns whether the two have the same letters and digits, as `RESET_TOKEN` and `reset-token` do.
pub fn is_respelling(name: &[u8], value: &[u8]) -> bool {
    letters_and_digits(name) == letters_and_digits(value)
}

/// Returns whether the value is the name with other words around it, as `auth/SET_TOKEN_V2` is.
pub fn contains_name(name: &[u8], value: &[u8]) -> bool {
    let digit_count = |text: &[u8]| text.iter().filter(|b| b.is_ascii_digit()).count();
    digit_count(name) == digit_count(value)
        && value.iter().any(|&b| is_separator(b))
        && value
            .iter()
            .all(|&b| is_word_byte(b) || b"./:@".contains(&b))
        && memchr::memmem::find(&letters_and_digits(value), &letters_and_digits(name)).is_some()
}

fn letters_and_digits(text: &[u8]) -> Vec<u8> {
    let kept = text
        .iter()
        .filter(|b| !b.is_ascii_punctuation() && **b != b' ');
    kept.map(u8::to_ascii_lowercase).collect()
}

/// Returns whether the value is a path or a URL, which says only where a secret is kept.
pub fn is_path_or_url(value: &[u8]) -> bool {
    let starts_like_path = matches!(
        value,
        [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'\\', ..]
    );
    contains(value, "://") || (starts_like_path && !looks_random(value))
}

/// Returns whether the value is code, such as `config.token`, `&secret`, `Option<String>`,
/// `getToken()` or `DEFAULT_TOKEN`.
pub fn is_code_expression(value: &[u8]) -> bool {
    let is_code_byte = |&b: &u8| is_alnum(b) || b"_.:?!&*<>[]".contains(&b);
    let has_member_access = value
        .windows(2)
        .any(|pair| matches!(pair[0], b'.' | b':' | b'<' | b'[') && pair[1].is_ascii_alphabetic());
    let is_call = value.contains(&b'(') && !looks_random(value);
    let starts_with_operator = b"&*!@[{".contains(&value[0]) && !has_letter_and_digit(value);
    let is_constant = value.contains(&b'_')
        && value
            .iter()
            .all(|&b| is_word_byte(b) && !b.is_ascii_lowercase());
    let is_indexed = value.contains(&b'[') && value.ends_with(b"]");
    is_call
        || is_indexed
        || starts_with_operator
        || is_constant
        || (has_member_access && value.iter().all(is_code_byte) && !looks_random(value))
}
