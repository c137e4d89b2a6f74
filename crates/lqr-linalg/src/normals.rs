//! Standard normals for sixteen runs at once.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use crate::Rng;
use crate::lanes::{LANES, Lanes, dispatch_simd};

/// Draws are generated in blocks of about this size, which stay in the L1 cache.
const BLOCK: usize = 32;

type Words = [u32; LANES];

/// A stream of standard normals for each lane, which depends on that lane's seed alone.
///
/// Box and Muller's transform of Blackman and Vigna's xoshiro128++, without branches. Draws have
/// single precision and reach 7.5 standard deviations.
#[derive(Debug, Clone)]
pub struct BatchNormalGenerator {
    state: [Words; 4],
    block: Vec<Lanes>,
    per_step: usize,
    used: usize,
    is_single: bool,
}

impl BatchNormalGenerator {
    /// Streams that give `per_step` draws at a time. Lanes past the end of `seeds` use seed 0, except
    /// that with one seed only lane 0 is generated.
    pub fn new(seeds: &[u64], per_step: usize) -> Self {
        let mut state = [[0; LANES]; 4];
        for lane in 0..LANES {
            let mut rng = Rng::new(seeds.get(lane).copied().unwrap_or(0));
            state.iter_mut().for_each(|words| words[lane] = rng.next_u64() as u32);
        }
        let length = 2 * per_step * BLOCK.div_ceil(2 * per_step.max(1));
        Self {
            state,
            block: vec![Lanes::default(); length],
            per_step,
            used: length,
            is_single: seeds.len() == 1,
        }
    }

    /// The next draws.
    #[inline(always)]
    pub fn draw(&mut self) -> &[Lanes] {
        if self.used == self.block.len() {
            self.refill();
        }
        self.used += self.per_step;
        &self.block[self.used - self.per_step..self.used]
    }

    #[inline(never)]
    fn refill(&mut self) {
        dispatch_simd(
            #[inline(always)]
            || {
                if self.is_single {
                    fill::<1>(&mut self.state, &mut self.block)
                } else {
                    fill::<LANES>(&mut self.state, &mut self.block)
                }
            },
        );
        self.used = 0;
    }
}

/// Fills the first `COUNT` lanes. Each stage is a loop of its own over many draws, which hides the latency of its dependency chain.
#[inline(always)]
fn fill<const COUNT: usize>(state: &mut [Words; 4], block: &mut [Lanes]) {
    const PAIRS: usize = BLOCK / 2;
    let [mut high, mut low] = [[[0; COUNT]; PAIRS]; 2];
    let [mut first, mut second] = [[[0.0; COUNT]; PAIRS]; 2];
    for chunk in block.chunks_mut(BLOCK) {
        let (pairs, mut words) = (chunk.len() / 2, *state);
        for (high, low) in high.iter_mut().zip(&mut low).take(pairs) {
            for l in 0..COUNT {
                let mut lane = [words[0][l], words[1][l], words[2][l], words[3][l]];
                (high[l], low[l]) = (next_xoshiro(&mut lane), next_xoshiro(&mut lane));
                [words[0][l], words[1][l], words[2][l], words[3][l]] = lane;
            }
        }
        *state = words;
        let (high, low) = (high[..pairs].as_flattened(), low[..pairs].as_flattened());
        let (x, y) = (first[..pairs].as_flattened_mut(), second[..pairs].as_flattened_mut());
        for i in 0..x.len() {
            x[i] = ln(sample_uniform(high[i], low[i]));
        }
        for i in 0..x.len() {
            let (radius, (cosine, sine)) = ((-2.0 * x[i]).sqrt(), sample_unit_circle(low[i]));
            (x[i], y[i]) = (radius * cosine, radius * sine);
        }
        for (pair, [even, odd]) in chunk.as_chunks_mut().0.iter_mut().enumerate() {
            for l in 0..COUNT {
                (even.0[l], odd.0[l]) = (first[pair][l].into(), second[pair][l].into());
            }
        }
    }
}

#[inline(always)]
fn next_xoshiro(state: &mut [u32; 4]) -> u32 {
    let [a, b, c, d] = *state;
    *state = [a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 9), (b ^ d).rotate_left(11)];
    a.wrapping_add(d).rotate_left(7).wrapping_add(a)
}

/// Uniform on `(0, 1]`, from 39 of the bits.
#[inline(always)]
fn sample_uniform(high: u32, low: u32) -> f32 {
    let fraction = ((low & 0xff) as i32 as f32 + 0.5) / 256.0;
    ((high >> 1) as i32 as f32 + fraction) / 2f32.powi(31)
}

/// Uniform on the unit circle, from the 24 highest bits.
#[inline(always)]
fn sample_unit_circle(low: u32) -> (f32, f32) {
    // An angle within ±π/4, by Taylor's series; two more bits choose the quadrant.
    let angle = (((low >> 10) as i32 as f32 + 0.5) / 2f32.powi(22) - 0.5) * FRAC_PI_2;
    let square = angle * angle;
    let sine = angle
        * evaluate_polynomial(
            square,
            [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0],
        );
    let cosine = evaluate_polynomial(square, [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40320.0]);
    let sign = if low & 0x100 == 0 { 1.0 } else { -1.0 };
    let (x, y) = if low & 0x200 == 0 { (cosine, sine) } else { (sine, cosine) };
    (sign * x, sign * y)
}

/// `ln x = e ln 2 + 2 artanh((m − 1)/(m + 1))`, where `x = 2ᵉm` and `m` is within `√2` of 1.
#[inline(always)]
fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 * LN_2
        + ratio
            * evaluate_polynomial(ratio * ratio, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0])
}

#[inline(always)]
fn evaluate_polynomial(x: f32, [a, b, c, d, e]: [f32; 5]) -> f32 {
    a + x * (b + x * (c + x * (d + x * e)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn portable_path_gives_the_same_bits() {
        let mut normals = BatchNormalGenerator::new(&[5, 6, 7], BLOCK);
        let mut portable = normals.clone();
        fill::<LANES>(&mut portable.state, &mut portable.block);
        assert_eq!(normals.draw(), &portable.block[..BLOCK]);
    }

    #[test]
    fn logarithm_has_single_precision() {
        for x in (0..4000).map(|i| 0.993f32.powi(i)) {
            assert!((ln(x) - x.ln()).abs() <= 3e-7 * x.ln().abs());
        }
    }
}
