//! Decides whether a later command line ran a failed one again, and whether its exit status tells
//! how that went.

use crate::model::Message;
use crate::util::shell::{self, Joiner, Pipeline};

/// These steps prepare or decorate a command. A rerun need not repeat them.
const INCIDENTAL_PROGRAMS: &[&str] = &["set", "sleep", "true", ":", "printf", "clear", "popd"];
/// These run the command that follows them, and return its status.
const WRAPPERS: &[&str] = &["time", "env", "command", "nice"];

/// A command line, reduced to the work that it does.
#[derive(Default)]
pub struct CommandLine {
    steps: Vec<Step>,
}

/// One pipeline, without what only changes where its output goes.
struct Step {
    directory: String,
    /// The assignments, such as `CI=1`, before the program's name.
    variables: Vec<String>,
    words: Vec<String>,
    /// The command line can succeed only if this step ran and succeeded.
    decides_status: bool,
}

/// How a command line repeats an earlier one.
#[derive(Debug, PartialEq)]
pub struct Rerun {
    /// It also runs other steps or sets other variables.
    pub has_additions: bool,
    /// Its success proves that of the repeated steps. A pipe or `|| true` prevents that.
    pub shows_status: bool,
}

/// Follows the directory in which a session's commands run.
pub struct ShellDirectory<'a> {
    session_directory: &'a str,
    /// Where the latest `cd` led, if that is elsewhere. Some agents' shells stay there, and others
    /// start each command in the session's directory.
    moved_to: Option<String>,
}

impl<'a> ShellDirectory<'a> {
    pub fn new(session_directory: &'a str) -> Self {
        Self {
            session_directory,
            moved_to: None,
        }
    }

    /// Reads the session's next call of a command.
    pub fn read_call(&mut self, call: &Message) -> CommandLine {
        self.read(&call.text, call.working_directory())
    }

    fn read(&mut self, command: &str, working_directory: Option<&str>) -> CommandLine {
        let pipelines = shell::split_pipelines(command);
        let last_break = pipelines.iter().enumerate().rposition(|(index, pipeline)| {
            let is_last = index + 1 == pipelines.len();
            pipeline.joiner != Joiner::And && !(is_last && pipeline.joiner == Joiner::Then)
        });
        // There is one entry for each open subshell. `None` is wherever the command line started.
        let mut directories =
            vec![working_directory.map(|path| join(self.session_directory, path))];
        let mut has_pipefail = false;
        let mut line = CommandLine::default();
        for (index, pipeline) in pipelines.iter().enumerate() {
            let innermost = directories.last().cloned().flatten();
            directories.resize(pipeline.depth + 1, innermost);
            let directory = &mut directories[pipeline.depth];
            let work = without_output_filters(pipeline);
            let (variables, words) = split_variables(words_of(work));
            let program = words.first().map_or("", String::as_str);
            if matches!(program, "cd" | "pushd") {
                let base = directory.as_deref().unwrap_or(self.session_directory);
                let target = join(base, words.get(1).map_or("~", String::as_str));
                if pipeline.depth == 0 {
                    let is_elsewhere = target != join(self.session_directory, ".");
                    self.moved_to = is_elsewhere.then(|| target.clone());
                }
                *directory = Some(target);
                continue;
            }
            has_pipefail |= program == "set" && words.iter().any(|word| word == "pipefail");
            let is_display = work.len() == 1 && shell::is_inspection(work[0]);
            let writes_file = pipeline.stages.iter().any(|it| shell::writes_file(it));
            let is_incidental = is_display || INCIDENTAL_PROGRAMS.contains(&program);
            if words.is_empty() || is_incidental && !writes_file {
                continue;
            }
            let may_be_skipped = index > 0 && pipelines[index - 1].joiner == Joiner::Or;
            line.steps.push(Step {
                directory: directory
                    .clone()
                    .unwrap_or_else(|| self.starting_directory()),
                variables,
                words,
                decides_status: last_break.is_none_or(|last| last < index)
                    && !may_be_skipped
                    && (has_pipefail || work.len() == pipeline.stages.len()),
            });
        }
        line
    }

    /// Describes where a command without a `cd` runs. After a move, that is one of two places, so
    /// the description equals no path.
    fn starting_directory(&self) -> String {
        match &self.moved_to {
            Some(target) => format!("after cd {target}"),
            None => join(self.session_directory, "."),
        }
    }
}

impl CommandLine {
    /// Returns how this line repeats `failed`, if it has all of its steps. Any of them may have
    /// been the one that failed.
    pub fn rerun_of(&self, failed: &Self) -> Option<Rerun> {
        let mut rerun = Rerun {
            has_additions: self.steps.len() > failed.steps.len(),
            shows_status: true,
        };
        // The last run of a step counts, so the steps are matched from the end.
        let mut candidates = self.steps.iter().rev();
        for step in failed.steps.iter().rev() {
            let repeat = candidates.find(|candidate| candidate.repeats(step))?;
            rerun.has_additions |= repeat.variables.len() > step.variables.len();
            // A step whose status was hidden in the failed line as well is only preparation, unless
            // no step of that line showed its status.
            let is_preparation =
                !step.decides_status && failed.steps.iter().any(|step| step.decides_status);
            rerun.shows_status &= repeat.decides_status || is_preparation;
        }
        (!failed.steps.is_empty()).then_some(rerun)
    }
}

impl Step {
    /// A variable may be added, because that is a common fix. The answer then shows it.
    fn repeats(&self, earlier: &Self) -> bool {
        self.words == earlier.words
            && self.directory == earlier.directory
            && (earlier.variables.iter()).all(|variable| self.variables.contains(variable))
    }
}

fn without_output_filters<'p>(pipeline: &'p Pipeline) -> &'p [&'p str] {
    let stages = &pipeline.stages;
    let last_work = stages.iter().rposition(|s| !shell::is_output_filter(s));
    &stages[..=last_work.unwrap_or(0)]
}

/// Returns the words of the stages, without quotes and without redirections of output.
fn words_of(stages: &[&str]) -> Vec<String> {
    let text = stages.join(" | ");
    let mut all = shlex::split(&text)
        .unwrap_or_else(|| vec![text])
        .into_iter();
    let mut words = Vec::new();
    while let Some(word) = all.next() {
        match word.trim_start_matches(['1', '2', '&']).strip_prefix('>') {
            Some("" | ">") => drop(all.next()),
            Some(target) if !target.starts_with('=') => {}
            _ => words.push(word),
        }
    }
    words
}

/// Takes the assignments and wrappers off the start of a command, and returns the assignments and
/// the remaining words.
fn split_variables(words: Vec<String>) -> (Vec<String>, Vec<String>) {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut variables = Vec::new();
    let mut rest = words.as_slice();
    while let [word, after @ ..] = rest
        && let Some(next) = after.first()
    {
        if word.split_once('=').is_some_and(|(name, _)| is_name(name)) {
            variables.push(word.clone());
            rest = after;
        } else if WRAPPERS.contains(&word.as_str()) && !next.starts_with('-') {
            rest = after;
        } else if word == "timeout" && next.starts_with(|c: char| c.is_ascii_digit()) {
            rest = &after[1..];
        } else {
            break;
        }
    }
    (variables, rest.to_vec())
}

/// Resolves `path` against `base` by its text alone, because it may be from another machine.
fn join(base: &str, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '~', '$']) || path.get(1..2) == Some(":");
    let base = if is_absolute { "" } else { base };
    let mut parts = Vec::new();
    for part in base.split(['/', '\\']).chain(path.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether the last command shows the status of the first, if it repeats it at all.
    fn shows_status(commands: &[&str]) -> Option<bool> {
        let mut shell = ShellDirectory::new("/work/shop");
        let lines = Vec::from_iter(commands.iter().map(|command| shell.read(command, None)));
        Some(lines.last()?.rerun_of(&lines[0])?.shows_status)
    }

    #[test]
    fn harmless_differences_leave_a_command_the_same() {
        for commands in [
            ["make", "make  2>&1"],
            ["make 2>&1 | tail -5", "make > build.log 2>&1"],
            ["make", "cd /work/shop/ && time make && echo done"],
            ["make", "make clean; timeout 60 make;"],
            ["make", "set -o pipefail; make | tee log"],
            ["make", "CC=clang make"],
            ["cd api && npm test", "(cd /work/shop/api && npm test)"],
            ["pytest -k 'tax'", "# Try again.\npytest -k \"tax\""],
            [". venv/bin/activate; tox", ". venv/bin/activate; tox"],
        ] {
            assert_eq!(shows_status(&commands), Some(true), "{commands:?}");
        }
    }

    #[test]
    fn another_target_filter_or_directory_is_another_command() {
        for commands in [
            &["make", "make clean"][..],
            &["make", "cmake ."],
            &["make", "echo 'then && make'"],
            &["cargo test", "cargo test tax"],
            &["cargo test tax", "cargo test tax_rate"],
            &["CI=1 npm test", "npm test"],
            &["npm ci && npm test", "npm test"],
            &["cd api && npm test", "cd web && npm test"],
            &["npm test", "cd web && npm test"],
            &["npm test", "cd web", "npm test"],
            &["cd api && make", "(cd api && ls) && make"],
        ] {
            assert_eq!(shows_status(commands), None, "{commands:?}");
        }
    }

    #[test]
    fn a_hidden_status_proves_nothing() {
        for later in [
            "make | tail -3",
            "make 2>&1|head",
            "make || true",
            "make && echo yes || echo no",
            "make; echo $?",
            "make\nls",
            "make &",
            "test -f app || make",
        ] {
            assert_eq!(shows_status(&["make", later]), Some(false), "{later}");
        }
        assert_eq!(shows_status(&["make | tail", "make | tail"]), Some(false));
    }
}
