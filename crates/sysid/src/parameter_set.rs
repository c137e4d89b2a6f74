//! The constraint set of the unknown parameters.

use lqr_core::{Polytope, ProblemError, Projector, check, vector};

/// The convex set `Θ`: a box, a ball or a polytope.
///
/// The regret bounds need it to be bounded; the estimators do not.
#[derive(Debug, Clone)]
pub struct ParameterSet(pub(crate) Shape);

#[derive(Debug, Clone)]
pub(crate) enum Shape {
    Polytope(Box<(Polytope, Projector)>),
    Ball { center: Vec<f64>, radius: f64 },
}

impl ParameterSet {
    /// The points within `radius` of `center`.
    ///
    /// # Errors
    /// Unless `center` is finite and not empty, and `radius` is positive.
    pub fn ball(center: &[f64], radius: f64) -> Result<Self, ProblemError> {
        check::dimension("center", center.len())?;
        check::finite("center", center)?;
        check::positive("radius", radius)?;
        Ok(Self(Shape::Ball { center: center.to_vec(), radius }))
    }

    /// The number of parameters.
    pub fn dimension(&self) -> usize {
        match &self.0 {
            Shape::Polytope(polytope) => polytope.0.dimension(),
            Shape::Ball { center, .. } => center.len(),
        }
    }

    /// Whether `point` lies in the set.
    pub fn contains(&self, point: &[f64]) -> bool {
        match &self.0 {
            Shape::Polytope(polytope) => polytope.0.violation(point) == 0.0,
            Shape::Ball { center, radius } => vector::distance(point, center) <= *radius,
        }
    }

    /// Projects `point` onto the set, without allocating.
    pub fn project(&mut self, point: &mut [f64]) {
        match &mut self.0 {
            Shape::Polytope(polytope) => {
                let (set, projector) = &mut **polytope;
                projector.project_or_origin(set, point);
            }
            Shape::Ball { center, radius } => {
                let shrink = *radius / vector::distance(point, center);
                if shrink < 1.0 {
                    point.iter_mut().zip(center).for_each(|(x, c)| *x = *c + shrink * (*x - *c));
                }
            }
        }
    }
}

/// A box ([`Polytope::boxed`]), a polytope, or the whole space ([`Polytope::free`]).
impl From<Polytope> for ParameterSet {
    fn from(polytope: Polytope) -> Self {
        let projector = Projector::new(polytope.dimension());
        Self(Shape::Polytope(Box::new((polytope, projector))))
    }
}
