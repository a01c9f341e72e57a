//! The filter controls that the search page and the statistics page share.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::document::SafeText;
use super::urls::QueryParams;
use crate::history::History;
use crate::view::{self, agent_name};

/// The values and labels of the `since` filter.
const PERIOD_OPTIONS: &[(&str, &str)] = &[
    ("1d", "Last 24 hours"),
    ("7d", "Last 7 days"),
    ("30d", "Last 30 days"),
    ("1y", "Last year"),
];

/// Renders the controls for the project, agent, machine, period, tag and star, as set by `params`.
pub fn render_filters(history: &History, params: &QueryParams) -> Markup {
    let projects = history.projects();
    let projects = projects
        .iter()
        .map(|(leader, group)| (&*group[0].id.0, history.name_of_project(*leader)));
    let mut projects: Vec<_> = projects.collect();
    projects.sort_by_cached_key(|(id, name)| (name.to_lowercase(), *id));
    let agents = view::distinct_values(history, |row| &row.key.agent);
    let machines = view::distinct_values(history, |row| &row.machine);
    let labels = || history.rows().map(|(_, row)| &row.labels);
    let tags: BTreeSet<_> = labels().flat_map(|labels| &labels.tags).collect();
    let is_starred_only = params.get("starred").is_some();
    html! {
        (render_dropdown(params, "project", "All projects", projects.into_iter()))
        (render_dropdown(params, "agent", "All agents", agents.iter().map(|id| (*id, agent_name(id)))))
        @if machines.len() > 1 {
            (render_dropdown(params, "machine", "All machines", machines.iter().map(|name| (*name, *name))))
        }
        (render_dropdown(params, "since", "Any time", PERIOD_OPTIONS.iter().copied()))
        @if !tags.is_empty() || params.get("tag").is_some() {
            (render_dropdown(params, "tag", "Any tag", tags.iter().map(|tag| (tag.as_str(), tag.as_str()))))
        }
        @if is_starred_only || labels().any(|labels| labels.is_starred) {
            label.check {
                input type="checkbox" name="starred" value="1" checked[is_starred_only];
                "Starred"
            }
        }
        // Only links from the statistics set these.
        @for name in ["until", "file"] {
            @if let Some(value) = params.get(name) {
                label.check {
                    input type="checkbox" name=(name) value=(value) checked;
                    (name) " " (SafeText(value))
                }
            }
        }
    }
}

/// Renders a `<select>` for the parameter `name`, from pairs of value and label. A current value
/// that is not among them is added, so that submitting the form keeps it.
pub fn render_dropdown<'a>(
    params: &'a QueryParams,
    name: &str,
    unset_label: &str,
    options: impl Iterator<Item = (&'a str, &'a str)>,
) -> Markup {
    let (current, mut options) = (params.get(name), Vec::from_iter(options));
    let unlisted = current.filter(|current| options.iter().all(|(value, _)| value != current));
    options.extend(unlisted.map(|value| (value, value)));
    html! {
        select name=(name) aria-label=(name) {
            option value="" { (unset_label) }
            @for (value, label) in options {
                option value=(value) selected[current == Some(value)] { (SafeText(label)) }
            }
        }
    }
}
