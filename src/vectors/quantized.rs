//! Vectors stored with one byte for each dimension, which is a quarter of the size and changes a
//! similarity only in its third decimal place.

use serde::{Deserialize, Serialize};

/// A vector whose components are `values`, read as signed bytes, times `scale`.
#[derive(Clone, Serialize, Deserialize)]
pub struct QuantizedVector<V = Vec<u8>> {
    scale: f32,
    values: V,
}

impl QuantizedVector {
    pub fn new(vector: &[f32]) -> Self {
        let largest = vector
            .iter()
            .fold(f32::MIN_POSITIVE, |max, x| max.max(x.abs()));
        let scale = largest / f32::from(i8::MAX);
        let quantize = |x: &f32| ((x / scale).round() as i8).cast_unsigned();
        Self {
            scale,
            values: vector.iter().map(quantize).collect(),
        }
    }

    /// Returns the unit vector that points the way of the sum of `vectors`.
    pub fn direction_of_sum<'v>(vectors: impl Iterator<Item = &'v Self>) -> Self {
        let mut sum = Vec::new();
        for vector in vectors {
            sum.resize(vector.values.len(), 0.0);
            for (total, value) in sum.iter_mut().zip(&vector.values) {
                *total += f32::from(value.cast_signed()) * vector.scale;
            }
        }
        let length = dot(&sum, &sum).sqrt().max(f32::MIN_POSITIVE);
        let mut direction = Self::new(&sum);
        direction.scale /= length;
        direction
    }
}

impl<V: AsRef<[u8]>> QuantizedVector<V> {
    pub fn dot(&self, other: &QuantizedVector) -> f32 {
        let widen = |value: &u8| i32::from(value.cast_signed());
        let pairs = self.values.as_ref().iter().zip(&other.values);
        let sum: i32 = pairs.map(|(a, b)| widen(a) * widen(b)).sum();
        sum as f32 * self.scale * other.scale
    }
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantized_product_is_close_to_the_exact_one() {
        let unit = |step: f32| {
            let vector: Vec<f32> = (0..384).map(|n| (n as f32 * step).sin()).collect();
            let length = dot(&vector, &vector).sqrt();
            Vec::from_iter(vector.iter().map(|x| x / length))
        };
        let (a, b) = (unit(0.7), unit(0.703));
        let quantized = QuantizedVector::new(&a).dot(&QuantizedVector::new(&b));
        assert!((quantized - dot(&a, &b)).abs() < 0.002, "{quantized}");
    }

    #[test]
    fn a_zero_vector_is_similar_to_nothing() {
        let zero = QuantizedVector::direction_of_sum([QuantizedVector::new(&[0.0; 2])].iter());
        assert_eq!(zero.dot(&QuantizedVector::new(&[1.0, 0.0])), 0.0);
    }
}
