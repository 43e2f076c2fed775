//! Runs the tool on the recorded cases in tests/cases and on the machines in tests/machines. docs/testing.md describes
//! both formats, and how to record a case.

mod launches;
mod locality;
mod masks;
mod mistakes;
mod plans;
mod runner;
