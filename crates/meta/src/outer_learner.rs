//! The learner that works across episodes.

use lqr_core::{ProblemError, check};
use sysid::ParameterSet;

/// Follow the average leader: the prior `φ` is the mean of the episodes' best fits (Eq. 22).
#[derive(Debug, Clone)]
pub struct OuterLearner {
    set: ParameterSet,
    prior: Vec<f64>,
    episodes: u64,
}

impl OuterLearner {
    /// Starts from the point of `set` nearest to `prior`, which the first episode's fit replaces.
    ///
    /// # Errors
    /// Unless `prior` is finite and has the set's dimension.
    pub fn new(mut set: ParameterSet, prior: &[f64]) -> Result<Self, ProblemError> {
        check::vector("prior", prior, set.dimension())?;
        let mut prior = prior.to_vec();
        set.project(&mut prior);
        Ok(Self { set, prior, episodes: 0 })
    }

    /// `φ`.
    pub fn prior(&self) -> &[f64] {
        &self.prior
    }

    /// Eq. 23: `φ ← Proj(φ − (φ − θ*)/i)` after episode `i`.
    ///
    /// # Errors
    /// Unless `best` is finite and has the set's dimension; nothing changes then.
    pub fn update(&mut self, best: &[f64]) -> Result<(), ProblemError> {
        check::vector("best", best, self.prior.len())?;
        self.episodes += 1;
        for (prior, best) in self.prior.iter_mut().zip(best) {
            *prior -= (*prior - best) / self.episodes as f64;
        }
        self.set.project(&mut self.prior);
        Ok(())
    }
}
