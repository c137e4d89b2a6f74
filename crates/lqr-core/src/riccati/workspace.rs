//! The solvers' matrices, in registers or on the heap.

use lqr_linalg::dense::Dense;

use super::Lqr;
use crate::{Cost, Matrix, Plant};

/// A name that ends in `_t` holds a transpose.
#[derive(Debug, Clone)]
pub(super) struct Workspace<M: Dense> {
    pub state_count: usize,
    pub input_count: usize,
    pub a_t: M,
    pub b: M,
    pub b_t: M,
    pub q: M,
    pub r: M,
    pub s: M,
    /// The input of a step, `P`.
    pub p: M,
    /// The outputs of a step: `H = R + BᵀPB` with its factor, `Kᵀ`, `Fᵀ = (A − BK)ᵀ`, and the next `P`.
    pub hessian: M,
    pub factor: M::Factor,
    pub gain_t: M,
    pub closed_loop_t: M,
    pub next: M,
    /// Each function names these for its own use.
    pub matrices: [M; 7],
    pub vectors: [M::Vector; 5],
}

/// Evaluates the body with `workspace` bound to the fastest storage for the sizes: registers for up
/// to eight states and inputs, else `heap`, a `&mut Workspace<Matrix>` that is evaluated only then.
macro_rules! with_workspace {
    ($sizes:expr, $heap:expr, |$workspace:ident| $body:expr) => {
        $crate::riccati::workspace::with_workspace!(@each $sizes, $heap, $workspace, $body,
// With two rows, scalars are faster than the shuffles that vectors need.
(2, 1, |_| simd::pulp::Scalar) (4, 1, |simd| simd) (6, 2, |simd| simd) (8, 2, |simd| simd))
    };
    (@each $sizes:expr, $heap:expr, $workspace:ident, $body:expr, $(($size:literal, $height:literal, $select:expr))+) => {{
        use lqr_linalg::{dense::FixedMatrix, simd};
        let (n, m) = $sizes;
        match simd::detect_simd256() {
            $(Some(simd) if n.max(m) <= $size => simd::run_vectorized(simd, #[inline(always)] || {
                simd::align_stack();
                let zero = FixedMatrix::<_, $size, $height>::zeros(($select)(simd));
                let $workspace = &mut Workspace::new(n, m, #[inline(always)] |_, _| zero);
                $body
            }),)+
            _ => {
                let $workspace: &mut Workspace<Matrix> = $heap;
                $body
            }
        }
    }};
}
pub(super) use with_workspace;

impl Workspace<Matrix> {
    pub fn allocate(state_count: usize, input_count: usize) -> Box<Self> {
        Box::new(Self::new(state_count, input_count, Matrix::zeros))
    }
}

impl<M: Dense> Workspace<M> {
    /// For `n` states and `m` inputs.
    #[inline(always)]
    pub fn new(n: usize, m: usize, zeros: impl Fn(usize, usize) -> M) -> Self {
        let size = n.max(m);
        let (matrix, vector) = (|| zeros(size, size), || M::new_vector(size));
        Self {
            state_count: n,
            input_count: m,
            a_t: zeros(n, n),
            b: zeros(n, m),
            b_t: zeros(m, n),
            q: zeros(n, n),
            r: zeros(m, m),
            s: zeros(n, m),
            p: zeros(n, n),
            hessian: zeros(m, m),
            factor: M::new_factor(size),
            gain_t: zeros(n, m),
            closed_loop_t: zeros(n, n),
            next: zeros(n, n),
            matrices: [matrix(), matrix(), matrix(), matrix(), matrix(), matrix(), matrix()],
            vectors: [vector(), vector(), vector(), vector(), vector()],
        }
    }

    #[inline(always)]
    pub fn load(&mut self, plant: &Plant, cost: &Cost, p: &Matrix) {
        self.next.load(plant.a());
        self.a_t.assign_transpose(&self.next);
        self.b.load(plant.b());
        self.b_t.assign_transpose(&self.b);
        self.q.load(cost.q());
        self.r.load(cost.r());
        self.s.load(cost.s());
        self.p.load(p);
    }

    /// Writes `p`, and the gain and Hessian of the last step.
    #[inline(always)]
    pub fn store(&mut self, lqr: &mut Lqr) {
        self.p.store(&mut lqr.cost_to_go);
        self.hessian.mirror_lower();
        self.hessian.store(&mut lqr.input_hessian);
        self.matrices[0].assign_transpose(&self.gain_t);
        self.matrices[0].store(&mut lqr.gain);
    }
}
