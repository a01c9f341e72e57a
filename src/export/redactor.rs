//! The redaction that every export goes through.

use anyhow::Result;

use crate::app::App;
use crate::redact::Redactor;

/// Returns a redactor with all current rules, whatever the settings say. The archive may have been
/// written with redaction off, or before a rule was added.
pub fn export_redactor(app: &App) -> Result<Redactor> {
    Ok(Redactor::new(true)
        .with_custom_rules(app.config.custom_redaction.rules()?)
        .with_scrubs(&app.archive.removal_rules()?.scrubs))
}
