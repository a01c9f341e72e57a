//! Runs the rules over a piece of text.

use super::bytes::{at, is_encoded, is_word, run};
use super::trigger::{self, Candidate, Rule};
use super::{Finding, context, escape, merge, pem, token, value};

/// Levels of escapes undone within text, for JSON or source code quoted in it.
const MAX_DEPTH: usize = 3;

/// The secrets in `text`, in order and apart.
pub fn secrets(text: &[u8]) -> Vec<Finding> {
    at_depth(text, 0)
}

fn at_depth(text: &[u8], depth: usize) -> Vec<Finding> {
    let candidates = trigger::candidates(text);
    let mut found = Vec::new();
    // No trigger looks again at what it has found, or inside a blob.
    let mut resume = [0; trigger::COUNT];
    let mut blob_end = 0;
    for candidate in &candidates {
        if candidate.start < blob_end.max(resume[candidate.id]) {
            continue;
        }
        if let Rule::Blob = candidate.rule {
            blob_end = end_of_blob(text, candidate.end);
        } else if let Some(finding) = verify(text, candidate) {
            resume[candidate.id] = finding.range.end;
            found.push(finding);
        }
    }
    if depth < MAX_DEPTH
        && candidates.iter().any(|c| !matches!(c.rule, Rule::Blob))
        && let Some(decoded) = escape::decode(text)
    {
        let mut deeper = at_depth(&decoded, depth + 1);
        escape::map_back(text, &mut deeper);
        found.append(&mut deeper);
    }
    merge(found)
}

fn verify(text: &[u8], candidate: &Candidate) -> Option<Finding> {
    let &Candidate { start, end, .. } = candidate;
    match candidate.rule {
        Rule::Token(shape) => token::prefixed(text, start, shape),
        Rule::Jwt => token::jwt(text, start),
        Rule::Webhook => token::webhook(text, start),
        Rule::PrivateKey => pem::private_key(text, start),
        Rule::Name => context::assignment(text, start..end),
        Rule::Bearer if at(text, end) == b' ' => value::credentials(text, start),
        Rule::Url => context::url_password(text, end),
        Rule::UserOption => context::curl_password(text, end),
        Rule::PasswordOption => context::short_option_password(text, end),
        Rule::Bearer | Rule::Blob | Rule::Escape => None,
    }
}

/// The end of the data in `;base64,…` or in a quoted `"signature":"…"`, else 0.
fn end_of_blob(text: &[u8], trigger_end: usize) -> usize {
    let name_end = run(text, trigger_end, "_content".len(), is_word);
    let start = run(text, name_end, 20, |b| b"\\\": ".contains(&b));
    let joint = &text[name_end..start];
    if text[..trigger_end].ends_with(b"64") && at(text, trigger_end) == b',' {
        end_of_encoded(text, trigger_end + 1)
    } else if joint.contains(&b':') && joint.ends_with(b"\"") {
        end_of_encoded(text, start)
    } else {
        0
    }
}

/// Some encoders escape the `/`, `+` and `=` of base64.
fn end_of_encoded(text: &[u8], mut position: usize) -> usize {
    loop {
        position = run(text, position, usize::MAX, is_encoded);
        match escape::leading(&text[position..]) {
            Some(('/' | '+' | '=', len)) => position += len,
            _ => return position,
        }
    }
}
