//! Tests of the command-line tool as a whole (usage, options and input limits), and of its commands `check` and `ps`.
//! The other commands are tested with their topics.

mod check;
mod check_properties;
mod input_limits;
mod node_variable;
mod options;
mod processes;
mod usage;
