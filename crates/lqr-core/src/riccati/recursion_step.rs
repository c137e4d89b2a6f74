//! One step of the Riccati recursion: the gain, the closed loop, and the next `P`.

use lqr_linalg::dense::ProductForm::{Full, Lower, LowerTransposed};
use lqr_linalg::dense::{Dense, PIVOT_TOLERANCE};

use super::workspace::Workspace;

impl<M: Dense> Workspace<M> {
    /// The gain for `p`. `None` if `H` is singular.
    #[inline(always)]
    pub fn compute_gain(&mut self) -> Option<()> {
        let [product, coupling, ..] = &mut self.matrices;
        // H = R + BᵀPB, Kᵀ = (S + AᵀPB) H⁻¹
        product.assign_product(&self.p, &self.b);
        self.hessian.assign(&self.r);
        self.hessian.add_product(Lower, 1.0, &self.b_t, product);
        self.hessian.factor(self.input_count, PIVOT_TOLERANCE, &mut self.factor)?;
        coupling.assign(&self.s);
        coupling.add_product(Full, 1.0, &self.a_t, product);
        self.gain_t.assign(coupling);
        self.gain_t.right_solve(&self.factor);
        Some(())
    }

    #[inline(always)]
    pub fn compute_closed_loop(&mut self) {
        self.closed_loop_t.assign(&self.a_t);
        self.closed_loop_t.add_product(Full, -1.0, &self.gain_t, &self.b_t);
    }

    /// `next = Q + AᵀPA − (S + AᵀPB)K`, after `compute_gain`. Its rounding error grows with `|A|²`.
    #[inline(always)]
    pub fn compute_open_loop_step(&mut self) {
        let [product, coupling, ..] = &mut self.matrices;
        self.next.assign(&self.q);
        self.next.add_product(LowerTransposed, -1.0, coupling, &self.gain_t);
        product.assign_product(&self.a_t, &self.p);
        self.next.add_product(LowerTransposed, 1.0, product, &self.a_t);
        self.next.mirror_lower();
    }

    /// The same as `Q + (KᵀR − S)K − KᵀSᵀ + FᵀPF`. Its rounding error grows with `|F|²`, so a heavily
    /// weighted state that the feedback cancels does not erase the others.
    #[inline(always)]
    pub fn compute_closed_loop_step(&mut self) {
        let [product, ..] = &mut self.matrices;
        self.next.assign(&self.q);
        product.assign_product(&self.gain_t, &self.r);
        product.add_scaled(-1.0, &self.s);
        self.next.add_product(LowerTransposed, -1.0, &self.gain_t, &self.s);
        self.next.add_product(LowerTransposed, 1.0, product, &self.gain_t);
        product.assign_product(&self.closed_loop_t, &self.p);
        self.next.add_product(LowerTransposed, 1.0, product, &self.closed_loop_t);
        self.next.mirror_lower();
    }
}
