//! What deja's knowledge of an agent's format rests on, which tells users how far to trust it.

use std::fmt;

use serde::Serialize;

/// How an agent's format was established, and for which version of the client.
#[derive(Clone, Copy, Serialize)]
pub struct Evidence {
    #[serde(rename = "evidence")]
    pub grade: EvidenceGrade,
    /// A version of the client, a range of versions, or a month.
    pub version: &'static str,
}

/// The kinds of evidence, strongest first.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceGrade {
    /// The real client wrote the test fixtures.
    Recorded,
    /// The format was taken from the client's source code.
    Source,
    /// The format is known only from descriptions of it.
    Descriptions,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let grade = match self.grade {
            EvidenceGrade::Recorded => "recorded",
            EvidenceGrade::Source => "from source",
            EvidenceGrade::Descriptions => "from descriptions",
        };
        write!(f, "{grade}, {}", self.version)
    }
}
