//! The time and memory that processes took, and summaries of them.

/// The cost of one process.
pub struct Sample {
    pub seconds: f64,
    /// The peak resident set, in bytes.
    pub memory: u64,
}

/// The costs of repeated runs of one case.
#[derive(Default)]
pub struct Samples(Vec<Sample>);

impl Samples {
    pub fn push(&mut self, sample: Sample) {
        self.0.push(sample);
    }

    pub fn median_seconds(&self) -> f64 {
        median(self.0.iter().map(|sample| sample.seconds).collect())
    }

    pub fn peak_memory(&self) -> u64 {
        self.0.iter().map(|sample| sample.memory).max().unwrap_or(0)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_value_or_between_the_two() {
        assert_eq!(median(vec![7.0]), 7.0);
        assert_eq!(median(vec![900.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(vec![4.0, 900.0, 1.0, 2.0]), 3.0);
    }
}
