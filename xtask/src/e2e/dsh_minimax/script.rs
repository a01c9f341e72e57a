//! A script in `xtask/js` whose steps are called from here, where the mock is. See `steps.js`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::home::Home;

pub struct Script {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Script {
    pub fn start(home: &Home, file: &str) -> Result<Self> {
        let mut child = Command::new(&home.node)
            .arg(crate::root().join("xtask/js").join(file))
            .env("DEJA_SCRATCH_HOME", &home.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        Ok(Self { child, answers })
    }

    pub fn step(&mut self, name: &str, argument: impl Into<Value>) -> Result<Value> {
        let stdin = self.child.stdin.as_mut().context("no pipe")?;
        writeln!(stdin, "{}", json!([name, argument.into()]))?;
        let line = self.answers.next().context("the script has ended")??;
        let mut answer: Value = serde_json::from_str(&line)?;
        match answer["error"].as_str() {
            Some(error) => bail!("{name}: {error}"),
            None => Ok(answer["result"].take()),
        }
    }
}

impl Drop for Script {
    /// The end of its input ends it, and its browser with it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
