//! The controller against Clarabel, closed forms and its documented guarantees.

mod allocation;
mod clarabel_oracle;
mod degenerate;
mod dense_qp;
mod offset_free;
mod outcomes;
mod random_case;
mod random_problems;
mod scaling;
mod setters;
mod validation;
