//! Runs the real `retake` on small C programs, built by real compilers.

mod bad_input;
mod building;
mod calls;
mod debuggers;
mod dedup;
mod isolation;
mod logs;
mod project;
mod repl;
mod timeline;
mod values;
