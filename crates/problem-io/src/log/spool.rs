//! Rows of numbers that are written once and read many times, in memory or in a temporary file.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

const MAX_MEMORY_BYTES: usize = 16 << 20;
const BLOCK_VALUES: usize = 1 << 13;

pub(super) struct Spool {
    file: RefCell<SpooledTempFile>,
    /// The last rows, which are not in `file`.
    tail: Vec<f64>,
    width: usize,
    row_count: usize,
}

impl Spool {
    pub fn new(width: usize) -> Self {
        Self {
            file: SpooledTempFile::new(MAX_MEMORY_BYTES).into(),
            tail: Vec::new(),
            width,
            row_count: 0,
        }
    }

    pub fn row_count(&self) -> usize {
        self.row_count
    }

    fn count_block_rows(&self) -> usize {
        BLOCK_VALUES.div_ceil(self.width)
    }

    /// All rows must be pushed before the first is read.
    pub fn push(&mut self, row: &[f64]) -> io::Result<()> {
        self.tail.extend_from_slice(row);
        self.row_count += 1;
        if self.tail.len() >= BLOCK_VALUES {
            self.file.get_mut().write_all(bytemuck::cast_slice(&self.tail))?;
            self.tail.clear();
        }
        Ok(())
    }

    /// Passes each row's index and values to `visit`, last row first if `is_reversed`.
    pub fn visit_rows(
        &self,
        is_reversed: bool,
        mut visit: impl FnMut(usize, &[f64]),
    ) -> io::Result<()> {
        let block_rows = self.count_block_rows();
        let (full_count, mut buffer) =
            (self.row_count / block_rows, vec![0.0; block_rows * self.width]);
        for k in 0..=full_count {
            let block = if is_reversed { full_count - k } else { k };
            if block < full_count {
                let (mut file, bytes) =
                    (self.file.borrow_mut(), bytemuck::cast_slice_mut(&mut buffer));
                file.seek(SeekFrom::Start((block * bytes.len()) as u64))?;
                file.read_exact(bytes)?;
            }
            let values = if block < full_count { &buffer } else { &self.tail };
            let count = values.len() / self.width;
            for k in 0..count {
                let row = if is_reversed { count - 1 - k } else { k };
                visit(block * block_rows + row, &values[row * self.width..][..self.width]);
            }
        }
        Ok(())
    }
}
