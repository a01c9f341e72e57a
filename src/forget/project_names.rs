//! Finds the project behind a name that was typed for a forget.
//!
//! A forgotten project leaves the archive, and its name may then fit another one. This machine
//! therefore remembers which project each name stood for. It keeps only hashes, since the name is
//! to be forgotten too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::archive::ArchiveLock;
use crate::history::History;
use crate::index::ProjectNumber;
use crate::model::Project;
use crate::project::portable_path;
use crate::util::env::Env;
use crate::util::files;
use crate::util::platform;

/// The start of a project's id must include this many digits of its hash. The part before the hash
/// is the project's name, and a part of a name is not accepted.
const MIN_HASH_DIGITS: usize = 4;

/// For the hash of each name, the hashes of the ids of the repositories that it stood for.
type UsedNames = BTreeMap<[u8; 32], BTreeSet<[u8; 32]>>;

/// Finds the project that `name` stands for, or with `all_matches` all that have this name. The
/// result is empty if an earlier forget has removed the project.
pub fn projects_to_forget(
    history: &History,
    name: &str,
    all_matches: bool,
) -> Result<Vec<ProjectNumber>> {
    let env = &history.app.env;
    let projects = history.projects();
    let earlier_ids = load_used_names(env).remove(&hash_name(env, name));
    let found = match history.find_project_exactly(name) {
        Ok(project) => vec![project],
        Err(error) if error.is_ambiguous && all_matches => history.projects_named(name),
        Err(error) if error.is_ambiguous => return Err(error.into()),
        Err(error) => match projects_with_id_prefix(history, name)[..] {
            [project] => vec![project],
            [] if earlier_ids.is_some() => Vec::new(),
            _ => return Err(error.into()),
        },
    };
    for repositories in found.iter().map(|number| &projects[number]) {
        let id = &repositories[0].id;
        if let Some(earlier_ids) = &earlier_ids {
            ensure!(
                repositories
                    .iter()
                    .any(|repository| earlier_ids.contains(&hash_id(repository))),
                "{name:?} stood for another project in an earlier forget, so nothing was changed; to forget {id} too, give that id"
            );
        }
        if let Some(folder) = named_folder(env, name)
            && !is_top_folder(env, &folder, repositories)
        {
            bail!(
                "{name:?} is only a part of the project {id}, so nothing was changed; to forget all of it, give that id"
            );
        }
    }
    Ok(found)
}

/// Records that `name` stood for these projects.
pub fn remember_project_name(
    history: &History,
    _: &ArchiveLock,
    name: &str,
    numbers: &[ProjectNumber],
) -> Result<()> {
    let env = &history.app.env;
    let projects = history.projects();
    let repositories = numbers.iter().flat_map(|number| &projects[number]);
    let mut used_names = load_used_names(env);
    let ids = used_names.entry(hash_name(env, name)).or_default();
    ids.extend(repositories.map(|repository| hash_id(repository)));
    files::save_cache(&used_names_path(env), &used_names)
}

fn projects_with_id_prefix(history: &History, typed: &str) -> Vec<ProjectNumber> {
    let has_prefix = |repository: &&Project| {
        let id = &repository.id.0;
        let hash_start = id.rfind('-').map_or(id.len(), |hyphen| hyphen + 1);
        typed.len() >= hash_start + MIN_HASH_DIGITS && id.starts_with(typed)
    };
    let projects = history.projects().into_iter();
    projects
        .filter(|(_, repositories)| repositories.iter().any(has_prefix))
        .map(|(number, _)| number)
        .collect()
}

/// Returns the folder that `name` is a path to, or `None` if it is not written as a path.
fn named_folder(env: &Env, name: &str) -> Option<PathBuf> {
    let first_folder = name.split(std::path::is_separator).next();
    let is_path = matches!(first_folder, Some("." | ".." | "~")) || Path::new(name).has_root();
    is_path.then(|| env.absolute_path(name.as_ref()).components().collect())
}

/// Returns whether the folder is the top of the project or of one of its checkouts.
fn is_top_folder(env: &Env, folder: &Path, repositories: &[&Project]) -> bool {
    let is_recorded = |folder: &Path| {
        let path = portable_path(env, &folder.to_string_lossy());
        repositories
            .iter()
            .any(|repository| repository.paths.contains(&path))
    };
    folder.join(".git").exists()
        || is_recorded(folder)
        || platform::real_path(folder).is_ok_and(|real| is_recorded(&real))
}

fn hash_name(env: &Env, name: &str) -> [u8; 32] {
    let spelling = match named_folder(env, name) {
        Some(folder) => folder.to_string_lossy().into_owned(),
        None => name.trim().trim_end_matches('/').to_lowercase(),
    };
    blake3::hash(spelling.as_bytes()).into()
}

fn hash_id(repository: &Project) -> [u8; 32] {
    blake3::hash(repository.id.0.as_bytes()).into()
}

fn used_names_path(env: &Env) -> PathBuf {
    env.data_dir().join("forgotten-projects")
}

fn load_used_names(env: &Env) -> UsedNames {
    files::load_cache(&used_names_path(env)).unwrap_or_default()
}
