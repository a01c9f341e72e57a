//! Finds passwords that are known by their place in an address: a URL, a connection string or a
//! line of `.pgpass`.

use super::bytes::{
    LOOKAHEAD, byte_at, is_alnum, is_quote, is_word_byte, looks_random, run_end, run_start,
};
use super::harmless::is_location;
use super::literal::{ValueSyntax, is_first_on_line, is_last_on_line};
use super::matches::SecretMatch;
use super::name::SecretName;
use super::value::is_placeholder;

const MAX_PORT_DIGITS: usize = 5;
/// A random user name of this length is a token. The public key in a Sentry address is shorter.
const MIN_USER_TOKEN_LEN: usize = 33;

/// Finds the password in `://user:password@host`, or the token in `://token@host`. `start` is just
/// after the slashes.
pub fn find_url_password(text: &[u8], start: usize) -> Option<SecretMatch> {
    let is_authority_byte = |b: u8| b > b' ' && !b"/\"`<>\\".contains(&b);
    let authority = &text[start..run_end(text, start, usize::MAX, is_authority_byte)];
    let at_sign = authority.iter().rposition(|&b| b == b'@')?;
    let mut parts = authority[..at_sign].splitn(2, |&b| b == b':');
    let (user, password) = (parts.next()?, parts.next().unwrap_or_default());
    if matches!(password, b"" | b"x-oauth-basic") {
        let is_token = user.len() >= MIN_USER_TOKEN_LEN
            && user.iter().all(|&b| is_alnum(b))
            && looks_random(user);
        return is_token.then(|| SecretMatch::from_context(start..start + user.len(), "secret"));
    }
    // `host:8080?mail=a@b` has a port and a query, and `[::1]` is a host.
    let port_len = run_end(password, 0, MAX_PORT_DIGITS, |b| b.is_ascii_digit());
    let has_port = port_len > 0 && b"?,'".contains(&byte_at(password, port_len));
    let has_user = !user.iter().any(|b| b"?[".contains(b));
    (has_user && !has_port && !is_placeholder(password))
        .then(|| SecretMatch::from_context(start + user.len() + 1..start + at_sign, "password"))
}

fn is_login_byte(b: u8) -> bool {
    b > b' ' && !is_quote(b) && b != b'\\'
}

/// Finds the password in `user:password@tcp(host)`, which is how Go programs address MySQL.
pub fn find_go_mysql_password(text: &[u8], at_sign: usize) -> Option<SecretMatch> {
    let login_start = run_start(text, at_sign, LOOKAHEAD, |b| is_login_byte(b) && b != b'/');
    let start = login_start + memchr::memchr(b':', &text[login_start..at_sign])? + 1;
    SecretName::UNNAMED_PASSWORD.find_in(text, start..at_sign, ValueSyntax::Shell)
}

/// Finds the password in `jdbc:oracle:thin:user/password@host`. `start` is that of the user.
pub fn find_oracle_password(text: &[u8], start: usize) -> Option<SecretMatch> {
    let slash = run_end(text, start, LOOKAHEAD, is_word_byte);
    let end = run_end(text, slash, LOOKAHEAD, |b| is_login_byte(b) && b != b'@');
    (byte_at(text, slash) == b'/' && byte_at(text, end) == b'@')
        .then(|| SecretName::UNNAMED_PASSWORD.find_in(text, slash + 1..end, ValueSyntax::Shell))?
}

/// Returns whether enough fields follow `position` for a line of `.pgpass`.
pub fn may_be_pgpass_line(text: &[u8], position: usize) -> bool {
    let rest = &text[position..run_end(text, position, LOOKAHEAD, is_login_byte)];
    memchr::memchr_iter(b':', rest).count() >= 2
}

/// Finds the password in the `host:port:database:user:password` whose port contains `position`.
pub fn find_pgpass_password(text: &[u8], position: usize) -> Option<SecretMatch> {
    let is_port_byte = |b: u8| b.is_ascii_digit() || b == b'*';
    let is_field_byte = |b: u8| is_word_byte(b) || b"*.@".contains(&b);
    let port_start = run_start(text, position, MAX_PORT_DIGITS, is_port_byte);
    let host_end = text[..port_start].strip_suffix(b":")?.len();
    let host_start = run_start(text, host_end, LOOKAHEAD, is_field_byte);
    let host = &text[host_start..host_end];

    let mut end = run_end(text, position, MAX_PORT_DIGITS, is_port_byte);
    for _field in ["database", "user"] {
        let field_end = run_end(text, end + 1, LOOKAHEAD, is_field_byte);
        let field = text.get(end + 1..field_end)?;
        if text[end] != b':' || field.iter().all(u8::is_ascii_digit) {
            return None;
        }
        end = field_end;
    }
    let password = end + 1..run_end(text, end + 1, LOOKAHEAD, |b| b > b' ' && !is_quote(b));
    // The entry has a line or a string to itself. In the output of grep, a file's name comes first.
    let is_alone = if is_quote(byte_at(text, host_start.wrapping_sub(1))) {
        is_quote(byte_at(text, password.end))
    } else {
        let follows_file_name = text[..host_start].ends_with(b":")
            && text[host_start.saturating_sub(16)..host_start]
                .windows(6)
                .any(|w| w == b"pgpass");
        (is_first_on_line(text, host_start) || follows_file_name)
            && password.end <= text.len()
            && is_last_on_line(text, password.end)
    };
    let is_entry = byte_at(text, end) == b':' && is_alone && !host.is_empty() && !is_file(host);
    // A line break that is still escaped is left to the scan of the decoded text.
    let is_escaped = || {
        text[password.clone()]
            .windows(2)
            .any(|w| matches!(w, br"\n" | br"\u"))
    };
    (is_entry && !is_escaped())
        .then(|| SecretName::UNNAMED_PASSWORD.find_in(text, password, ValueSyntax::Shell))?
}

/// Tells the `main.go` in `main.go:5432:…` from a host such as `orders.db`.
fn is_file(host: &[u8]) -> bool {
    is_location(host) && !host.ends_with(b".db")
}
