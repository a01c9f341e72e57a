//! Finds the escape sequences that programs print for a terminal, so that they do not stick to the
//! words around them.

/// The ways in which the escape character is written in logs and in source code.
const ESCAPE_SPELLINGS: [&str; 8] = [
    "\x1b", "^[", "␛", r"\x1b", r"\x1B", r"\033", r"\u001b", r"\e",
];

/// Returns the length of the rest of a colour code, if the `[` at `bracket` follows an escape.
#[inline]
pub fn colour_code_length(text: &str, bracket: usize) -> Option<usize> {
    let after = &text.as_bytes()[bracket + 1..];
    let is_parameter = |b: &&u8| matches!(b, b'0'..=b';');
    let parameters = after.iter().take_while(is_parameter).count();
    let is_code = matches!(after.get(parameters), Some(b'm' | b'K'))
        && ESCAPE_SPELLINGS
            .iter()
            .any(|escape| text[..bracket].ends_with(escape));
    is_code.then_some(parameters + 2)
}

/// Returns the text that a terminal would show. A move of the cursor becomes a space.
pub fn strip_escapes(text: &str) -> String {
    let mut pieces = text.split('\x1b');
    let mut shown = String::with_capacity(text.len());
    shown.extend(pieces.next());
    for piece in pieces {
        let bytes = piece.as_bytes();
        let length = match bytes.first() {
            Some(b'[') => {
                let length = 1 + length_with_final_byte(&bytes[1..], b'?');
                if matches!(bytes[length - 1], b'A'..=b'H' | b'f') {
                    shown.push(' ');
                }
                length
            }
            // A title or a link's address ends with a bell, or with the next escape. One that was
            // cut short ends with its line.
            Some(b']' | b'P' | b'_') => match piece.find(['\x07', '\n']) {
                Some(end) => end + usize::from(bytes[end] == b'\x07'),
                None => piece.len(),
            },
            _ => length_with_final_byte(bytes, b'/'),
        };
        shown.push_str(&piece[length..]);
    }
    shown
}

/// Returns the length of a run of bytes from a space to `last_parameter`, and of the one printable
/// character that ends the sequence.
fn length_with_final_byte(bytes: &[u8], last_parameter: u8) -> usize {
    let is_parameter = |b: &&u8| (b' '..=last_parameter).contains(*b);
    let parameters = bytes.iter().take_while(is_parameter).count();
    parameters + usize::from(bytes.get(parameters).is_some_and(u8::is_ascii_graphic))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_a_terminal_shows_is_kept() {
        for (printed, shown) in [
            ("\x1b[01;31m\x1b[Kdead\x1b[m\x1b[Klock", "deadlock"),
            ("\x1b[38:5:208ma\x1b(B\x1b[m b\x1b[?25l", "a b"),
            ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\!", "link!"),
            ("\x1b]0;title\x07a\x1b[2Cb\x1b]0;cut\nc", "a b\nc"),
        ] {
            assert_eq!(strip_escapes(printed), shown);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn every_escape_goes_and_every_line_stays(text in "[\x1b\\[\\]\x07\n(;1m折 ]{0,30}") {
            let shown = strip_escapes(&text);
            prop_assert!(!shown.contains('\x1b'));
            prop_assert_eq!(shown.matches('\n').count(), text.matches('\n').count());
        }
    }
}
