//! The flags of the commands that answer a question about past work, such as `deja how`.

use anyhow::Result;

use super::filters::FilterArgs;
use crate::history::{History, SessionFilter};

/// Which sessions a question looks at, and how many answers it prints in which format.
#[derive(clap::Args, Debug)]
pub struct QuestionArgs {
    /// Maximum number of results to show
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    limit: Option<u16>,
    /// Search all projects, not just the current one
    #[arg(long)]
    pub all_projects: bool,
    /// Print the results as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

impl QuestionArgs {
    /// Returns `--limit`, or `default` if it was not given.
    pub fn limit_or(&self, default: usize) -> usize {
        self.limit.map_or(default, usize::from)
    }

    /// Builds the filter. It defaults to the current project, or to all projects if the working
    /// directory is in none.
    pub fn to_filter(&self, history: &History) -> SessionFilter {
        let mut filter = self.filters.to_filter(history);
        if !self.all_projects && filter.projects.is_none() {
            let current_project = history.project_at(&history.app.env.cwd);
            filter.projects = current_project.map(|project| vec![project]);
        }
        filter
    }

    /// Explains an empty result: by the filters if they are the cause, and else by `empty_message`.
    pub fn explain_empty(&self, history: &History, empty_message: &str) -> Result<String> {
        if let Some(explanation) = self.filters.explain_empty(history)? {
            return Ok(explanation);
        }
        let is_current_project_only =
            self.filters.project.is_none() && self.to_filter(history).projects.is_some();
        Ok(if is_current_project_only {
            format!("{empty_message} `--all-projects` looks beyond this project.")
        } else {
            empty_message.to_owned()
        })
    }
}
