//! One type for the three perturbation rules. The default satisfies the input constraints.

use lqr_core::{Exciter, Polytope, ProblemError, Projector};

use crate::impulses::Alternating;
use crate::printed::Printed;

/// How to perturb a planned input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rule {
    /// Muthirayan and Khargonekar's Eq. 26, 27 and 85: move each window of `n + 1` inputs away from
    /// the span of those before it. It has no guarantee, and can leave the set by the amplitude.
    Printed,
    /// Their Eq. 80: an impulse on the next input every `n + 1` steps, with a sign that flips after
    /// each round. Around a constant input it reaches `2a²`. It can leave the set by the amplitude.
    Alternating,
    /// Alternating, after the planned input is moved an amplitude inside every face of the set.
    #[default]
    Tightened,
}

/// A [`Rule`] for one plant size, input set and amplitude.
#[derive(Debug, Clone)]
pub struct Perturbation(Kind);

#[derive(Debug, Clone)]
enum Kind {
    Printed(Printed),
    Alternating(Alternating),
    Tightened(Alternating, Box<Sets>),
}

#[derive(Debug, Clone)]
struct Sets {
    outer: Polytope,
    inner: Polytope,
    projector: Projector,
}

impl Perturbation {
    /// Perturbs inputs in `set` by at most `amplitude`, in Euclidean length.
    ///
    /// # Errors
    /// If the amplitude is negative, or the rule is tightened and the set holds no ball that large.
    pub fn new(
        rule: Rule,
        states: usize,
        set: &Polytope,
        amplitude: f64,
    ) -> Result<Self, ProblemError> {
        let impulses = Alternating::new(states, amplitude)?;
        Ok(Self(match rule {
            Rule::Printed => Kind::Printed(Printed::new(states, set.dimension(), amplitude)?),
            Rule::Alternating => Kind::Alternating(impulses),
            Rule::Tightened => {
                let inner = set.tightened(amplitude).map_err(|_| ProblemError::OutOfRange {
                    name: "amplitude",
                    value: amplitude,
                    expected: "at most the radius of the largest ball inside the input limits",
                })?;
                let projector = Projector::new(set.dimension());
                Kind::Tightened(impulses, Box::new(Sets { outer: set.clone(), inner, projector }))
            }
        }))
    }

    /// The largest amplitude up to `max_amplitude` for which `set` can be tightened.
    pub fn find_max_amplitude(set: &Polytope, max_amplitude: f64) -> f64 {
        let is_feasible = |amplitude: f64| set.tightened(amplitude).is_ok();
        if is_feasible(max_amplitude) {
            return max_amplitude;
        }
        let bisect = |(low, high): (f64, f64), _| {
            let middle = 0.5 * (low + high);
            if is_feasible(middle) { (middle, high) } else { (low, middle) }
        };
        (0..60).fold((0.0, max_amplitude), bisect).0
    }

    /// Resets to step 0.
    pub fn restart(&mut self) {
        match &mut self.0 {
            Kind::Printed(rule) => rule.restart(),
            Kind::Alternating(rule) | Kind::Tightened(rule, _) => rule.restart(),
        }
    }
}

impl Exciter for Perturbation {
    fn excite(&mut self, input: &mut [f64]) {
        match &mut self.0 {
            Kind::Printed(rule) => rule.excite(input),
            Kind::Alternating(rule) => rule.excite(input),
            Kind::Tightened(rule, sets) => {
                sets.projector.project_or_origin(&sets.inner, input);
                rule.excite(input);
                sets.outer.clamp(input); // (bound − a) + a can round past the bound.
            }
        }
    }
}
