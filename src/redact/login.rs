//! Finds login passwords that have no name: in URLs, and after options such as `curl -u` and
//! `mysql -p`.

use std::ops::Range;

use super::bytes::{LOOKAHEAD, byte_at, contains, is_quote, run_end, run_start, skip_blanks};
use super::literal::{quoted_value, unquoted_value_end};
use super::matches::SecretMatch;
use super::name::SecretClass;
use super::value::{ValueSyntax, find_secret_in_value, is_placeholder};

/// How far before its option the word `curl` may be. There can be continuation lines in between.
pub const CURL_LOOKBEHIND: usize = 512;

const MAX_PORT_DIGITS: usize = 5;

/// Finds the password in `://user:password@host`. `start` is just after the slashes.
pub fn find_url_password(text: &[u8], start: usize) -> Option<SecretMatch> {
    let is_authority_byte = |b: u8| b > b' ' && !b"/\"`<>\\".contains(&b);
    let authority = &text[start..run_end(text, start, usize::MAX, is_authority_byte)];
    let colon = authority.iter().position(|&b| b == b':')?;
    let at_sign = authority.iter().rposition(|&b| b == b'@')?;
    let password = authority.get(colon + 1..at_sign)?;
    // `host:8080?mail=a@b` has a port and a query, and `[::1]` is a host.
    let port_len = run_end(password, 0, MAX_PORT_DIGITS, |b| b.is_ascii_digit());
    let has_port = port_len > 0 && b"?,'".contains(&byte_at(password, port_len));
    let has_user = !authority[..colon].iter().any(|b| b"?[".contains(b));
    (has_user && !has_port && !is_placeholder(password))
        .then(|| SecretMatch::from_context(start + colon + 1..start + at_sign, "password"))
}

/// Finds the password in `curl -u user:password` or `curl --user=user:password`.
pub fn find_curl_password(text: &[u8], option_end: usize) -> Option<SecretMatch> {
    let has_equals_sign = byte_at(text, option_end) == b'=';
    let start = skip_blanks(text, option_end + usize::from(has_equals_sign));
    let argument = shell_argument(text, start)?;
    let colon = text[argument.clone()].iter().position(|&b| b == b':')?;
    let range = argument.start + colon + 1..argument.end;
    // In `docker run -u 1000:1000`, the numbers are a user and a group.
    let is_uid_and_gid = text[argument]
        .iter()
        .all(|b| b.is_ascii_digit() || *b == b':');
    let is_curl = contains(
        &text[option_end.saturating_sub(CURL_LOOKBEHIND)..option_end],
        "curl",
    );
    let password = &text[range.clone()];
    let is_url = password.starts_with(b"//");
    (is_curl && !is_uid_and_gid && !is_url && !is_placeholder(password))
        .then(|| SecretMatch::from_context(range, "password"))
}

/// Finds the value of `-p` for the few commands where it is a password, and not a port or a flag.
pub fn find_short_option_password(text: &[u8], option_end: usize) -> Option<SecretMatch> {
    let command_start = run_start(text, option_end, LOOKAHEAD, |b| !b"\n|;&\\".contains(&b));
    let command = &text[command_start..option_end];
    let start = skip_blanks(text, option_end);
    // MySQL takes a password only if it follows `-p` without a space.
    let takes_password = if start == option_end {
        contains(command, "mysql ") || contains(command, "mysqldump ")
    } else {
        command.ends_with(b"sshpass -p") || contains(command, "docker login ")
    };
    // The trigger ignores letter case, and `-P` is another option.
    if !takes_password || text[option_end - 1] != b'p' {
        return None;
    }
    let range = shell_argument(text, start)?;
    find_secret_in_value(text, range, SecretClass::Password, ValueSyntax::Shell)
}

/// Returns the range of the shell word at `start`, without its quotes. An unquoted word that fills
/// the lookahead gives `None`.
fn shell_argument(text: &[u8], start: usize) -> Option<Range<usize>> {
    if is_quote(byte_at(text, start)) {
        return quoted_value(text, start);
    }
    let end = unquoted_value_end(text, start, LOOKAHEAD, b";|)");
    (end - start < LOOKAHEAD).then_some(start..end)
}
