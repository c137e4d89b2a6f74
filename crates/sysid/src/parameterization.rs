//! Plants that are affine in their unknown parameters.

use lqr_core::{Cholesky, Matrix, Plant, ProblemError, check};

/// The family `[A B] = [A_c B_c] + Σⱼ θⱼ Mⱼ` (Muthirayan and Khargonekar, Eq. 5).
///
/// One parameter may move `A` and `B` together, as a mass does. The basis matrices `Mⱼ` are kept
/// as their non-zero entries, so a product's cost is proportional to their count.
#[derive(Debug, Clone)]
pub struct Parameterization {
    offset: Plant,
    terms: Vec<Term>,
    parameters: usize,
    /// The factor of `tr(MᵢᵀMⱼ)`; none where that is the identity.
    gram: Option<Cholesky>,
}

/// `M_parameter` holds `value` at `(row, column)` of `[A B]`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Term {
    pub parameter: usize,
    pub row: usize,
    pub column: usize,
    pub value: f64,
}

impl Parameterization {
    /// The known part `[A_c B_c]` with one basis matrix, as a plant, for each parameter.
    ///
    /// # Errors
    /// Unless the basis matrices have the offset's size and are linearly independent.
    pub fn new(offset: Plant, basis: &[Plant]) -> Result<Self, ProblemError> {
        check::dimension("basis", basis.len())?;
        let (n, width) = (offset.states(), offset.states() + offset.inputs());
        let basis: Vec<Matrix> = basis.iter().map(Plant::theta).collect();
        let mut terms = Vec::new();
        for (parameter, matrix) in basis.iter().enumerate() {
            check::shape("basis", matrix, n, width)?;
            let all = entries(n, width).map(|(row, column)| Term {
                parameter,
                row,
                column,
                value: matrix[(row, column)],
            });
            terms.extend(all.filter(|term| term.value != 0.0));
        }
        let mut gram = Cholesky::new(basis.len());
        let products = Matrix::from_fn(basis.len(), basis.len(), |i, j| basis[i].inner(&basis[j]));
        if gram.factor(&products).is_err() {
            let cause = "holds matrices that are not linearly independent";
            return Err(ProblemError::Invalid { name: "basis", cause });
        }
        Ok(Self { offset, terms, parameters: basis.len(), gram: Some(gram) })
    }

    /// Every entry is unknown, and `θ` is `[A B]` column after column.
    ///
    /// # Errors
    /// If either size is zero or too large.
    pub fn unstructured(states: usize, inputs: usize) -> Result<Self, ProblemError> {
        check::dimension("states", states)?;
        check::dimension("inputs", inputs)?;
        let unknown: Vec<_> = entries(states, states + inputs).collect();
        Self::entries(&Plant::zeros(states, inputs), &unknown)
    }

    /// `θ` holds the listed entries `(row, column)` of `[A B]`; the rest are those of `known`.
    ///
    /// # Errors
    /// If the list is empty, or an entry is listed twice or lies outside `[A B]`.
    pub fn entries(known: &Plant, unknown: &[(usize, usize)]) -> Result<Self, ProblemError> {
        let refuse = |cause| Err(ProblemError::Invalid { name: "unknown", cause });
        if unknown.is_empty() {
            return Err(ProblemError::Empty { name: "unknown" });
        }
        let mut theta = known.theta();
        let mut listed = Matrix::zeros(theta.rows(), theta.cols());
        let mut terms = Vec::with_capacity(unknown.len());
        for (parameter, &(row, column)) in unknown.iter().enumerate() {
            if row >= theta.rows() || column >= theta.cols() {
                return refuse("lists an entry outside [A B]");
            } else if listed[(row, column)] != 0.0 {
                return refuse("lists an entry twice");
            }
            (theta[(row, column)], listed[(row, column)]) = (0.0, 1.0);
            terms.push(Term { parameter, row, column, value: 1.0 });
        }
        let mut offset = known.clone();
        offset.set_theta(&theta).ok();
        Ok(Self { offset, terms, parameters: unknown.len(), gram: None })
    }

    /// The number of parameters.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// The plant at `θ = 0`.
    pub fn offset(&self) -> &Plant {
        &self.offset
    }

    /// Writes `[A B]` at `parameters` into `theta`, without allocating.
    pub fn write_theta(&self, parameters: &[f64], theta: &mut Matrix) {
        theta.set_block(0, 0, self.offset.a());
        theta.set_block(0, self.offset.states(), self.offset.b());
        for term in &self.terms {
            theta[(term.row, term.column)] += term.value * parameters[term.parameter];
        }
    }

    /// The plant at `parameters`.
    ///
    /// # Errors
    /// Unless they are finite and as many as [`Self::parameters`].
    pub fn plant(&self, parameters: &[f64]) -> Result<Plant, ProblemError> {
        check::vector("parameters", parameters, self.parameters)?;
        let (mut plant, mut theta) = (self.offset.clone(), self.offset.theta());
        self.write_theta(parameters, &mut theta);
        plant.set_theta(&theta).ok();
        Ok(plant)
    }

    /// Writes the parameters of the member nearest to `plant`, in the Frobenius norm.
    pub fn locate(&self, plant: &Plant, parameters: &mut [f64]) {
        let entry = |plant: &Plant, term: &Term| match term.column.checked_sub(plant.states()) {
            Some(input) => plant.b()[(term.row, input)],
            None => plant.a()[(term.row, term.column)],
        };
        parameters.fill(0.0);
        for term in &self.terms {
            parameters[term.parameter] +=
                term.value * (entry(plant, term) - entry(&self.offset, term));
        }
        if let Some(gram) = &self.gram {
            gram.solve(parameters);
        }
    }

    /// The non-zero entries of the basis, parameter after parameter.
    pub(crate) fn terms(&self) -> &[Term] {
        &self.terms
    }
}

/// Every `(row, column)`, column after column.
fn entries(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..columns).flat_map(move |column| (0..rows).map(move |row| (row, column)))
}
