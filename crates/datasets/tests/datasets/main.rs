//! The crate through its public interface, on files that each test writes for itself.

mod benchmarks;
mod decoding;
mod demo;
mod folders;
mod prefetching;
mod reports;
mod sampling;
mod split_files;
mod support;
