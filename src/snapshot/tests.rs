//! Checks that a panic in an agent's format costs only the source that caused it.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{StoreScan, take_snapshot};
use crate::agents::{
    Agent, Discovery, Event, Extent, Extract, Format, Framing, ListedSession, Reader, Source,
};
use crate::app::App;
use crate::util::env::Env;
use crate::util::files;
use crate::util::progress::SilentProgress;

static AGENT: Agent = Agent::for_test(&PanickingFormat);

/// A format that panics when it lists `unlistable.db`, and whenever it extracts a session.
struct PanickingFormat;

impl Format for PanickingFormat {
    fn discover(&self, _: &Path, _: &mut Discovery) {}

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        assert!(!file.log.ends_with("unlistable.db"), "bug in listing");
        Ok(vec![ListedSession {
            id: "shared".to_owned(),
            extent: Extent::Extracted,
            size: file.size,
            stamp: file.stamp,
        }])
    }

    fn extract(&self, _: &Source) -> Result<Extract> {
        panic!("bug in extracting");
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::TextLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(PanickingReader))
    }
}

/// A reader that makes a prompt of each line, and panics at the line `panic`.
struct PanickingReader;

impl Reader for PanickingReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        assert!(record != "panic", "bug in reading");
        events.extend(Event::prompt(None, record, None));
        Ok(())
    }
}

/// Writes a file in `folder` and returns it as a source, with the file's name as its id.
fn write_source(folder: &Path, name: &str, extent: Extent, content: &str) -> Source {
    let log = folder.join(name);
    fs::write(&log, content).unwrap();
    Source {
        agent: &AGENT,
        id: name.to_owned(),
        log,
        extent,
        size: content.len() as u64,
        stamp: 1,
        owner: None,
        archived_records: None,
    }
}

#[test]
fn a_panicking_reader_is_reported_and_the_other_sources_are_archived() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let app = App::open(&Env::for_home(home)).unwrap();
    files::create_private_dir(&app.env.cache_dir()).unwrap();
    let mut scan = StoreScan::new(&app);
    scan.sources = vec![
        write_source(home, "bad.log", Extent::Whole, "one\ntwo\npanic\n"),
        write_source(home, "good.log", Extent::Whole, "hello\n"),
        write_source(home, "unlistable.db", Extent::Unlisted, "rows"),
        // Two copies of one session are also extracted to check whether one of them is stale.
        write_source(home, "short.db", Extent::Unlisted, "rows"),
        write_source(home, "long.db", Extent::Unlisted, "rows and more rows"),
    ];

    let lock = app.archive.lock().unwrap();
    let mut report = take_snapshot(&app, &lock, &mut scan, &SilentProgress).unwrap();

    let failure = |action: &str, name: &str, step: &str| {
        let path = home.join(name);
        format!(
            "cannot {action} {}: internal error: bug in {step}",
            path.display()
        )
    };
    report.failures.sort();
    assert_eq!(
        report.failures,
        [
            failure("archive", "bad.log", "reading"),
            failure("archive", "long.db", "extracting"),
            failure("archive", "short.db", "extracting"),
            failure("read", "unlistable.db", "listing"),
        ]
    );
    let (project, tip) = app.archive.tips().unwrap().pop_first().unwrap();
    let contents = app
        .archive
        .project_contents(&project, tip.unwrap())
        .unwrap();
    let ids = Vec::from_iter(contents.sessions.iter().map(|(copy, _)| &copy.key.id));
    assert_eq!(ids, ["good.log"]);
    assert_eq!((report.new_sessions, report.new_turns), (1, 1));
    assert!(app.archive.verify().unwrap().problems.is_empty());
}
