//! Scrubs strings that the user has given, and checks where they were and where they remain.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::streamed::mask_streamed_secrets;
use crate::app::App;
use crate::archive::{ArchiveLock, CopyLocation, StoredSession, scrub_metadata};
use crate::forget::{self, PurgeDepth, PurgeReport};
use crate::model::{Project, ProjectId, SessionKey};
use crate::privacy::Purpose;
use crate::redact::{RedactionPatch, Redactor, ScrubFingerprint, ScrubRule};
use crate::util::progress::Progress;

/// What a scrub did.
pub struct ScrubReport {
    /// The places that held each string before, in the order of the strings.
    pub before: Vec<Places>,
    /// The places that still hold each string.
    pub after: Vec<Places>,
    pub purge: PurgeReport,
    /// The number of rules that an earlier version of deja wrote, and that have no anchors.
    pub slow_rule_count: usize,
}

/// The places in the archive that hold one string.
#[derive(Clone, Default)]
pub struct Places {
    pub sessions: BTreeSet<SessionKey>,
    /// The projects that have it in their id or their description.
    pub projects: BTreeSet<ProjectId>,
}

/// Removes the strings from the archive and from everything archived later.
pub fn scrub_strings(
    app: &App,
    strings: &[String],
    progress: &dyn Progress,
) -> Result<ScrubReport> {
    let search = StringSearch::new(strings)?;
    let spellings = Vec::from_iter(strings.iter().flat_map(|string| spellings_of(string)));
    let lock = app.lock(progress)?;
    ensure_exclusions_survive(app, &spellings, &[])?;
    let (before, patches) = search.find_places(app, |_| true)?;
    let purge = record_and_purge(app, &lock, &spellings, Vec::from_iter(patches), progress)?;
    let was_holder = |key: &SessionKey| before.iter().any(|places| places.sessions.contains(key));
    let (after, _) = search.find_places(app, was_holder)?;

    let rules = app.archive.removal_rules()?;
    let slow_rule_count = rules
        .fingerprints()
        .filter(|rule| rule.anchors.is_none())
        .count();
    Ok(ScrubReport {
        before,
        after,
        purge,
        slow_rule_count,
    })
}

/// Returns the string, and its form with plain line feeds if it was saved with Windows line ends.
fn spellings_of(string: &str) -> BTreeSet<String> {
    let with_line_feeds = string.replace("\r\n", "\n");
    let is_valid = ScrubFingerprint::from_secret(&with_line_feeds).is_ok();
    is_valid
        .then_some(with_line_feeds)
        .into_iter()
        .chain([string.to_owned()])
        .collect()
}

/// Commits the rules, and applies all rules to every object.
pub(super) fn record_and_purge(
    app: &App,
    lock: &ArchiveLock,
    strings: &[String],
    patches: Vec<RedactionPatch>,
    progress: &dyn Progress,
) -> Result<PurgeReport> {
    app.archive.record_scrub(lock, strings, patches)?;
    forget::purge(app, lock, PurgeDepth::AllObjects, progress)
}

/// Fails if an exclusion matches a project or a session only by text that is about to be removed.
/// The next sync would otherwise send it.
pub(super) fn ensure_exclusions_survive(
    app: &App,
    strings: &[String],
    patches: &[RedactionPatch],
) -> Result<()> {
    let exclusions = &app.exclusions;
    if exclusions.is_empty(Purpose::Sync) {
        return Ok(());
    }
    let mut rules = string_rules(strings)?;
    rules.extend(patches.iter().cloned().map(Arc::new).map(ScrubRule::Patch));
    let scrubber = Redactor::new(false).with_scrubs(&rules);
    let is_excluded = |directory: &str| exclusions.excludes_directory(Purpose::Sync, directory);
    let survey = app.archive.survey_copies(
        |_| true,
        |_, stored| {
            let directories = stored.session()?.directories;
            Ok(directories.iter().any(|path| is_excluded(path))
                && !directories
                    .iter()
                    .any(|path| is_excluded(&scrubber.scrub_str(path))))
        },
    )?;

    let exposed_copies = survey.copies.iter().filter(|(_, is_exposed)| *is_exposed);
    let mut exposed: Vec<_> = exposed_copies
        .map(|(key, _)| format!("session {key}"))
        .collect();
    for mut project in survey.projects {
        if exclusions.excludes_project(Purpose::Sync, &project) {
            scrub_metadata(&mut project, &scrubber)?;
            if !exclusions.excludes_project(Purpose::Sync, &project) {
                exposed.push(format!("project {}", project.id));
            }
        }
    }
    let last_exposed = exposed.pop().unwrap_or_default();
    ensure!(
        last_exposed.is_empty(),
        "nothing was changed: an exclusion matches {last_exposed} by the text that would be removed, \
         so the next sync would send it. Run `deja exclude` on its folder and forget its sessions first"
    );
    Ok(())
}

fn string_rules<'a>(strings: impl IntoIterator<Item = &'a String>) -> Result<Vec<ScrubRule>> {
    let to_rule = |string: &String| ScrubFingerprint::from_secret(string).map(ScrubRule::String);
    strings.into_iter().map(to_rule).collect()
}

/// What a [`StringSearch`] has found in one copy of a session.
struct FoundInCopy {
    /// The index of each string that the copy holds.
    strings: BTreeSet<usize>,
    /// These patches mask the strings that are split across streamed records.
    patches: Vec<RedactionPatch>,
}

/// Searches the archive's objects for several strings at once.
struct StringSearch {
    /// This finds any of the strings, and so picks out the texts worth a closer look.
    any: Redactor,
    each: Vec<Redactor>,
}

impl StringSearch {
    fn new(strings: &[String]) -> Result<Self> {
        let rules = strings
            .iter()
            .map(|string| string_rules(&spellings_of(string)));
        let rules = rules.collect::<Result<Vec<_>>>()?;
        let to_scrubber = |rules: &Vec<ScrubRule>| Redactor::new(false).with_scrubs(rules);
        Ok(Self {
            any: to_scrubber(&rules.concat()),
            each: rules.iter().map(to_scrubber).collect(),
        })
    }

    /// Returns the places of each string among the projects and the wanted sessions, and the patches
    /// for streamed fragments. What cannot be read is left out here, because the purge reports it.
    fn find_places(
        &self,
        app: &App,
        is_wanted: impl Fn(&SessionKey) -> bool,
    ) -> Result<(Vec<Places>, HashSet<RedactionPatch>)> {
        let survey = app.archive.survey_copies(is_wanted, |location, stored| {
            self.find_in_copy(location, stored)
        })?;
        let mut places = vec![Places::default(); self.each.len()];
        let mut patches = HashSet::new();
        for (key, found) in survey.copies {
            patches.extend(found.patches);
            for index in found.strings {
                places[index].sessions.insert(key.clone());
            }
        }
        for project in survey.projects {
            for index in self.find_in_project(&project)? {
                places[index].projects.insert(project.id.clone());
            }
        }
        Ok((places, patches))
    }

    fn find_in_copy(&self, location: &CopyLocation, stored: &StoredSession) -> Result<FoundInCopy> {
        let mut found = BTreeSet::new();
        found.extend(self.find_in(location.native_key().id.as_bytes()));
        stored.for_each_file(|file| {
            found.extend(self.find_in(file.path.as_bytes()));
            found.extend(self.find_in(&file.content));
        })?;
        let mask = |scrubber| mask_streamed_secrets(&location.key.agent, stored, scrubber);
        let patches = Vec::from_iter(mask(&self.any)?.into_values().map(|chunk| chunk.patch));
        for (index, scrubber) in self.each.iter().enumerate() {
            if !patches.is_empty() && !found.contains(&index) && !mask(scrubber)?.is_empty() {
                found.insert(index);
            }
        }
        Ok(FoundInCopy {
            strings: found,
            patches,
        })
    }

    fn find_in_project(&self, project: &Project) -> Result<Vec<usize>> {
        Ok(self.find_in(&serde_json::to_vec(project)?))
    }

    /// Returns the index of each string that `bytes` holds.
    fn find_in(&self, bytes: &[u8]) -> Vec<usize> {
        if !self.any.holds_scrubbed_string(bytes) {
            return Vec::new();
        }
        let is_held = |index: &usize| self.each[*index].holds_scrubbed_string(bytes);
        (0..self.each.len()).filter(is_held).collect()
    }
}
