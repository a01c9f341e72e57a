//! Finds session ids in the names of pi's files.

/// Returns the session id in a log's name, which is `<time>Z_<id>.jsonl` or `<id>.jsonl`.
pub fn session_id_in(file_name: &str) -> Option<&str> {
    let stem = file_name.strip_suffix(".jsonl")?;
    Some(stem.split_once("Z_").map_or(stem, |(_, id)| id))
}

/// Returns the session id in the path of a parent's log. Some agents that derive from pi give the
/// id itself in place of a path.
pub fn parent_id_in(path: &str) -> Option<&str> {
    let name = path.rsplit(['/', '\\']).next()?;
    session_id_in(name).or((name == path).then_some(name))
}
