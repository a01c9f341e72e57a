//! Repairs the invalid Unicode for which strict JSON parsing would reject a whole record.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches a surrogate pair, a lone surrogate (group 1) or an escaped backslash. The last is matched
/// so that `\\ud83d`, a backslash and five plain characters, is not taken for a surrogate.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pair = r"u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}";
    Regex::new(&format!(
        r"\\(?:{pair}|(u[dD][89a-fA-F][[:xdigit:]]{{2}})|\\)"
    ))
    .expect("valid")
});

/// Replaces each lone surrogate escape and each invalid UTF-8 sequence with U+FFFD. Agents written
/// in JavaScript leave lone surrogates when they truncate a string in the middle of a pair.
pub fn repair_json(record: &[u8]) -> String {
    let replace_if_lone = |escape: &Captures| match escape.get(1) {
        Some(_) => r"\ufffd".to_owned(),
        None => escape[0].to_owned(),
    };
    let text = String::from_utf8_lossy(record);
    ESCAPE.replace_all(&text, replace_if_lone).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn escapes_decode_as_lossy_utf16(
            units in prop::collection::vec(prop_oneof![0xd7f0..0xe010_u16, Just(0x5c), 0x61..0x7b_u16], 0..12)
        ) {
            let escaped: String = units.iter().map(|&unit| match unit {
                0x5c => r"\\".to_owned(),
                0x61..0x7b => char::from(unit as u8).to_string(),
                _ => format!("\\u{unit:04X}"),
            }).collect();
            let repaired = super::repair_json(format!("\"{escaped}\"").as_bytes());
            let decoded: String = serde_json::from_str(&repaired).unwrap();
            prop_assert_eq!(decoded, String::from_utf16_lossy(&units));
        }
    }
}
