//! A job's controller under state feedback or output feedback.

use mpc::{Mpc, OffsetFreeMpc};

use super::Job;
use crate::Result;

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "there is one per control loop")]
pub enum Feedback {
    State(Mpc),
    Output(OffsetFreeMpc),
}

impl Feedback {
    /// The controller for step 0, with the job's observer if it has one.
    pub fn new(job: &Job) -> Result<Self> {
        let mut mpc = job.build_controller()?;
        job.initial_input.iter().try_for_each(|input| mpc.set_previous_input(input))?;
        let Some(observer) = &job.observer else { return Ok(Self::State(mpc)) };
        let mut controller = OffsetFreeMpc::new(mpc, observer.filter.clone())?;
        for (constraint, &output) in job.bounded_outputs.iter().enumerate() {
            controller = controller.with_output_constraint(constraint, output)?;
        }
        Ok(Self::Output(controller))
    }

    pub fn mpc(&self) -> &Mpc {
        match self {
            Self::State(mpc) => mpc,
            Self::Output(controller) => controller.mpc(),
        }
    }

    pub fn mpc_mut(&mut self) -> &mut Mpc {
        match self {
            Self::State(mpc) => mpc,
            Self::Output(controller) => controller.mpc_mut(),
        }
    }
}
