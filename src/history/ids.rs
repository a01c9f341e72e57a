//! Short ids: printing the shortest that is safe, and finding the session behind one.

use anyhow::{Result, bail};

use super::History;
use crate::index::{SessionNumber, SessionRow};
use crate::util::text;

const SHORT: usize = 8;

/// An id of the form `<session>:<agent>` is shortened and matched in its first half.
fn halves(id: &str) -> (&str, &str) {
    id.split_at(id.find(':').unwrap_or(id.len()))
}

pub(super) fn matches(row: &SessionRow, wanted: &str) -> bool {
    let own_harness = wanted
        .strip_prefix(&row.key.agent)
        .and_then(|rest| rest.strip_prefix(':'));
    let (start, agent) = halves(own_harness.unwrap_or(wanted));
    let fits = |id: &str| {
        let (session, own_agent) = halves(id);
        let prefix = session.get(..start.len());
        prefix.is_some_and(|prefix| prefix.eq_ignore_ascii_case(start)) && own_agent == agent
    };
    !start.is_empty() && (fits(&row.key.id) || fits(row.key.id_without_prefix()))
}

impl History<'_> {
    /// At least eight characters, and as many more as tell it from every other session.
    pub fn short_id(&self, row: &SessionRow) -> String {
        let session_of = |number: &SessionNumber| {
            self.row(*number)
                .map_or("", |r| halves(r.key.id_without_prefix()).0)
        };
        let sorted = self.sorted_ids.get_or_init(|| {
            let mut numbers: Vec<SessionNumber> = self.rows().map(|(number, _)| number).collect();
            numbers.sort_by_cached_key(session_of);
            numbers
        });
        let (session, agent) = halves(row.key.id_without_prefix());
        let before = sorted[..sorted.partition_point(|n| session_of(n) < session)].last();
        let after = sorted.get(sorted.partition_point(|n| session_of(n) <= session));
        let shared = |other| {
            session
                .bytes()
                .zip(session_of(other).bytes())
                .take_while(|(a, b)| a == b)
                .count()
        };
        let needed = before
            .into_iter()
            .chain(after)
            .map(shared)
            .max()
            .unwrap_or(0)
            + 1;
        format!(
            "{}{agent}",
            &session[..session.ceil_char_boundary(needed.max(SHORT))]
        )
    }

    pub fn find_all(&self, wanted: &str, harness: Option<&str>) -> Vec<&SessionRow> {
        let wanted = self.archived_id(wanted.trim());
        let rows = self.rows().map(|(_, row)| row);
        let rows = rows.filter(|row| harness.is_none_or(|id| row.key.agent == id));
        let mut found: Vec<_> = rows.filter(|row| matches(row, wanted)).collect();
        let is_whole = |row: &&SessionRow| {
            [
                &row.key.id,
                row.key.id_without_prefix(),
                &row.key.to_string(),
            ]
            .contains(&wanted)
        };
        if found.iter().any(is_whole) {
            found.retain(is_whole);
        }
        found.sort_by_key(|row| &row.key);
        found
    }

    /// Takes a whole id or its start, with or without `<harness>:` or a lead such as `session_`.
    pub fn find(&self, wanted: &str, harness: Option<&str>) -> Result<&SessionRow> {
        match &self.find_all(wanted, harness)[..] {
            [only] => Ok(only),
            [] => bail!("no session has the id {wanted:?}; `deja log --all` lists them"),
            many => {
                let describe = |row: &&SessionRow| {
                    let (id, title) = (self.short_id(row), text::ellipsize(&row.title, 60));
                    format!("\n  {}:{id}  {title}", row.key.agent)
                };
                let listed: String = many.iter().take(10).map(describe).collect();
                bail!(
                    "{wanted:?} fits {} sessions; give more of the id:{listed}",
                    many.len()
                )
            }
        }
    }
}
