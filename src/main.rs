//! The `retake` command: arguments, wiring and display.

mod commands;
mod interrupt;
mod progress;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Find memory bugs in C code through its own tests, and explain, debug and group crashes
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 nothing found, 1 a crash or hang, 2 retake could not do the job.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile like $RETAKE_CC (default: cc), adding debug info, ASan and coverage
    #[command(disable_help_flag = true)]
    Cc,
    /// The same for $RETAKE_CXX (default: c++), for projects that have some C++ or link with it
    #[command(name = "c++", disable_help_flag = true)]
    Cxx,
    /// List a program's functions, and say why any cannot be fuzzed
    List(commands::list::Arguments),
    /// Run a library's tests, and try their calls again with edited arguments, files and orders
    Fuzz(Box<commands::fuzz::Arguments>),
    /// Show a log's call, its edits and its report
    Show(commands::show::Arguments),
    /// Run logs again, or every finding of an output folder
    Replay(commands::replay::Arguments),
    /// Find the fewest and plainest edits with the same crash
    Minimize(commands::minimize::Arguments),
    /// Print a log as a C test that needs no retake
    Export(commands::target::OneLog),
    /// Show the line coverage of a corpus
    Cov(commands::cov::Arguments),
    /// Write one page on an output folder: findings, assumptions, skipped functions and coverage
    Report(commands::report::Arguments),
    /// Learn a program's input tokens, and valid inputs, from nothing
    Learn(commands::fuzz::Common),
    /// Print the skeleton of a hook that repairs a function's arguments
    Hook(commands::hook::Arguments),
    /// Say why a command or a log crashes, and which lines may be to blame
    Explain(commands::explain::Arguments),
    /// Step through a command's run or a log's call, forwards and backwards, in a REPL
    Debug(commands::target::Target),
    /// Start gdb on a command's run or a log's call, able to go backwards
    Gdb(commands::gdb::Arguments),
    /// Serve a command's run or a log's call to gdb or lldb
    Serve(commands::serve::Arguments),
    /// Be an editor's debugger, over the Debug Adapter Protocol
    Dap,
    /// Record a log's call with rr, and open rr's replay at it
    Rr(commands::target::OneLog),
    /// Group crash reports into one bucket per bug, worst first
    Dedup(commands::dedup::Arguments),
    #[command(hide = true)]
    TraceInput(commands::dedup::tracing::Arguments),
    /// Find the bug in a built-in example, in ./retake-demo
    Demo,
    /// Say what this machine supports, and what to install
    Doctor,
    /// Print the script with which a shell completes retake's commands
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

/// How a command ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The work was done, and nothing was wrong.
    NothingFound = 0,
    /// There are findings, or the log has crashed.
    Found = 1,
    /// retake could not do the job.
    Failed = 2,
}

// The search makes and drops small buffers for every mutant.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A compiler's arguments are not retake's to parse.
    let given: Vec<_> = std::env::args_os().collect();
    let outcome = match given.get(1).and_then(|command| command.to_str()) {
        Some("cc") => commands::cc::run(&commands::cc::C, &given[2..]),
        Some("c++") => commands::cc::run(&commands::cc::CXX, &given[2..]),
        _ => run(Arguments::parse().command),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        terminal::error(&error.to_string());
        Status::Failed as u8
    }))
}

fn run(command: Command) -> anyhow::Result<u8> {
    let status = match command {
        Command::Cc | Command::Cxx => unreachable!("`main` runs the compiler"),
        Command::List(arguments) => commands::list::run(&arguments),
        Command::Fuzz(arguments) => commands::fuzz::run(&arguments),
        Command::Show(arguments) => commands::show::run(&arguments),
        Command::Replay(arguments) => commands::replay::run(&arguments),
        Command::Explain(arguments) => commands::explain::run(&arguments),
        Command::Debug(arguments) => commands::debug::run(&arguments),
        Command::Gdb(arguments) => commands::gdb::run(&arguments),
        Command::Serve(arguments) => commands::serve::run(&arguments),
        Command::Dap => retake_debugger::dap::serve().map(|()| Status::NothingFound),
        Command::Rr(arguments) => commands::rr::run(&arguments),
        Command::Dedup(arguments) => commands::dedup::run(&arguments),
        Command::TraceInput(arguments) => commands::dedup::tracing::run(&arguments),
        Command::Minimize(arguments) => commands::minimize::run(&arguments),
        Command::Export(arguments) => commands::export::run(&arguments),
        Command::Cov(arguments) => commands::cov::run(&arguments),
        Command::Report(arguments) => commands::report::run(&arguments),
        Command::Learn(arguments) => commands::learn::run(&arguments),
        Command::Hook(arguments) => commands::hook::run(&arguments),
        Command::Demo => commands::demo::run(),
        Command::Doctor => commands::doctor::run(),
        Command::Completions { shell } => commands::manual::completions(shell, Arguments::command()),
        Command::Man => commands::manual::man(Arguments::command()),
    };
    let status = status?;
    terminal::check_output().map(|()| status as u8)
}
