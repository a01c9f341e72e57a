//! Reads the `[prices."model"]` tables. A mistake in one is a warning, because a price must not
//! keep deja from archiving.

use toml_edit::{Item, TableLike};

use super::names::{closest_name, is_same_key};
use super::warning::{SettingOrigin, SettingsWarning};

const RATE_KEYS: [&str; 5] = [
    "input",
    "output",
    "cache_read",
    "cache_write",
    "cache_write_1h",
];
const TABLE_ADVICE: &str = "write a table such as [prices.\"model\"], with `input` and `output`";

/// What a model costs, in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ModelPrice {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
}

/// The user's own prices.
#[derive(Clone, Debug, Default)]
pub struct PriceSettings {
    /// Each model's name as the user wrote it, with its price.
    pub models: Vec<(String, ModelPrice)>,
    /// Says which entries are left out of `models`, and why.
    pub warnings: Vec<SettingsWarning>,
}

/// Returns the line of the file at which a key of a table is written.
type Locate<'a> = &'a dyn Fn(&dyn TableLike, &str) -> SettingOrigin;

impl PriceSettings {
    /// Reads the value of the key `name` of `root`, which is `[prices]` in some spelling.
    pub(super) fn read(&mut self, root: &dyn TableLike, name: &str, locate: Locate) {
        let Some(prices) = root.get(name).and_then(Item::as_table_like) else {
            let warning = locate(root, name).warning("`prices` is not a table", TABLE_ADVICE);
            return self.warnings.push(warning);
        };
        for (model, value) in prices.iter() {
            self.read_model(model, value, &locate(prices, model), locate);
        }
    }

    fn read_model(&mut self, model: &str, value: &Item, origin: &SettingOrigin, locate: Locate) {
        let Some(table) = value.as_table_like() else {
            let problem = format!("`prices.{model}` is not a table, so deja ignores it");
            return self.warnings.push(origin.warning(problem, TABLE_ADVICE));
        };
        // Without quotes, TOML reads `[prices.acme-1.5]` as the table `5` within `acme-1`.
        let is_rate = |key: &str, value: &Item| !value.is_table_like() || rate_index(key).is_some();
        let (rates, inner): (Vec<_>, Vec<_>) =
            table.iter().partition(|(key, value)| is_rate(key, value));
        for (key, value) in &inner {
            let origin = locate(table, key);
            self.read_model(&format!("{model}.{key}"), value, &origin, locate);
        }
        if !rates.is_empty() || inner.is_empty() {
            match parse_price(model, table, &rates, origin, locate) {
                Ok(price) => self.models.push((model.to_owned(), price)),
                Err(warning) => self.warnings.push(warning),
            }
        }
    }
}

fn rate_index(key: &str) -> Option<usize> {
    RATE_KEYS.iter().position(|known| is_same_key(known, key))
}

fn parse_price(
    model: &str,
    table: &dyn TableLike,
    entries: &[(&str, &Item)],
    origin: &SettingOrigin,
    locate: Locate,
) -> Result<ModelPrice, SettingsWarning> {
    let ignored = |reason: String| format!("deja ignores [prices.\"{model}\"], because {reason}");
    let mut rates = [None; RATE_KEYS.len()];
    for &(key, value) in entries {
        let Some(index) = rate_index(key) else {
            let advice = match closest_name(key, RATE_KEYS.into_iter()) {
                Some(known) => format!("write `{known}`"),
                None => format!("the rates are {}", RATE_KEYS.join(", ")),
            };
            let problem = ignored(format!("`{key}` is not a rate"));
            return Err(locate(table, key).warning(problem, advice));
        };
        let number = (value.as_float()).or_else(|| Some(value.as_integer()? as f64));
        rates[index] = number.filter(|rate| rate.is_finite() && *rate >= 0.0);
        if rates[index].is_none() {
            let problem = ignored(format!("`{key}` is not a number of 0 or more"));
            let advice = format!("give US dollars per million tokens, as in `{key} = 2.5`");
            return Err(locate(table, key).warning(problem, advice));
        }
    }
    let [input, output, cache_read, cache_write, cache_write_1h] = rates;
    let required = |rate: Option<f64>, key: &str| {
        let advice = format!("add `{key}`, in US dollars per million tokens");
        rate.ok_or_else(|| origin.warning(ignored(format!("it has no `{key}`")), advice))
    };
    Ok(ModelPrice {
        input: required(input, "input")?,
        output: required(output, "output")?,
        cache_read,
        cache_write,
        cache_write_1h,
    })
}
