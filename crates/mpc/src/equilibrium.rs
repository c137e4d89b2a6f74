//! The steady-state target calculation: the state and input that hold the outputs at set points.

use lqr_core::{Inverse, Matrix, Plant, Polytope, ProblemError, check};

use crate::MpcError;
use crate::input_allocator::InputAllocator;

/// The condition number from which the steady gain counts as singular.
const MAX_CONDITION: f64 = 1e13;

/// Finds `x = Ax + Bu + c` with `Cx` at given set points: the targets for offset-free tracking, with
/// a disturbance estimate in `c` or taken off the set points.
///
/// With more inputs than outputs it selects those nearest to the preferred input, within any
/// [limits](Self::with_input_limits) that admit the set points. With fewer, it minimizes the output
/// error. Only construction allocates.
#[derive(Debug, Clone)]
pub struct Equilibrium {
    outputs: Matrix,
    states: usize,
    /// The inverse of the KKT matrix in `(x, u)` and the multipliers, and workspace for the next
    /// one.
    kkt_inverse: Matrix,
    next_kkt_inverse: Matrix,
    inverse: Inverse,
    right_side: Vec<f64>,
    solution: Vec<f64>,
    allocator: Option<InputAllocator>,
}

impl Equilibrium {
    /// For the outputs `Cx` of `plant`.
    ///
    /// # Errors
    /// If `C` is malformed, or as [`set_model`](Self::set_model).
    pub fn new(plant: &Plant, outputs: impl Into<Matrix>) -> Result<Self, ProblemError> {
        let (outputs, states) = (outputs.into(), plant.states());
        check::dimension("outputs", outputs.rows())?;
        check::matrix("outputs", &outputs, outputs.rows(), states)?;
        let size = 2 * states + plant.inputs() + outputs.rows();
        let [kkt_inverse, next_kkt_inverse] = [0; 2].map(|_| Matrix::zeros(size, size));
        let (inverse, right_side, solution) =
            (Inverse::new(size), vec![0.0; size], vec![0.0; size]);
        let mut equilibrium = Self {
            outputs,
            states,
            kkt_inverse,
            next_kkt_inverse,
            inverse,
            right_side,
            solution,
            allocator: None,
        };
        equilibrium.set_model(plant)?;
        Ok(equilibrium)
    }

    /// Allocates redundant inputs so that they stay in `set`.
    ///
    /// # Errors
    /// If the set has another dimension.
    pub fn with_input_limits(mut self, set: &Polytope) -> Result<Self, MpcError> {
        check::length("input limits", set.dimension(), self.inputs())?;
        self.allocator =
            (self.outputs.rows() < self.inputs()).then(|| InputAllocator::new(set)).transpose()?;
        Ok(self)
    }

    /// Changes the limits of [`with_input_limits`](Self::with_input_limits).
    ///
    /// # Errors
    /// Unless the set has the same dimension and number of faces.
    pub fn set_input_limits(&mut self, set: &Polytope) -> Result<(), MpcError> {
        Ok(self.allocator.iter_mut().try_for_each(|allocator| allocator.set_limits(set))?)
    }

    fn inputs(&self) -> usize {
        self.right_side.len() - 2 * self.states - self.outputs.rows()
    }

    /// Uses `plant` from now on.
    ///
    /// # Errors
    /// If it has another size, or its steady gain from inputs to outputs has not full rank.
    pub fn set_model(&mut self, plant: &Plant) -> Result<(), ProblemError> {
        plant.check_size(self.states, self.inputs())?;
        let kkt = &mut self.next_kkt_inverse;
        kkt.set_zero();
        visit_kkt_entries(plant, &self.outputs, |i, j, entry| kkt[(i, j)] = entry);
        let is_inverted = self.inverse.invert(kkt).is_ok();
        // The traces of K K⁻¹ and |K| |K⁻¹| do not depend on units. For a singular K, either the first
        // is off by one or the second is near 1/ε.
        let (mut trace, mut condition) = (0.0, 0.0);
        visit_kkt_entries(plant, &self.outputs, |i, j, entry| {
            trace += entry * kkt[(j, i)];
            condition += (entry * kkt[(j, i)]).abs();
        });
        if !(is_inverted && (trace - kkt.rows() as f64).abs() < 1e-3 && condition < MAX_CONDITION) {
            let cause = "cannot be held at set points: their steady gain is singular";
            return Err(ProblemError::Invalid { name: "outputs", cause });
        }
        std::mem::swap(&mut self.kkt_inverse, &mut self.next_kkt_inverse);
        Ok(())
    }

    /// Computes the steady state and input.
    ///
    /// # Errors
    /// If an argument has the wrong length or is not finite.
    pub fn solve(
        &mut self,
        set_points: &[f64],
        affine: &[f64],
        preferred_input: &[f64],
    ) -> Result<(&[f64], &[f64]), ProblemError> {
        let (n, m, p) = (self.states, self.inputs(), self.outputs.rows());
        check::vector("set_points", set_points, p)?;
        check::vector("affine", affine, n)?;
        check::vector("preferred_input", preferred_input, m)?;
        if p < m {
            self.right_side[n..n + m].copy_from_slice(preferred_input);
        }
        self.right_side[n + m..2 * n + m].copy_from_slice(affine);
        self.right_side[2 * n + m..].copy_from_slice(set_points);
        self.kkt_inverse.mul_vec(&self.right_side, &mut self.solution);
        if let Some(allocator) = &mut self.allocator {
            let null_projection = |i: usize, j: usize| self.kkt_inverse[(n + i, n + j)];
            if let Some(input) = allocator.allocate(null_projection, &self.solution[n..n + m])? {
                self.right_side[n..n + m].copy_from_slice(input);
                self.kkt_inverse.mul_vec(&self.right_side, &mut self.solution);
            }
        }
        Ok(self.solution[..n + m].split_at(n))
    }
}

/// Calls `visit(row, column, entry)` once for each structural nonzero of the KKT matrix `K`.
fn visit_kkt_entries(plant: &Plant, outputs: &Matrix, mut visit: impl FnMut(usize, usize, f64)) {
    let (n, m, p) = (plant.states(), plant.inputs(), outputs.rows());
    let (model_rows, output_rows) = (n + m, 2 * n + m);
    if p <= m {
        (n..n + m).for_each(|i| visit(i, i, 1.0));
    } else {
        (output_rows..output_rows + p).for_each(|i| visit(i, i, -1.0));
    }
    let mut visit_pair = |i: usize, j: usize, entry: f64| {
        visit(i, j, entry);
        visit(j, i, entry);
    };
    for j in 0..n {
        (0..n).for_each(|i| visit_pair(model_rows + i, j, f64::from(i == j) - plant.a()[(i, j)]));
        (0..p).for_each(|i| visit_pair(output_rows + i, j, outputs[(i, j)]));
        (0..m).for_each(|i| visit_pair(model_rows + j, n + i, -plant.b()[(j, i)]));
    }
}
