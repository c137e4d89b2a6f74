//! Seeded random numbers.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

use crate::Matrix;

/// The seed of stream number `index` under `seed`. The streams are statistically independent.
pub fn derive_seed(seed: u64, index: u64) -> u64 {
    let mixed = Rng::new(seed).next_u64();
    Rng::new(mixed ^ index).next_u64()
}

/// A generator whose output depends on its seed alone.
#[derive(Debug, Clone)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    /// The stream of `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.random()
    }

    /// Uniform on `[0, 1)`.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    /// Uniform on `[low, high)`.
    #[inline]
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.uniform()
    }

    /// Uniform on `0..count`, which must not be empty.
    #[inline]
    pub fn uniform_index(&mut self, count: usize) -> usize {
        self.0.random_range(0..count)
    }

    /// −1 or 1.
    #[inline]
    pub fn sign(&mut self) -> f64 {
        if self.0.random() { 1.0 } else { -1.0 }
    }

    /// Standard normal.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        self.sample(StandardNormal)
    }

    /// A draw from one of `rand_distr`'s distributions.
    #[inline]
    pub fn sample<T>(&mut self, distribution: impl Distribution<T>) -> T {
        self.0.sample(distribution)
    }

    /// The number of Bernoulli trials up to and including the first success; `u64::MAX` if
    /// `probability` is 0.
    pub fn sample_geometric(&mut self, probability: f64) -> u64 {
        if probability <= 0.0 {
            return u64::MAX;
        }
        let failures = (1.0 - self.uniform()).ln() / (-probability.min(1.0)).ln_1p();
        (failures as u64).saturating_add(1)
    }

    /// A matrix of independent standard normals.
    pub fn normal_matrix(&mut self, rows: usize, cols: usize) -> Matrix {
        Matrix::from_fn(rows, cols, |_, _| self.normal())
    }
}
