//! The recorded cases of tests/cases, run on the program and the machines of tests/machines.

mod launches;
mod locality;
mod masks;
mod mistakes;
mod plans;
mod runner;
