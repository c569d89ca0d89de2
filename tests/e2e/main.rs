//! Runs the real `retake` on small C programs, built by real compilers.

mod bad_input;
mod building;
mod calls;
mod isolation;
mod logs;
mod project;
mod values;
