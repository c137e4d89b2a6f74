//! Saving and restoring what an estimator has learned.

use super::super::structure::Structure;
use super::{
    Equation, FilteredMoves, GainCurve, Layout, NormalEquations, OutputEstimator, PriorScale,
    ResponseUncertainty,
};

/// The number of informative samples between checkpoints.
const CHECKPOINT_INTERVAL: u32 = 50;

/// A copy of what had been learned, for validation and for undoing the data of a fault.
#[derive(Debug, Clone)]
pub(super) struct Checkpoint {
    equations: NormalEquations,
    structure: Structure,
    structure_variances: Vec<f64>,
    curve: GainCurve,
    scale: PriorScale,
    pub equation: Equation,
}

impl Checkpoint {
    pub fn new(layout: &Layout) -> Self {
        Self {
            equations: NormalEquations::new(layout),
            structure: Structure::new(layout),
            structure_variances: vec![1.0; layout.exogenous().len()],
            curve: GainCurve::LINEAR,
            scale: PriorScale::default(),
            equation: Equation::new(layout),
        }
    }
}

impl OutputEstimator {
    pub fn has_checkpoint(&self) -> bool {
        self.checkpoints[0].equations.sample_count > 0.0
    }

    /// An immature model would make a healthy actuator look ineffective, so it is not saved.
    pub fn is_checkpoint_due(&self) -> bool {
        self.checkpoint_age >= CHECKPOINT_INTERVAL
            && self.equations.sample_count
                > f64::from(CHECKPOINT_INTERVAL - 10) * self.uncertainties.len() as f64
            && self.uncertainties.iter().any(|response| response.relative_variance.sqrt() < 0.1)
    }

    /// Overwrites the older checkpoint, which becomes the newer one.
    pub fn save_checkpoint(&mut self) {
        self.checkpoints.swap(0, 1);
        let checkpoint = &mut self.checkpoints[1];
        checkpoint.equations.copy_from(&self.equations);
        checkpoint.structure = self.search.best.structure;
        checkpoint.structure_variances.copy_from_slice(&self.search.structure_variances);
        (checkpoint.scale, checkpoint.curve) = (self.scale, self.curve);
        checkpoint.equation.copy_from(&self.equation);
        checkpoint.equation.lags[self.layout.transient()] = 0..0;
        self.checkpoint_age = 0;
    }

    /// Discards all data.
    pub fn clear(&mut self) {
        let older = &mut self.checkpoints[0];
        older.equations.clear();
        older.equation.clear();
        older.structure_variances.copy_from_slice(&self.search.structure_variances);
        older.curve = self.curve;
        (older.structure, older.scale) = (Structure::new(&self.layout), PriorScale::default());
        self.restore_checkpoint();
        self.checkpoint_monitor.clear();
    }

    /// Discards all data since the older checkpoint.
    pub fn restore_checkpoint(&mut self) {
        let [older, _] = &self.checkpoints;
        self.equations.copy_from(&older.equations);
        self.equation.copy_from(&older.equation);
        self.uncertainties.fill(ResponseUncertainty::NO_EFFECT);
        self.search.best.structure = older.structure;
        self.search.structure_variances.copy_from_slice(&older.structure_variances);
        (self.scale, self.curve) = (older.scale, older.curve);
        (self.transient, self.is_state_unknown) = (FilteredMoves::default(), true);
        self.search_structure(0.0);
        self.save_checkpoint();
        self.checkpoints.swap(0, 1);
        self.save_checkpoint();
        self.monitor.clear();
        (self.search.stable_count, self.error_ratio) = (0.0, 1.0);
    }
}
