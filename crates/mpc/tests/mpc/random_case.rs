//! Seeded random problems with every feature, described apart from the controller.

use std::ops::RangeInclusive;

use lqr_core::{Cost, Limits, Matrix, Plant, Polytope, Rng};
use mpc::{Constraint, Mpc, MpcBuilder, Term, Terminal};

pub type Range = RangeInclusive<f64>;

#[derive(Debug, Clone)]
pub struct Stage {
    pub plant: Plant,
    pub cost: Cost,
    pub limits: Limits,
    pub affine: Vec<f64>,
    pub x_ref: Vec<f64>,
    pub u_ref: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Output,
    Mixed,
    Terminal,
    /// A term of this weight and width.
    Term(f64, f64),
}

#[derive(Debug, Clone)]
pub struct Row {
    pub kind: Kind,
    pub on_state: Vec<f64>,
    pub on_input: Vec<f64>,
    pub range: Range,
    pub penalty: Option<f64>,
}

#[derive(Debug, Clone)]
pub struct Case {
    /// One for all stages, or one for each and one more with the last target.
    pub stages: Vec<Stage>,
    pub horizon: usize,
    pub terminal: Terminal,
    pub state_penalty: Option<f64>,
    pub move_weight: Option<Matrix>,
    pub move_limits: Option<Vec<Range>>,
    pub dead_times: Vec<usize>,
    /// Empty without move blocking.
    pub move_blocks: Vec<usize>,
    pub operating_point: Option<(Vec<f64>, Vec<f64>)>,
    pub rows: Vec<Row>,
    pub state: Vec<f64>,
    /// The inputs before the step, newest first.
    pub input_history: Vec<Vec<f64>>,
}

pub fn sample_normals(rng: &mut Rng, len: usize, size: f64) -> Vec<f64> {
    (0..len).map(|_| size * rng.normal()).collect()
}

pub fn sample_bernoulli(rng: &mut Rng, probability: f64) -> bool {
    rng.uniform() < probability
}

pub fn weight(rng: &mut Rng, size: usize, ridge: f64) -> Matrix {
    let rank = 1 + rng.uniform_index(size + 1);
    let root = rng.normal_matrix(size, rank);
    let mut weight = &(&root * &root.transpose()) * (1.0 / rank as f64);
    weight.add_diagonal(ridge);
    weight
}

fn range(rng: &mut Rng, size: f64) -> Range {
    let mut end =
        || if sample_bernoulli(rng, 0.15) { f64::INFINITY } else { size * rng.between(0.2, 1.5) };
    -end()..=end()
}

fn plant(rng: &mut Rng, n: usize, m: usize) -> Plant {
    let mut a = rng.normal_matrix(n, n);
    if sample_bernoulli(rng, 0.5) {
        a.add_diagonal(5.0);
    }
    a.scale(rng.between(0.5, 1.08) / a.spectral_radius());
    Plant::new(a, &rng.normal_matrix(n, m) * rng.between(0.1, 1.0)).unwrap()
}

fn cost(rng: &mut Rng, n: usize, m: usize) -> Cost {
    let (joint, effort) = (weight(rng, n + m, 0.01), 10_f64.powf(rng.between(-1.0, 0.5)));
    let q = Matrix::from_fn(n, n, |i, j| joint[(i, j)]);
    let r = Matrix::from_fn(m, m, |i, j| effort * effort * joint[(n + i, n + j)]);
    let cross = if sample_bernoulli(rng, 0.3) { effort } else { 0.0 };
    let s = Matrix::from_fn(n, m, |i, j| cross * joint[(i, n + j)]);
    Cost::new(q, r).unwrap().with_cross(s).unwrap()
}

impl Case {
    /// A problem with input bounds and nothing else.
    pub fn plain(
        plant: Plant,
        cost: Cost,
        bounds: &[Range],
        horizon: usize,
        state: &[f64],
    ) -> Self {
        let (n, m) = (plant.states(), plant.inputs());
        let limits = Limits::free(n, m).with_inputs(Polytope::boxed(bounds).unwrap()).unwrap();
        let (affine, x_ref, u_ref) = (vec![0.0; n], vec![0.0; n], vec![0.0; m]);
        Self {
            stages: vec![Stage { plant, cost, limits, affine, x_ref, u_ref }],
            horizon,
            terminal: Terminal::Stage,
            state_penalty: None,
            move_weight: None,
            move_limits: None,
            dead_times: vec![0; m],
            move_blocks: Vec::new(),
            operating_point: None,
            rows: Vec::new(),
            state: state.to_vec(),
            input_history: vec![vec![0.0; m]; 3],
        }
    }

    /// A cart far from its target, with limits on force, position and speed.
    pub fn cart(horizon: usize) -> Self {
        let plant = Plant::new([[1.0, 0.1], [0.0, 1.0]], [[0.005], [0.1]]).unwrap();
        let cost = Cost::new(Matrix::diagonal(&[10.0, 1.0]), [[0.1]]).unwrap();
        let mut case = Self::plain(plant, cost, &[-1.0..=1.0], horizon, &[12.0, 0.0]);
        let limits = &mut case.stages[0].limits;
        *limits = limits.clone().with_states(&[-20.0..=20.0, -1.5..=1.5]).unwrap();
        case
    }

    /// Up to `states` states, with each feature at random.
    pub fn random(rng: &mut Rng, states: usize, horizon: usize) -> Self {
        let (n, m) = (1 + rng.uniform_index(states), 1 + rng.uniform_index(states.div_ceil(2)));
        let bounds: Vec<_> = (0..m).map(|_| range(rng, 1.0)).collect();
        let size = rng.between(0.3, 3.0);
        let state = sample_normals(rng, n, size);
        let mut case = Self::plain(plant(rng, n, m), cost(rng, n, m), &bounds, horizon, &state);
        case.add_limits(rng);
        case.add_input_features(rng);
        case.add_rows(rng);
        case.resample_targets(rng);
        if sample_bernoulli(rng, 0.15) {
            case.operating_point = Some((sample_normals(rng, n, 0.3), sample_normals(rng, m, 0.1)));
        }
        if sample_bernoulli(rng, 0.15) {
            case.degenerate(rng);
        }
        let has_past = case.move_weight.is_some() || case.dead_times.iter().any(|&steps| steps > 0);
        case.terminal = match rng.uniform_index(5) {
            0 => Terminal::Zero,
            1 => Terminal::Weight(weight(rng, n, 0.0)),
            _ if has_past => Terminal::Stage,
            _ => Terminal::Riccati,
        };
        if sample_bernoulli(rng, 0.15) {
            case.make_time_varying(rng);
        }
        case
    }

    /// An unstable plant with bounded inputs, or any plant under weights up to 10¹² apart.
    pub fn ill_conditioned(rng: &mut Rng, horizon: usize) -> Self {
        let (n, m, is_unstable) =
            (2 + rng.uniform_index(4), 1 + rng.uniform_index(2), sample_bernoulli(rng, 0.5));
        let mut plant = plant(rng, n, m);
        if is_unstable {
            let a = plant.a() * (rng.between(1.05, 1.6) / plant.a().spectral_radius());
            plant = Plant::new(a, plant.b()).unwrap();
        }
        let orders = if is_unstable { 1.0 } else { 6.0 };
        let [q, r] = [n, m].map(|size| {
            let weight = |_| 10_f64.powf(rng.between(-1.5, 1.5).clamp(-1.0, 1.0) * orders);
            Matrix::diagonal(&(0..size).map(weight).collect::<Vec<_>>())
        });
        let (cost, bounds) = (Cost::new(q, r).unwrap(), vec![-1.0..=1.0; m]);
        let state = sample_normals(rng, n, if is_unstable { 0.3 } else { 3.0 });
        let mut case = Self::plain(plant, cost, &bounds, horizon, &state);
        case.add_limits(rng);
        case.terminal =
            if sample_bernoulli(rng, 0.5) { Terminal::Riccati } else { Terminal::Stage };
        case
    }

    pub fn sizes(&self) -> (usize, usize) {
        (self.state.len(), self.dead_times.len())
    }

    pub fn has_hard_state_limits(&self) -> bool {
        let states = self.stages[0].limits.states();
        let is_bounded = states.lower().iter().chain(states.upper()).any(|end| end.is_finite());
        (is_bounded && self.state_penalty.is_none()) || !self.rows.is_empty()
    }

    pub fn stage(&self, k: usize) -> &Stage {
        &self.stages[k.min(self.stages.len() - 1)]
    }

    fn add_limits(&mut self, rng: &mut Rng) {
        let ((n, m), limits) = (self.sizes(), &mut self.stages[0].limits);
        if sample_bernoulli(rng, 0.3) {
            let faces = 1 + rng.uniform_index(4);
            let offsets: Vec<_> = (0..faces).map(|_| rng.between(0.1, 1.0)).collect();
            let set = limits.inputs().clone().with_rows(rng.normal_matrix(faces, m), &offsets);
            *limits = limits.clone().with_inputs(set.unwrap()).unwrap();
        }
        if sample_bernoulli(rng, 0.6) {
            let ranges: Vec<_> = (0..n).map(|_| range(rng, 4.0)).collect();
            *limits = limits.clone().with_states(&ranges).unwrap();
            self.state_penalty =
                sample_bernoulli(rng, 0.4).then(|| 10_f64.powf(rng.between(-0.5, 4.0)));
        }
    }

    fn add_input_features(&mut self, rng: &mut Rng) {
        let m = self.sizes().1;
        self.move_limits =
            sample_bernoulli(rng, 0.2).then(|| (0..m).map(|_| range(rng, 0.3)).collect());
        self.move_weight = sample_bernoulli(rng, 0.2).then(|| weight(rng, m, 0.05));
        if self.move_weight.is_some() && sample_bernoulli(rng, 0.5) {
            let cost = &mut self.stages[0].cost;
            *cost = Cost::new(cost.q(), Matrix::zeros(m, m)).unwrap();
        }
        if sample_bernoulli(rng, 0.15) {
            self.dead_times = (0..m).map(|_| rng.uniform_index(4).min(self.horizon - 1)).collect();
        }
    }

    fn add_rows(&mut self, rng: &mut Rng) {
        let (n, m) = self.sizes();
        while sample_bernoulli(rng, 0.45) {
            let term = Kind::Term(rng.between(0.1, 3.0), rng.between(-0.5, 0.5).max(0.0));
            let kind = [Kind::Output, Kind::Mixed, Kind::Terminal, term][rng.uniform_index(4)];
            let on_input =
                sample_normals(rng, if kind == Kind::Mixed || kind == term { m } else { 0 }, 1.0);
            let size = if kind == term && sample_bernoulli(rng, 0.5) { 0.0 } else { 0.5 };
            let on_state = sample_normals(rng, n, size);
            let is_equality = kind == Kind::Terminal && sample_bernoulli(rng, 0.5);
            let range = if is_equality { 0.1..=0.1 } else { range(rng, 2.0) };
            let penalty = sample_bernoulli(rng, 0.4).then(|| 10_f64.powf(rng.between(-0.5, 4.0)));
            self.rows.push(Row { kind, on_state, on_input, range, penalty });
        }
    }

    /// Duplicates constraints, adds the sum of two, and fixes an input.
    fn degenerate(&mut self, rng: &mut Rng) {
        let ((n, m), limits) = (self.sizes(), &mut self.stages[0].limits);
        let upper: Vec<_> = limits.inputs().upper().iter().map(|bound| bound.min(1.0)).collect();
        let mut bounds: Vec<_> = (0..m).map(|i| limits.inputs().lower()[i]..=upper[i]).collect();
        if m > 1 && sample_bernoulli(rng, 0.5) {
            bounds[m - 1] = 0.0..=0.0;
        }
        let set = Polytope::boxed(&bounds).unwrap().with_rows(Matrix::identity(m), &upper).unwrap();
        let sum = bounds.iter().map(|range| range.end()).sum();
        let set = set.with_rows(Matrix::from_fn(2, m, |_, _| 1.0), &[sum, sum]).unwrap();
        *limits = limits.clone().with_inputs(set).unwrap();
        self.rows.extend(self.rows.clone());
        let mut on_state = vec![0.0; n];
        on_state[0] = 3.0;
        let range = 3.0 * limits.states().lower()[0]..=3.0 * limits.states().upper()[0];
        self.rows.push(Row {
            kind: Kind::Output,
            on_state,
            on_input: vec![],
            range,
            penalty: self.state_penalty,
        });
    }

    /// New targets and a new affine term, or none.
    pub fn resample_targets(&mut self, rng: &mut Rng) {
        let (n, m) = self.sizes();
        for stage in &mut self.stages {
            let [has_target, has_affine] =
                [0.5, 0.3].map(|probability| f64::from(sample_bernoulli(rng, probability)));
            (stage.x_ref, stage.u_ref) = (
                sample_normals(rng, n, 2.0 * has_target),
                sample_normals(rng, m, 0.3 * has_target),
            );
            stage.affine = sample_normals(rng, n, 0.1 * has_affine);
        }
    }

    /// Moves every model a little.
    pub fn drift(&mut self, rng: &mut Rng) {
        let (n, m) = self.sizes();
        self.stages.iter_mut().for_each(|stage| stage.plant.add_scaled(0.03, &plant(rng, n, m)));
    }

    /// Makes each stage after the first differ.
    fn make_time_varying(&mut self, rng: &mut Rng) {
        let (n, m) = self.sizes();
        self.stages = vec![self.stages[0].clone(); self.horizon + 1];
        for stage in &mut self.stages[1..] {
            stage.cost = cost(rng, n, m);
            let (states, scale) = (stage.limits.states(), rng.between(0.8, 1.2));
            let ranges: Vec<_> =
                (0..n).map(|i| scale * states.lower()[i]..=scale * states.upper()[i]).collect();
            stage.limits = stage.limits.clone().with_states(&ranges).unwrap();
        }
        self.drift(rng);
        self.resample_targets(rng);
    }

    pub fn builder(&self) -> MpcBuilder {
        let Stage { plant, cost, limits, .. } = &self.stages[0];
        let mut builder = Mpc::builder(plant, cost).horizon(self.horizon).limits(limits);
        builder = builder.terminal(self.terminal.clone()).dead_times(&self.dead_times);
        if self.state_penalty.is_some() {
            builder = builder.soft_states(self.state_penalty);
        }
        if !self.move_blocks.is_empty() {
            builder = builder.move_blocks(&self.move_blocks);
        }
        if let Some(weight) = &self.move_weight {
            builder = builder.move_weight(weight);
        }
        if let Some(ranges) = &self.move_limits {
            builder = builder.move_limits(ranges);
        }
        if let Some((state, input)) = &self.operating_point {
            builder = builder.operating_point(state, input);
        }
        self.rows.iter().fold(
            builder,
            |builder, Row { kind, on_state, on_input, range, penalty }| {
                let constraint = match *kind {
                    Kind::Output => Constraint::output(on_state, range.clone()),
                    Kind::Mixed => Constraint::mixed(on_state, on_input, range.clone()),
                    Kind::Terminal => Constraint::terminal(on_state, range.clone()),
                    Kind::Term(weight, width) => {
                        return builder.term(Term::huber(on_state, on_input, weight, width));
                    }
                };
                builder.constraint(if penalty.is_some() {
                    constraint.soft(*penalty)
                } else {
                    constraint
                })
            },
        )
    }

    /// `horizon`, raised above the longest dead time.
    pub fn clamp_horizon(&self, horizon: usize) -> usize {
        horizon.max(self.dead_times.iter().max().unwrap() + 1)
    }

    pub fn build(&self) -> Mpc {
        let mut mpc = self.builder().build().unwrap();
        mpc.set_previous_input(&self.input_history[0]).unwrap();
        self.load_models(&mut mpc);
        self.load_references(&mut mpc);
        mpc
    }

    pub fn load_models(&self, mpc: &mut Mpc) {
        mpc.set_model(&self.stages[0].plant).unwrap();
        for (k, stage) in self.stages.iter().enumerate().take(self.stages.len() - 1) {
            mpc.set_stage_model(k, &stage.plant).unwrap();
            mpc.set_stage_cost(k, &stage.cost).unwrap();
            mpc.set_stage_input_limits(k, stage.limits.inputs()).unwrap();
            mpc.set_stage_state_limits(k, stage.limits.states()).unwrap();
        }
    }

    pub fn load_references(&self, mpc: &mut Mpc) {
        mpc.set_targets(&self.stages[0].x_ref, &self.stages[0].u_ref).unwrap();
        mpc.set_affine(&self.stages[0].affine).unwrap();
        for (k, stage) in self.stages.iter().enumerate().skip(1) {
            mpc.set_stage_targets(k, &stage.x_ref, &stage.u_ref).unwrap();
            if k + 1 < self.stages.len() {
                mpc.set_stage_affine(k, &stage.affine).unwrap();
            }
        }
    }

    /// The affine term of a stage, with the operating point's.
    pub fn offset(&self, k: usize) -> Vec<f64> {
        let mut offset = self.stage(k).affine.clone();
        if let Some((state, input)) = &self.operating_point {
            let mut next = state.clone();
            self.stage(k).plant.step(state, input, &mut next);
            (0..state.len()).for_each(|i| offset[i] += state[i] - next[i]);
        }
        offset
    }

    /// Applies `input`, with some noise on the state.
    pub fn apply(&mut self, input: &[f64], rng: &mut Rng, noise: f64) {
        self.input_history.insert(0, input.to_vec());
        let acting: Vec<_> = self
            .dead_times
            .iter()
            .enumerate()
            .map(|(i, &steps)| self.input_history[steps][i])
            .collect();
        let offset = self.offset(0);
        self.stages[0].plant.step(&self.state.clone(), &acting, &mut self.state);
        self.state
            .iter_mut()
            .zip(offset)
            .for_each(|(entry, offset)| *entry += offset + noise * rng.normal());
    }
}
