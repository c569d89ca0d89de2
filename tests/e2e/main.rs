//! Runs the real `retake` on small C programs, built by real compilers.

mod bad_input;
mod book;
mod building;
mod calls;
mod damaged;
mod debuggers;
mod dedup;
mod direction;
mod export;
mod faults;
mod input;
mod isolation;
mod layout;
mod logs;
mod many_functions;
mod output_folder;
mod project;
mod promises;
mod release;
mod repl;
mod steering;
mod timeline;
mod toolchains;
mod values;
mod verdicts;
