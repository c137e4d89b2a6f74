//! A Gaussian prior for `[A B]`, learned from related plants.

use lqr_core::{Matrix, ProblemError, check};
use serde::{Deserialize, Serialize};
use sysid::GaussianBelief;

const VERSION: u32 = 1;

/// The result of one episode.
#[derive(Debug, Clone, Copy)]
pub struct EpisodePosterior<'a> {
    /// The belief about `[A B]` at its end.
    pub posterior: &'a GaussianBelief,
    /// A weakly informative prior, from the scales of the signals alone.
    pub weak_prior: &'a GaussianBelief,
    /// The covariance of its noise.
    pub noise: &'a Matrix,
    /// Its length.
    pub steps: u64,
}

/// The mean and covariance of a family of plants, with the noise and length of its episodes.
///
/// The mean is that of the episodes' posterior means. The covariance is their scatter, plus the
/// mean posterior covariance, plus a weakly informative one that decays as `1 / N²` after `N` episodes. Episode
/// `k` has weight `k`, since the first were judged under a poor prior. With serde it has a version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct LearnedPrior {
    stored: Stored,
    belief: GaussianBelief,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    episodes: u32,
    mean: Matrix,
    covariance: Matrix,
    #[serde(rename = "vague")]
    weak_covariance: Matrix,
    noise: Matrix,
    steps: f64,
    /// The last episode's length, and how many in a row have had it.
    #[serde(rename = "streak")]
    length_repeats: (u64, u32),
}

impl LearnedPrior {
    /// The prior after a first episode.
    ///
    /// # Errors
    /// If the parts of `episode` are not finite or differ in size.
    pub fn new(episode: &EpisodePosterior) -> Result<Self, ProblemError> {
        Self::try_from(Stored {
            version: VERSION,
            episodes: 1,
            mean: episode.posterior.mean().clone(),
            covariance: episode.posterior.covariance(),
            weak_covariance: episode.weak_prior.covariance(),
            noise: episode.noise.clone(),
            steps: episode.steps as f64,
            length_repeats: (episode.steps, 1),
        })
    }

    /// Adds a further episode.
    ///
    /// # Errors
    /// As [`LearnedPrior::new`], or if it is of another size; nothing changes then.
    pub fn learn(&mut self, episode: &EpisodePosterior) -> Result<(), ProblemError> {
        let (mut next, new) = (self.stored.clone(), Self::new(episode)?.stored);
        let (n, d) = next.mean.shape();
        check::shape("mean", &new.mean, n, d)?;
        next.episodes = next.episodes.saturating_add(1);
        let weight = 2.0 / (f64::from(next.episodes) + 1.0);
        let difference: Vec<f64> =
            (0..n * d).map(|k| new.mean[(k % n, k / n)] - next.mean[(k % n, k / n)]).collect();
        for (average, new) in [
            (&mut next.mean, &new.mean),
            (&mut next.covariance, &new.covariance),
            (&mut next.weak_covariance, &new.weak_covariance),
            (&mut next.noise, &new.noise),
        ] {
            average.scale(1.0 - weight);
            average.add_scaled(weight, new);
        }
        next.covariance.add_outer(weight * (1.0 - weight), &difference, &difference);
        next.steps += weight * (new.steps - next.steps);
        let earlier =
            if next.length_repeats.0 == episode.steps { next.length_repeats.1 } else { 0 };
        next.length_repeats = (episode.steps, earlier.saturating_add(1));
        *self = Self::try_from(next)?;
        Ok(())
    }

    /// The prior for the next plant.
    pub fn belief(&self) -> &GaussianBelief {
        &self.belief
    }

    /// The mean covariance of the noise.
    pub fn noise(&self) -> &Matrix {
        &self.stored.noise
    }

    /// The mean length of an episode.
    pub fn steps(&self) -> f64 {
        self.stored.steps
    }

    /// The length of every episode, once there have been three and all had the same.
    pub fn fixed_steps(&self) -> Option<u64> {
        let (steps, count) = self.stored.length_repeats;
        (count >= self.stored.episodes.max(3)).then_some(steps)
    }

    /// The number of episodes behind it.
    pub fn episodes(&self) -> u32 {
        self.stored.episodes
    }
}

impl From<LearnedPrior> for Stored {
    fn from(prior: LearnedPrior) -> Self {
        prior.stored
    }
}

impl TryFrom<Stored> for LearnedPrior {
    type Error = ProblemError;

    fn try_from(stored: Stored) -> Result<Self, ProblemError> {
        let (n, d) = stored.mean.shape();
        check::range("version", stored.version.into(), stored.version == VERSION, "1")?;
        check::count("episodes", stored.episodes.into(), u64::MAX)?;
        check::dimension("mean", n * d)?;
        check::semidefinite("covariance", &stored.covariance, n * d)?;
        check::semidefinite("vague", &stored.weak_covariance, n * d)?;
        check::semidefinite("noise", &stored.noise, n)?;
        check::positive("steps", stored.steps)?;
        let mut covariance = stored.covariance.clone();
        covariance.add_scaled(1.0 / f64::from(stored.episodes).powi(2), &stored.weak_covariance);
        let belief = GaussianBelief::new(stored.mean.clone(), &covariance)?;
        Ok(Self { stored, belief })
    }
}
