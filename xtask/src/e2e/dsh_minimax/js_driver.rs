//! Calls the functions of a script in `xtask/js`, so that a scenario can control both the script
//! and the mock. `steps.js` is the other end of the protocol.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::home::MiniMaxHome;
use crate::support::checkout_root;

/// A Node process that reads one call from each line of its input, and answers with one line of
/// JSON.
pub struct JsDriver {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl JsDriver {
    pub fn start(home: &MiniMaxHome, file: &str) -> Result<Self> {
        let mut child = Command::new(&home.node)
            .arg(checkout_root().join("xtask/js").join(file))
            .env("DEJA_SCRATCH_HOME", &home.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        Ok(Self { child, answers })
    }

    /// Calls the script's step `name`, and returns its result.
    pub fn call(&mut self, name: &str, argument: impl Into<Value>) -> Result<Value> {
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

impl Drop for JsDriver {
    /// `wait` closes the script's input, which makes it close its browser and exit.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
