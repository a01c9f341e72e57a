//! Splits a command line into its pipelines, and says what joins each one to the next.

/// A longer command is a script. It is treated as a single step, which bounds the work.
const MAX_COMMAND_BYTES: usize = 8192;

/// What follows a pipeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joiner {
    /// `&&`
    And,
    /// `||`
    Or,
    /// `;`, a new line or the end of the command
    Then,
    /// `&`
    Background,
}

/// Commands that are connected by `|`, or a single command.
#[derive(Debug, PartialEq)]
pub struct Pipeline<'a> {
    pub stages: Vec<&'a str>,
    pub joiner: Joiner,
    /// The number of subshells, written with parentheses, that the pipeline is in.
    pub depth: usize,
}

/// Splits at the operators that are outside quotes and substitutions. A here-document and all that
/// follows it stay in one stage.
pub fn split_pipelines(command: &str) -> Vec<Pipeline<'_>> {
    let mut splitter = Splitter::default();
    let bytes = command.as_bytes();
    let (mut start, mut position) = (0, 0);
    while position < bytes.len() && bytes.len() <= MAX_COMMAND_BYTES {
        let rest = &bytes[position..];
        let operator_length = match rest {
            [b'<', b'<', ..] => break,
            [b'&', b'&', ..] | [b'|', b'|' | b'&', ..] => 2,
            [b'&', b'>', ..] => 0,
            [b'&' | b'|' | b';' | b'\n' | b'(' | b')', ..] => 1,
            [b'#', ..] if position == start || bytes[position - 1] == b' ' => {
                memchr::memchr(b'\n', rest).unwrap_or(rest.len())
            }
            _ => 0,
        };
        if operator_length == 0 {
            position += word_part_length(rest);
            continue;
        }
        splitter.add_stage(&command[start..position]);
        start = position + operator_length;
        splitter.add_operator(&command[position..start]);
        position = start;
    }
    splitter.add_stage(&command[start..]);
    splitter.pipelines
}

/// Returns whether a command sends output to a file, with `>` or `tee`. Even `echo` then changes
/// something. A here-document's text is not examined.
pub fn writes_file(command: &str) -> bool {
    let is_file = |target: &str| !target.is_empty() && !target.starts_with("/dev/");
    let redirects_to_file = |stage: &str| {
        let (mut position, mut has_here_document) = (0, false);
        while position < stage.len() {
            match &stage.as_bytes()[position..] {
                [b'\n', ..] if has_here_document => break,
                [b'<', b'<', ..] => has_here_document = true,
                [b'>', b'&' | b'(', ..] => {}
                [b'>', ..] if is_file(stage[position..].trim_start_matches(['>', ' '])) => {
                    return true;
                }
                _ => {}
            }
            position += word_part_length(&stage.as_bytes()[position..]);
        }
        false
    };
    let is_tee_to_file = |stage: &str| {
        let mut words = stage.split_whitespace().skip_while(|word| *word == "sudo");
        words.next() == Some("tee") && words.any(|word| !word.starts_with('-') && is_file(word))
    };
    let mut stages = split_pipelines(command)
        .into_iter()
        .flat_map(|it| it.stages);
    stages.any(|stage| redirects_to_file(stage) || is_tee_to_file(stage))
}

/// Returns the length of the quotation, substitution, escape or single byte that `text` starts with.
fn word_part_length(text: &[u8]) -> usize {
    match text {
        [b'\\', ..] | [b'>' | b'<', b'&', ..] => 2,
        [b'\'', rest @ ..] => memchr::memchr(b'\'', rest).map_or(text.len(), |end| end + 2),
        [quote @ (b'"' | b'`'), ..] => {
            let mut end = 1;
            while text.get(end).is_some_and(|byte| byte != quote) {
                end += if text[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        [b'$' | b'<' | b'>', b'(', ..] => {
            let mut depth = 0;
            let closing = text.iter().position(|byte| {
                depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
                depth == 0 && *byte == b')'
            });
            closing.map_or(text.len(), |end| end + 1)
        }
        _ => 1,
    }
}

#[derive(Default)]
struct Splitter<'a> {
    pipelines: Vec<Pipeline<'a>>,
    depth: usize,
    /// The last operator was a pipe, so the next stage continues the last pipeline.
    is_piped: bool,
}

impl<'a> Splitter<'a> {
    fn add_stage(&mut self, text: &'a str) {
        let stage = text.trim().trim_start_matches("\\\n").trim_start();
        if stage.is_empty() || stage == "\\" {
            return;
        }
        match self.pipelines.last_mut() {
            Some(last) if self.is_piped => last.stages.push(stage),
            _ => self.pipelines.push(Pipeline {
                stages: vec![stage],
                joiner: Joiner::Then,
                depth: self.depth,
            }),
        }
        self.is_piped = false;
    }

    fn add_operator(&mut self, operator: &str) {
        let mut joiner = None;
        match operator {
            "(" => self.depth += 1,
            ")" => self.depth = self.depth.saturating_sub(1),
            "|" | "|&" => self.is_piped = true,
            "&&" => joiner = Some(Joiner::And),
            "||" => joiner = Some(Joiner::Or),
            "&" => joiner = Some(Joiner::Background),
            _ => {}
        }
        if let (Some(last), Some(joiner)) = (self.pipelines.last_mut(), joiner) {
            last.joiner = joiner;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn operators_in_quotes_redirections_and_comments_do_not_split() {
        let command = "# it's a; b\nmake 2>&1 | grep 'a|b' &&\n echo \"$(x; y)\" $(a|b) &>log";
        let stages = Vec::from_iter(split_pipelines(command).into_iter().map(|p| p.stages));
        let expected = [
            vec!["make 2>&1", "grep 'a|b'"],
            vec!["echo \"$(x; y)\" $(a|b) &>log"],
        ];
        assert_eq!(stages, expected);
    }

    #[test]
    fn only_output_that_goes_to_a_file_is_a_write() {
        for command in [
            "echo a=1 > app.conf",
            "ls && printf x>>'my file' 2>/dev/null",
            "cat <<EOF > notes\ntext\nEOF",
            "echo a | sudo tee -a /etc/app",
        ] {
            assert!(writes_file(command), "{command}");
        }
        for command in [
            "echo 'a > b' \"->\" \\>",
            "ls >/dev/null 2>&1",
            "echo done >&2",
            "cat <<EOF\na > b\nEOF",
            "grep tee log",
        ] {
            assert!(!writes_file(command), "{command}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn any_text_splits_into_parts_of_itself(command in "[a é折&|;()<>$#'\"`\\\\\n]{0,30}") {
            for pipeline in split_pipelines(&command) {
                prop_assert!(pipeline.stages.iter().all(|s| !s.is_empty() && command.contains(s)));
            }
            if writes_file(&command) {
                prop_assert!(command.contains('>'));
            }
        }
    }
}
