//! Structured doubling (Chu, Fan, Lin and Wang, "Structure-preserving algorithms for periodic
//! discrete-time algebraic Riccati equations"): iteration `k` gives the cost of `2ᵏ` steps.
//!
//! ```text
//! Ã = (I + GH)⁻¹A,   H ← H + AᵀHÃ,   G ← G + A(I + GH)⁻¹GAᵀ,   A ← AÃ
//! ```
//!
//! With `G = CCᵀ` and `I + CᵀHC = LLᵀ`, `(I + GH)⁻¹ = I − C̃C̃ᵀH` for `C̃ = CL⁻ᵀ`. This form needs no
//! pivoting, so its rounding errors do not depend on units, and it is cheap while `C` is narrow.

use lqr_linalg::dense::ProductForm::{FullTransposed, Lower, LowerTransposed};
use lqr_linalg::dense::{Dense, PIVOT_TOLERANCE};

use super::workspace::Workspace;

const MAX_ITERATIONS: u32 = 50;

impl<M: Dense> Workspace<M> {
    /// Replaces the residual in `next` by the correction to `p`. That solves a Riccati equation too,
    /// for which `A₀ = F`, `G₀ = B(R + BᵀPB)⁻¹Bᵀ` and `H₀` is the residual, so `R` may be singular.
    /// Returns the iteration count. After a breakdown the correction is the last one reached.
    #[inline(always)]
    pub(super) fn run_doubling(&mut self) -> u32 {
        let (h, a_t, factor) = (&mut self.next, &mut self.closed_loop_t, &mut self.factor);
        let [a, g, c, c_tilde, x, y, z] = &mut self.matrices;
        let [_, base, diagonal, previous_diagonal, ..] = &mut self.vectors;
        self.p.read_diagonal(base);
        h.read_diagonal(previous_diagonal);
        a.assign_transpose(a_t);
        c.assign(&self.b);
        c.right_solve_lower_transpose(factor);
        x.assign_transpose(c);
        g.assign_product(c, x);
        // Covers the rounding in G, which is singular to working precision for most plants.
        let shift = (self.state_count as f64).sqrt() * f64::EPSILON;
        let (mut column_count, mut previous_change) = (self.input_count, 1.0);
        for iteration in 1..MAX_ITERATIONS {
            x.assign_transpose(c);
            y.assign_product(h, c);
            z.assign_identity_plus_product(x, y);
            if z.factor(column_count, PIVOT_TOLERANCE, factor).is_none() {
                return iteration;
            }
            c_tilde.assign(c);
            c_tilde.right_solve_lower_transpose(factor);
            // Ã = A − C̃(AᵀHC̃)ᵀ, H ← H + AᵀHÃ
            x.assign_product(a_t, h);
            y.assign_product(x, c_tilde);
            z.assign(a);
            z.add_product(FullTransposed, -1.0, c_tilde, y);
            h.add_product(Lower, 1.0, x, z);
            h.mirror_lower();

            h.read_diagonal(diagonal);
            let mut change = 0.0;
            for (i, &entry) in diagonal.as_ref().iter().enumerate() {
                let scale = base.as_ref()[i].abs() + entry.abs() + f64::MIN_POSITIVE;
                change += (entry - previous_diagonal.as_ref()[i]).abs() / scale;
            }
            // The ratio of successive changes squares at each iteration, which predicts the next.
            if change * change * change <= f64::EPSILON * previous_change * previous_change {
                return iteration;
            }
            std::mem::swap(diagonal, previous_diagonal);
            (column_count, previous_change) = (self.state_count, change.min(1.0));

            // G ← G + (AC̃)(AC̃)ᵀ, A ← AÃ
            y.assign_product(a, c_tilde);
            g.add_product(LowerTransposed, 1.0, y, y);
            if c.try_append(y).is_none() {
                c.assign_square_root(g, shift, factor);
            }
            x.assign_product(a, z);
            std::mem::swap(a, x);
            a_t.assign_transpose(a);
        }
        MAX_ITERATIONS
    }
}
