//! Each part of the crate against a closed form, a brute-force version or its defining property.

mod families;
mod oracle;
mod projection;
mod riccati;
mod units;
mod validation;
