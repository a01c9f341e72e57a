//! The filters that several pages share: reading them from a request, and their controls.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::civil::Date;
use maud::{Markup, html};

use super::document::SafeText;
use super::urls::QueryParams;
use crate::history::{History, RoleFilter, SessionFilter};
use crate::util::dates;
use crate::view::{self, agent_name};

/// The parameters that [`read_filter`] reads.
pub const FILTER_NAMES: &[&str] = &[
    "project",
    "agent",
    "machine",
    "file",
    "role",
    "since",
    "until",
    "tag",
    "starred",
    "subagents",
];

/// The values of `since` that the list of periods offers, with their labels.
const PERIOD_OPTIONS: &[(&str, &str)] = &[
    ("today", "Today"),
    ("1d", "Last 24 hours"),
    ("7d", "Last 7 days"),
    ("30d", "Last 30 days"),
    ("1y", "Last year"),
];

/// Builds the session filter that the parameters describe. The error is a sentence for the user.
pub fn read_filter(history: &History, params: &QueryParams) -> Result<SessionFilter, String> {
    let owned = |name| params.get(name).map(str::to_owned);
    let time = |name, side: &str, parse: fn(&str) -> Result<Timestamp, String>| {
        let explain = |text, advice| format!("The period cannot {side} at “{text}”: {advice}.");
        let parsed = |text| parse(text).map_err(|advice| explain(text, advice));
        params.get(name).map(parsed).transpose()
    };
    let since = time("since", "start", dates::parse_since)?;
    let until = time("until", "end", dates::parse_until)?;
    if since
        .zip(until)
        .is_some_and(|(since, until)| since >= until)
    {
        return Err("The period ends before it starts. Change one of its dates.".to_owned());
    }
    let role = params.get("role").map(|text| {
        <RoleFilter as clap::ValueEnum>::from_str(text, true)
            .map_err(|_| format!("No text has the role “{text}”. Choose another."))
    });
    Ok(SessionFilter {
        projects: params.get("project").map(|id| history.projects_named(id)),
        agent: owned("agent"),
        machine: owned("machine"),
        file: owned("file"),
        role: role.transpose()?,
        since,
        until,
        tags: Vec::from_iter(owned("tag")),
        starred: params.get("starred").is_some(),
        include_subagents: params.get("subagents").is_some(),
        ..SessionFilter::default()
    })
}

/// Renders the reason why a filter is invalid, which stands in place of the results.
pub fn render_problem(problem: &str) -> Markup {
    html! { p.empty.problem role="alert" { (SafeText(problem)) } }
}

/// Renders the heading of a page with the filters, and its results, which `search.js` keeps up to date.
pub fn render_filtered_page(
    history: &History,
    params: &QueryParams,
    form: &FilterForm,
    results: Markup,
) -> Markup {
    html! {
        form #filters .heading action=(form.path) autocomplete="off" data-live {
            h1 { (form.title) }
            div.filters {
                (render_filters(history, params, form.default_period))
                @if let Some(role) = params.get("role") { (render_chip("role", role, &format!("Role {role}"))) }
                @if let Some(value) = params.get("subagents") { (render_chip("subagents", value, "Sub-agents")) }
            }
        }
        div #results { (results) }
    }
}

/// The parts of [`render_filtered_page`] that differ between pages.
pub struct FilterForm {
    pub title: &'static str,
    pub path: &'static str,
    /// The label of the period that applies when none is chosen.
    pub default_period: &'static str,
}

/// Renders the controls for the project, agent, machine, period, tag and star, as set by `params`.
pub fn render_filters(history: &History, params: &QueryParams, default_period: &str) -> Markup {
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
        @if machines.len() > 1 || params.get("machine").is_some() {
            (render_dropdown(params, "machine", "All machines", machines.iter().map(|name| (*name, *name))))
        }
        (render_period(params, default_period))
        @if !tags.is_empty() || params.get("tag").is_some() {
            (render_dropdown(params, "tag", "Any tag", tags.iter().map(|tag| (tag.as_str(), tag.as_str()))))
        }
        @if is_starred_only || labels().any(|labels| labels.is_starred) {
            label.check {
                input type="checkbox" name="starred" value="1" checked[is_starred_only];
                "Starred"
            }
        }
        @if let Some(file) = params.get("file") { (render_chip("file", file, &format!("File {file}"))) }
    }
}

/// Renders a filter that only a link sets, as a checkbox that turns it off.
pub fn render_chip(name: &str, value: &str, label: &str) -> Markup {
    html! {
        label.check {
            input type="checkbox" name=(name) value=(value) checked;
            (SafeText(label))
        }
    }
}

/// Renders the list of periods and the two ends of a range. Only one of the two is sent, so a preset
/// never meets the end of an earlier range.
fn render_period(params: &QueryParams, default_label: &str) -> Markup {
    let since = params.get("since");
    let is_preset = |since| PERIOD_OPTIONS.iter().any(|(value, _)| *value == since);
    let is_range = params.get("until").is_some() || !since.is_none_or(is_preset);
    let end_of_range = |name: &str, label: &str| {
        let value = params.get(name).filter(|_| is_range);
        // A link can give any spelling that the command line takes, which a date picker would drop.
        let is_day = |text: &str| {
            text.parse::<Date>()
                .is_ok_and(|day| day.to_string() == text)
        };
        html! {
            input type=(if value.is_none_or(is_day) { "date" } else { "text" }) name=(name) value=[value]
                aria-label=(label) disabled[!is_range];
        }
    };
    html! {
        select #period name="since" aria-label="period" {
            option value="" { (default_label) }
            @for (value, label) in PERIOD_OPTIONS {
                option value=(value) selected[!is_range && since == Some(*value)] { (label) }
            }
            option value="" data-range selected[is_range] { "Date range" }
        }
        span #range hidden[!is_range] { (end_of_range("since", "From")) "to" (end_of_range("until", "To")) }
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
