//! Physical plants with faults and drifts.

use std::sync::Arc;

use bench_suite::{Instance, Machine, Physical};
use lqr_core::{Cost, GainSchedule, Matrix, Rng};
use serde::{Deserialize, Serialize};

use super::{Environment, InstanceKind};
use crate::Result;

fn build_environment(physical: Physical, steps: u64) -> Result<Environment> {
    let (n, m) = physical.draw(steps, &mut Rng::new(0))?.first().b().shape();
    let gains = Some(GainSchedule::constant(physical.machine.gain()?)?);
    Ok(Environment {
        instance: Arc::new(physical),
        cost: Cost::identity(n, m),
        noise: Matrix::identity(n),
        gains,
    })
}

macro_rules! define_physical_instances {
    ($($kind:ident $name:literal $description:literal)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $kind {
            fault: f64,
            fault_at: f64,
            drift: f64,
        }

        impl Default for $kind {
            fn default() -> Self {
                Self { fault: 0.0, fault_at: 0.5, drift: 0.0 }
            }
        }

        impl InstanceKind for $kind {
            const NAME: &str = $name;
            const DESCRIPTION: &str = $description;

            fn build_environment(&self, steps: u64) -> Result<Environment> {
                let Self { fault, fault_at, drift } = *self;
                build_environment(Physical { machine: Machine::$kind, fault, fault_at, drift }, steps)
            }
        }
    )*};
}

define_physical_instances! {
    CartPole "cart-pole" "a pendulum upright on a cart; `fault` = 1 loads the cart, `drift` = 1 wears the rail"
    DcMotor "dc-motor" "a motor that positions a load; `fault` = 1 quadruples the inertia, `drift` = 1 warms it by 80 K"
    Tanks "tanks" "three tanks with two pumps; `fault` = 1 blocks a pump and opens a leak, `drift` = 1 fouls the pipes"
    Quadrotor "quadrotor" "hovering in a plane; `fault` = 1 damages a rotor, `drift` = 1 drains the battery"
    Building "building" "two heated rooms; `fault` = 1 opens a window, `drift` = 1 halves the heaters' output"
    Car "car" "keeping a lane; `fault` = 1 takes 40% of the tyres' stiffness, `drift` = 1 speeds up from 18 to 30 m/s"
}
