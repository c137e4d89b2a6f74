//! Runs the Rust examples of the README and the manual.
#![cfg_attr(doctest, doc = include_str!("../../../README.md"))]
#![cfg_attr(doctest, doc = include_str!("../../real-plants.md"))]
#![cfg_attr(doctest, doc = include_str!("../../adaptive.md"))]
#![cfg_attr(doctest, doc = include_str!("../../mpc.md"))]
#![cfg_attr(doctest, doc = include_str!("../../identification.md"))]
