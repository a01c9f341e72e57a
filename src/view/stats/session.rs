//! What one session adds to the statistics.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::history::{History, RoleFilter, Transcript};
use crate::index::{Origin, Row, full_text};
use crate::model::{Kind, Tokens};
use crate::redact;
use crate::view::Sheet;

#[derive(Default)]
pub struct Facts {
    pub tokens: BTreeMap<String, Tokens>,
    /// Messages on each day.
    pub days: BTreeMap<Date, usize>,
    /// Edits that succeeded, by path.
    pub edits: BTreeMap<String, usize>,
    pub redactions: BTreeMap<String, usize>,
}

impl Facts {
    pub fn read(
        history: &History,
        row: &Row,
        role: Option<RoleFilter>,
        zone: &TimeZone,
    ) -> Result<Self> {
        let transcript = Transcript::new(history.open(row)?)?;
        let mut facts = Self {
            tokens: transcript.stored.session()?.tokens,
            ..Self::default()
        };
        facts.tokens.retain(|_, used| *used != Tokens::default());
        // Inherited turns are counted with the parent, if there is one to count them with.
        let skips_inherited = row.kind == Kind::Subagent || history.has_parent(row);
        let sheets = Sheet::all(&transcript).filter(|s| !(s.flags.inherited && skips_inherited));
        for sheet in sheets {
            for step in sheet.steps(&transcript)? {
                if !step.message.changes.is_empty() && !step.failed() {
                    let path = step.subject(&row.directory).into_owned();
                    *facts.edits.entry(path).or_default() += 1;
                }
                let output = step.output.iter().map(|(_, output)| output);
                for message in output.chain([&step.message]) {
                    if role.is_none_or(|role| role.admits(Origin::of(message))) {
                        let day = zone.to_datetime(message.time.unwrap_or(row.started)).date();
                        *facts.days.entry(day).or_default() += 1;
                    }
                    for kind in redact::marks(&full_text(message)) {
                        *facts.redactions.entry(kind.to_owned()).or_default() += 1;
                    }
                }
            }
        }
        Ok(facts)
    }
}
