//! Reads tensors from a `model.safetensors` file as `f32`. It reads a few rows at a time, because
//! a multilingual model's table of tokens alone has hundreds of megabytes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rten_simd::f16;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

/// The format allows 100 MB, but the header of a BERT model has some tens of kilobytes.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// A model that was saved with a task's head has its tensors under one of these prefixes.
const NAME_PREFIXES: [&str; 3] = ["", "bert.", "roberta."];

pub struct Checkpoint {
    path: PathBuf,
    file: File,
    metadata: Metadata,
    data_start: u64,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::read_header(path, file).with_context(|| {
            format!(
                "{} is not a complete safetensors file; download it again",
                path.display()
            )
        })
    }

    fn read_header(path: &Path, mut file: File) -> Result<Self> {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let header_bytes = u64::from_le_bytes(length);
        ensure!(header_bytes <= MAX_HEADER_BYTES, "it has no header");
        let mut header = vec![0; header_bytes as usize];
        file.read_exact(&mut header)?;
        let metadata: Metadata = serde_json::from_slice(&header)?;
        let data_start = 8 + header_bytes;
        let expected = data_start.saturating_add(metadata.data_len() as u64);
        let actual = file.metadata()?.len();
        ensure!(
            actual == expected,
            "it has {actual} bytes instead of {expected}"
        );
        Ok(Self {
            path: path.to_owned(),
            file,
            metadata,
            data_start,
        })
    }

    /// Reads a whole tensor, which must have the given shape.
    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.read_values(name, shape, 0..shape.iter().product())
    }

    /// Reads some rows of a matrix, which must have the given shape.
    pub fn read_rows(&self, name: &str, shape: [usize; 2], rows: Range<usize>) -> Result<Vec<f32>> {
        self.read_values(name, &shape, rows.start * shape[1]..rows.end * shape[1])
    }

    pub fn row_count(&self, name: &str) -> Result<usize> {
        Ok(self.tensor(name)?.shape.first().copied().unwrap_or(0))
    }

    fn tensor(&self, name: &str) -> Result<&TensorInfo> {
        // Models converted from TensorFlow have other names for the parts of a layer norm.
        let old_name = name
            .replace("Norm.weight", "Norm.gamma")
            .replace("Norm.bias", "Norm.beta");
        let names = NAME_PREFIXES
            .iter()
            .flat_map(|prefix| [format!("{prefix}{name}"), format!("{prefix}{old_name}")]);
        let found = names.filter_map(|name| self.metadata.info(&name)).next();
        found.with_context(|| {
            format!(
                "{} has no tensor {name}, so it is not a BERT model",
                self.path.display()
            )
        })
    }

    fn read_values(&self, name: &str, shape: &[usize], range: Range<usize>) -> Result<Vec<f32>> {
        let path = self.path.display();
        let tensor = self.tensor(name)?;
        ensure!(
            tensor.shape == shape && range.end <= shape.iter().product(),
            "{name} in {path} has the shape {:?}, but config.json implies {shape:?}",
            tensor.shape
        );
        let width = tensor.dtype.bitsize() / 8;
        let offset = tensor.data_offsets.0 + range.start * width;
        let mut bytes = vec![0; range.len() * width];
        let mut file = &self.file;
        file.seek(SeekFrom::Start(self.data_start + offset as u64))
            .and_then(|_| file.read_exact(&mut bytes))
            .with_context(|| format!("cannot read {path}"))?;

        let halves = bytes
            .as_chunks()
            .0
            .iter()
            .map(|half| u16::from_le_bytes(*half));
        let values: Vec<f32> = match tensor.dtype {
            Dtype::F32 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|value| f32::from_le_bytes(*value))
                .collect(),
            Dtype::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()).collect(),
            Dtype::BF16 => halves
                .map(|bits| f32::from_bits(u32::from(bits) << 16))
                .collect(),
            other => {
                bail!("{name} in {path} has the type {other:?}, but deja reads F32, F16 and BF16")
            }
        };
        ensure!(
            values.iter().all(|value| value.is_finite()),
            "{name} in {path} has values that are not numbers; download it again"
        );
        Ok(values)
    }
}
