//! Tests of placement: which GPUs, CPUs and memory each rank of a job gets.

mod allocation;
mod communicators;
mod cpus;
mod launchers;
mod meeting;
mod offers;
mod plans;
mod policies;
mod properties;
mod sharing;
mod warnings;
