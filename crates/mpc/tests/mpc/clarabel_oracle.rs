//! A case written out for Clarabel, with states and slacks as variables.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{
    DefaultSettings, DefaultSolver, IPSolver, NonnegativeConeT, SolverStatus, ZeroConeT,
};
use lqr_core::{Matrix, solve_dare};
use mpc::{Prediction, Terminal};

use crate::random_case::{Case, Kind, Range};

/// `Σ weight · variable + constant`.
#[derive(Debug, Clone, Default)]
struct Affine(Vec<(usize, f64)>, f64);

impl Affine {
    fn plus(mut self, weights: &[f64], parts: &[Affine]) -> Self {
        for (&weight, part) in weights.iter().zip(parts).filter(|(weight, _)| **weight != 0.0) {
            self.0.extend(part.0.iter().map(|&(variable, own)| (variable, weight * own)));
            self.1 += weight * part.1;
        }
        self
    }

    fn at(&self, values: &[f64]) -> f64 {
        self.0.iter().map(|&(variable, weight)| weight * values[variable]).sum::<f64>() + self.1
    }
}

fn constants(values: &[f64]) -> Vec<Affine> {
    values.iter().map(|&value| Affine(vec![], value)).collect()
}

fn differences(a: &[Affine], b: &[Affine]) -> Vec<Affine> {
    a.iter().zip(b).map(|(a, b)| a.clone().plus(&[-1.0], std::slice::from_ref(b))).collect()
}

fn sum(weights: &[f64], parts: &[Affine]) -> Affine {
    Affine::default().plus(weights, parts)
}

/// The variables are `u₀, x₁, u₁, …, x_N`.
#[derive(Default)]
pub struct Program {
    variables: usize,
    products: Vec<(f64, Affine, Affine)>,
    equations: Vec<Affine>,
    /// Each is at most zero.
    limits: Vec<Affine>,
    /// Each costs Huber's function, of this slope and width, where it is above zero.
    hinges: Vec<(Affine, f64, f64)>,
}

pub enum OracleResult {
    Solved(Vec<f64>),
    Infeasible,
    Inconclusive,
}

impl Program {
    pub fn new(case: &Case, horizon: usize) -> Self {
        let ((n, m), mut program) = (case.sizes(), Self::default());
        let (mut x, mut input_history): (_, Vec<_>) =
            (constants(&case.state), case.input_history.iter().map(|u| constants(u)).collect());
        for k in 0..horizon {
            let (stage, u, next) =
                (case.stage(k), program.add_variables(m), program.add_variables(n));
            input_history.insert(0, u.clone());
            let acting: Vec<_> =
                (0..m).map(|i| input_history[case.dead_times[i]][i].clone()).collect();
            let (a, b, offset) =
                (stage.plant.a().to_rows(), stage.plant.b().to_rows(), case.offset(k));
            for i in 0..n {
                let predicted = Affine(vec![], offset[i]).plus(&a[i], &x).plus(&b[i], &acting);
                program.equations.push(predicted.plus(&[-1.0], &next[i..]));
                let states = stage.limits.states();
                program.limit(
                    &next[i],
                    &(states.lower()[i]..=states.upper()[i]),
                    case.state_penalty,
                );
            }
            let (dx, du) = (
                differences(&x, &constants(&stage.x_ref)),
                differences(&u, &constants(&stage.u_ref)),
            );
            program.add_quadratic_cost(&stage.cost.joint(), &[&dx[..], &du].concat());
            let (moves, inputs) = (differences(&u, &input_history[1]), stage.limits.inputs());
            case.move_weight.iter().for_each(|weight| program.add_quadratic_cost(weight, &moves));
            let mut ends = case.move_blocks.iter().scan(0, |end, length| {
                *end += length;
                Some(*end)
            });
            if k > 0 && !case.move_blocks.is_empty() && !ends.any(|end| end == k) {
                program.equations.extend(moves.clone());
            }
            for i in 0..m {
                program.limit(&u[i], &(inputs.lower()[i]..=inputs.upper()[i]), None);
                case.move_limits
                    .iter()
                    .for_each(|ranges| program.limit(&moves[i], &ranges[i], None));
            }
            for (normal, offset) in inputs.rows() {
                program.limit(&sum(normal, &u), &(f64::NEG_INFINITY..=offset), None);
            }
            for row in &case.rows {
                match row.kind {
                    Kind::Terminal if k + 1 < horizon => {}
                    Kind::Output | Kind::Terminal => {
                        program.limit(&sum(&row.on_state, &next), &row.range, row.penalty)
                    }
                    Kind::Mixed => program.limit(
                        &sum(&row.on_state, &x).plus(&row.on_input, &u),
                        &row.range,
                        row.penalty,
                    ),
                    Kind::Term(weight, width) => {
                        let error = [sum(&row.on_state, &dx).plus(&row.on_input, &du)];
                        program
                            .hinges
                            .extend([1.0, -1.0].map(|sign| (sum(&[sign], &error), weight, width)));
                    }
                }
            }
            x = next;
        }
        let first = &case.stages[0];
        let terminal = match &case.terminal {
            Terminal::Riccati => {
                solve_dare(&first.plant, &first.cost).unwrap().cost_to_go().clone()
            }
            Terminal::Stage => first.cost.q().clone(),
            Terminal::Zero => Matrix::zeros(n, n),
            Terminal::Weight(weight) => weight.clone(),
        };
        program.add_quadratic_cost(
            &terminal,
            &differences(&x, &constants(&case.stage(horizon).x_ref)),
        );
        program
    }

    fn add_variables(&mut self, count: usize) -> Vec<Affine> {
        self.variables += count;
        (self.variables - count..self.variables).map(|i| Affine(vec![(i, 1.0)], 0.0)).collect()
    }

    fn add_quadratic_cost(&mut self, weight: &Matrix, parts: &[Affine]) {
        for (j, part) in parts.iter().enumerate() {
            self.products.push((1.0, part.clone(), sum(weight.col(j), parts)));
        }
    }

    fn limit(&mut self, value: &Affine, range: &Range, penalty: Option<f64>) {
        for (sign, bound) in [(-1.0, range.start()), (1.0, range.end())] {
            let excess = Affine(vec![], -sign * bound).plus(&[sign], std::slice::from_ref(value));
            match penalty {
                _ if bound.is_infinite() => {}
                Some(penalty) => self.hinges.push((excess, penalty, 0.0)),
                None if range.start() == range.end() => return self.equations.push(excess),
                None => self.limits.push(excess),
            }
        }
    }

    /// The variables of a plan.
    pub fn values(plan: &Prediction) -> Vec<f64> {
        (0..plan.horizon()).flat_map(|k| [plan.input(k), plan.state(k + 1)].concat()).collect()
    }

    pub fn cost(&self, values: &[f64]) -> f64 {
        let products =
            self.products.iter().map(|(weight, a, b)| weight * a.at(values) * b.at(values));
        let hinges = self.hinges.iter().map(|(excess, slope, width)| {
            let curved = excess.at(values).clamp(0.0, *width);
            let straight = (excess.at(values) - width).max(0.0);
            slope * (straight + if curved > 0.0 { curved * curved / (2.0 * width) } else { 0.0 })
        });
        products.chain(hinges).sum()
    }

    /// The largest error in the model or excess over a hard limit.
    pub fn violation(&self, values: &[f64]) -> f64 {
        let equations = self.equations.iter().map(|equation| equation.at(values).abs());
        equations.chain(self.limits.iter().map(|limit| limit.at(values))).fold(0.0, f64::max)
    }

    pub fn solve(&self) -> OracleResult {
        let (mut products, mut limits) = (self.products.clone(), self.limits.clone());
        let mut extra = Self { variables: self.variables, ..Self::default() };
        for (excess, slope, width) in &self.hinges {
            let parts = extra.add_variables(if *width > 0.0 { 2 } else { 1 });
            limits.extend([excess.clone().plus(&[-1.0, -1.0], &parts), sum(&[-1.0], &parts)]);
            products.push((*slope, parts[0].clone(), Affine(vec![], 1.0)));
            products.extend(
                parts.get(1).map(|curved| (slope / (2.0 * width), curved.clone(), curved.clone())),
            );
        }
        let size = extra.variables;
        let (mut p, mut q) = (Vec::new(), vec![0.0; size]);
        for (weight, a, b) in
            products.iter().flat_map(|(weight, a, b)| [(weight, a, b), (weight, b, a)])
        {
            for &(i, first) in &a.0 {
                q[i] += weight * first * b.1;
                p.extend(
                    b.0.iter()
                        .filter(|(j, _)| i <= *j)
                        .map(|&(j, second)| (i, j, weight * first * second)),
                );
            }
        }
        let rows: Vec<_> = self.equations.iter().chain(&limits).collect();
        let a = rows
            .iter()
            .enumerate()
            .flat_map(|(i, row)| row.0.iter().map(move |&(j, weight)| (i, j, weight)));
        let b: Vec<_> = rows.iter().map(|row| -row.1).collect();
        let cones = [ZeroConeT(self.equations.len()), NonnegativeConeT(limits.len())];
        let settings = DefaultSettings {
            verbose: false,
            tol_gap_abs: 1e-12,
            tol_gap_rel: 1e-12,
            tol_feas: 1e-11,
            reduced_tol_gap_abs: 1e-8,
            reduced_tol_gap_rel: 1e-8,
            reduced_tol_feas: 1e-8,
            ..DefaultSettings::default()
        };
        let (p, a) = (sparse(size, size, p), sparse(rows.len(), size, a));
        let mut solver = DefaultSolver::new(&p, &q, &a, &b, &cones, settings).unwrap();
        solver.solve();
        let plan = &solver.solution.x[..self.variables];
        match solver.solution.status {
            // Its tolerances are relative to its scaling, and can leave a plan well outside.
            SolverStatus::Solved | SolverStatus::AlmostSolved if self.violation(plan) < 1e-8 => {
                OracleResult::Solved(plan.to_vec())
            }
            SolverStatus::PrimalInfeasible => OracleResult::Infeasible,
            _ => OracleResult::Inconclusive,
        }
    }
}

fn sparse(
    rows: usize,
    cols: usize,
    entries: impl IntoIterator<Item = (usize, usize, f64)>,
) -> CscMatrix<f64> {
    let (i, j, values): (Vec<_>, Vec<_>, Vec<_>) = entries.into_iter().collect();
    CscMatrix::new_from_triplets(rows, cols, i, j, values)
}
