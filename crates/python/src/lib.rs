//! `trimtab._trimtab`, the private extension module of the Python package.
//!
//! It converts arguments and results. The public classes, with their keywords and docstrings, are
//! in `trimtab/`. Set-up goes through `problem-io`, so defaults and errors are the command's;
//! steps and online updates call the controllers directly.
#![cfg(feature = "extension")]

mod array;
mod comparison;
mod custom_controller;
mod document;
mod equations;
mod error;
mod identification;
mod json;
mod online_mpc;
mod output_feedback;
mod smooth_cost;
mod state_feedback;
mod step;
mod task;

#[pyo3::pymodule]
mod _trimtab {
    #[pymodule_export]
    use crate::comparison::{compare, list_kinds, merge};
    #[pymodule_export]
    use crate::document::Document;
    #[pymodule_export]
    use crate::equations::{compute_average_cost, discretize, dlqr, solve_dare, solve_lyapunov};
    #[pymodule_export]
    use crate::identification::{identify_arrays, identify_logs};
    #[pymodule_export]
    use crate::online_mpc::Mpc;
    #[pymodule_export]
    use crate::output_feedback::OutputController;
    #[pymodule_export]
    use crate::state_feedback::Adaptive;
    #[pymodule_export]
    use crate::step::{MpcStep, Plan, Step};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

// Python aligns its objects to two words, so a class must box any value with SIMD fields.
const _: () = {
    let max_alignment = 2 * size_of::<usize>();
    assert!(align_of::<document::Document>() <= max_alignment);
    assert!(align_of::<online_mpc::Mpc>() <= max_alignment);
    assert!(align_of::<output_feedback::OutputController>() <= max_alignment);
    assert!(align_of::<state_feedback::Adaptive>() <= max_alignment);
};
