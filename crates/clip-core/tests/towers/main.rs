//! The towers against a plain forward pass, and loading against damaged files.

mod fast_paths;
mod loading;
mod plain;
mod torch_files;
