//! The state of search by meaning, which `deja doctor` and `deja embed` both report.

use serde::Serialize;

use crate::app::App;
use crate::vectors;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EmbedState {
    /// `deja embed` has not turned it on.
    #[default]
    Off,
    On,
    /// `DEJA_EMBED=off` is set, whether or not there is a model.
    Disabled,
    /// It is turned on, but the model or the vectors cannot be used.
    Damaged,
}

#[derive(Default, Serialize)]
pub struct EmbedStatus {
    pub state: EmbedState,
    /// The model's name on the hub, or its folder.
    pub model: Option<String>,
    pub sessions: usize,
    pub embedded_sessions: usize,
    pub passages: usize,
    /// The size of the vectors on disk.
    pub bytes: u64,
    /// What is damaged, if anything is.
    pub problem: Option<String>,
}

impl EmbedStatus {
    pub const REPAIR_ADVICE: &str = "run `deja embed` to repair it, or `deja embed --off`";

    /// Verifies the model, and counts how much of the index, as it is, has been embedded.
    pub fn check(app: &App) -> Self {
        let mut status = Self::default();
        if let Err(error) = status.fill_in(app) {
            status.state = EmbedState::Damaged;
            status.problem = Some(format!("{error:#}"));
        }
        if vectors::is_disabled(&app.env) {
            status.state = EmbedState::Disabled;
        }
        status
    }

    fn fill_in(&mut self, app: &App) -> anyhow::Result<()> {
        let Some(model) = vectors::selected_model(&app.env)? else {
            return Ok(());
        };
        self.model = Some(model.name);
        if vectors::is_disabled(&app.env) {
            return Ok(());
        }
        vectors::is_model_intact(&app.env)?;
        let coverage = vectors::coverage(app)?;
        self.state = EmbedState::On;
        self.sessions = coverage.sessions;
        self.embedded_sessions = coverage.embedded_sessions;
        self.passages = coverage.passages;
        self.bytes = coverage.bytes;
        Ok(())
    }
}
