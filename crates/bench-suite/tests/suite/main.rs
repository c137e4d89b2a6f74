//! The simulator against closed forms and plain scalar versions.

mod episodes;
mod forecast;
mod instances;
mod lockstep;
mod physical;
mod regret;
mod statistics;
