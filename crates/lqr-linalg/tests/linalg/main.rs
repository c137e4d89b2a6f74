//! Each part of the crate against a closed form, a naive version or its defining property.

mod matrix;
mod random;
