//! The filter controls that the search page and the statistics page share.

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

/// Renders the controls for the project, agent, machine and period, as set by `params`.
pub fn render_filters(history: &History, params: &QueryParams) -> Markup {
    let projects = history.projects();
    let projects = projects
        .iter()
        .map(|(leader, group)| (&*group[0].id.0, history.name_of_project(*leader)));
    let mut projects: Vec<_> = projects.collect();
    projects.sort_by_cached_key(|(id, name)| (name.to_lowercase(), *id));
    let agents = view::distinct_values(history, |row| &row.key.agent);
    let machines = view::distinct_values(history, |row| &row.machine);
    html! {
        (render_dropdown(params, "project", "All projects", projects.into_iter()))
        (render_dropdown(params, "agent", "All agents", agents.iter().map(|id| (*id, agent_name(id)))))
        @if machines.len() > 1 {
            (render_dropdown(params, "machine", "All machines", machines.iter().map(|name| (*name, *name))))
        }
        (render_dropdown(params, "since", "Any time", PERIOD_OPTIONS.iter().copied()))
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
