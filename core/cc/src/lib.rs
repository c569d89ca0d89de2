//! `retake cc`: turns a compiler's command line into one that also builds for fuzzing.

mod command_line;
mod harness;
mod link_line;

use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use command_line::{CommandLine, expand_response_files, without_linker_options};
use regex::bytes::Regex;
use tempfile::NamedTempFile;

/// Why the compiler did not run.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Error {
    #[error("cannot start {program}: {cause}")]
    CannotStart { program: String, cause: std::io::Error },
    #[error("the compiler cannot build the `main` of a harness")]
    NoMain,
    #[error("cannot write a temporary file: {0}")]
    Temporary(#[from] std::io::Error),
}

type Result<T> = std::result::Result<T, Error>;

const ALWAYS: &[&str] = &["-fno-omit-frame-pointer", "-fno-lto"];
const COMPILING: &[&str] = &[
    "-g",
    "-U_FORTIFY_SOURCE",
    "-fsanitize-coverage=trace-pc,trace-cmp",
    "-fno-optimize-sibling-calls",
    // Expanded in line, these would hide their operands.
    "-fno-builtin-memcmp",
    "-fno-builtin-bcmp",
    "-fno-builtin-strcmp",
    "-fno-builtin-strncmp",
    "-fno-builtin-strcasecmp",
    "-fno-builtin-strncasecmp",
    "-fno-builtin-strstr",
    // An optimiser drops the writes to a block that is then only freed, the bad ones too.
    "-fno-builtin-free",
];
/// Each of these passes lets gcc change a function's parameters, or assume what its callers pass.
const GCC_KEEP_SIGNATURES: &[&str] = &[
    "-fno-partial-inlining",
    "-fno-ipa-cp",
    "-fno-ipa-sra",
    "-fno-ipa-ra",
    "-fno-ipa-icf",
    "-fno-ipa-vrp",
    "-fno-ipa-bit-cp",
    "-fno-ipa-pure-const",
    "-fno-ipa-reference",
];
/// With the version of gcc that brought each.
const GCC_KEEP_SIGNATURES_SINCE: &[(u32, &str)] = &[(9, "-fno-ipa-stack-alignment"), (11, "-fno-ipa-modref")];
/// With the version of clang from which each is needed.
const CLANG_SINCE: &[(u32, &[&str])] = &[
    // A verdict asks whether a run has come to the block of a crash, so every block must count itself.
    (5, &["-fsanitize-coverage=no-prune"]),
    // A local variable that is proved safe gets no red zone, and would then seem to run on into its neighbours.
    (15, &["-mllvm", "-asan-use-stack-safety=0"]),
    // Otherwise only some instructions of a line are marked as places to stop.
    (22, &["-gno-key-instructions"]),
];

/// These would strip the debug info, keep ASan or the agent from loading, or hide overflows from ASan.
const DROPPED: &[&str] =
    &["-s", "-static", "-static-pie", "-fhardened", "-gsplit-dwarf", "-gsplit-dwarf=split", "-gsplit-dwarf=single"];
/// Folding would make one function of ASan's empty hooks, which retake writes over.
const DROPPED_FOR_LINKER: &[&[&str]] =
    &[&["-s"], &["--strip-all"], &["-S"], &["--strip-debug"], &["--icf=all"], &["--icf=safe"], &["--icf", "all"]];
/// clang leaves ASan's symbols for the program to bring.
const DROPPED_FOR_CLANG_LIBRARIES: &[&[&str]] =
    &[&["--no-undefined"], &["-no-undefined"], &["-z", "defs"], &["-zdefs"]];
enum Family {
    Gcc { version: u32 },
    Clang { version: u32 },
}

/// A compiler, perhaps behind a launcher such as ccache.
pub struct Compiler(pub Vec<String>);

impl Compiler {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    fn cannot_start(&self, cause: std::io::Error) -> Error {
        Error::CannotStart { program: (&self.0[0]).into(), cause }
    }

    /// The name of a compiler says little: `cc` may be either.
    fn family(&self) -> Result<Family> {
        let output =
            self.command().args(["-dM", "-E", "-x", "c", "/dev/null"]).output().map_err(|e| self.cannot_start(e))?;
        let macros = String::from_utf8_lossy(&output.stdout);
        let number = |name: &str| {
            macros.lines().find_map(|line| line.strip_prefix("#define ")?.strip_prefix(name)?.trim().parse().ok())
        };
        Ok(match number("__clang_major__") {
            Some(version) => Family::Clang { version },
            None => Family::Gcc { version: number("__GNUC__").unwrap_or(0) },
        })
    }

    /// Runs it with these arguments, changed so that what it builds can be fuzzed.
    pub fn run(&self, given: &[OsString]) -> Result<ExitStatus> {
        let expanded = expand_response_files(given, 0);
        let line = CommandLine::read(&expanded);
        let mut command = self.command();
        if line.inputs.is_empty() {
            return command.args(given).status().map_err(|cause| self.cannot_start(cause));
        }
        let family = self.family()?;
        let is_clang = matches!(family, Family::Clang { .. });
        let for_clang = if is_clang && line.has("-shared") { DROPPED_FOR_CLANG_LIBRARIES } else { &[] };
        let mut kept = without_linker_options(&expanded, &[DROPPED_FOR_LINKER, for_clang].concat());
        kept.retain(|argument| !DROPPED.iter().any(|flag| argument == flag));
        let is_harness = harness::take_requests(&mut kept) && line.links() && !line.has("-shared");
        let main = is_harness.then(|| harness::main_object(self)?.ok_or(Error::NoMain)).transpose()?;
        // Before the archives, one of which may hold the harness.
        command.args(main.iter().map(|(_, object)| object));
        command.args(&kept).args(ALWAYS);
        // Whoever says anything of UBSan gets just what they say, with its own runtime.
        let checks_bounds = !["undefined", "bounds", "=all"]
            .iter()
            .any(|name| line.mentions("-fsanitize=", name) || line.mentions("-fno-sanitize=", name));
        if !line.has("-r") {
            command.arg("-fsanitize=address");
        }
        if is_clang {
            command.arg("-Qunused-arguments");
        }
        if line.compiles() {
            command.args(COMPILING).args(self.optimiser_flags(&line, &family));
            // Otherwise it only declares a class that a shared library defines, such as `std::string`.
            if is_clang && line.has_cxx() {
                command.arg("-fstandalone-debug");
            }
            if checks_bounds {
                command.arg(if is_clang { "-fsanitize=array-bounds" } else { "-fsanitize=bounds" });
            }
            if let Family::Clang { version } = family {
                command.args(CLANG_SINCE.iter().filter(|(since, _)| version >= *since).flat_map(|(_, flags)| *flags));
            }
            // What is passed straight to the preprocessor comes after every plain -U.
            if line.mentions("-Wp,", "_FORTIFY_SOURCE") || line.mentions("-Xpreprocessor", "_FORTIFY_SOURCE") {
                command.arg("-Wp,-U_FORTIFY_SOURCE");
            }
        }
        // Unoptimised code has room for a jump anyway, and the padding would hide its prologue from gdb.
        // With C++, gcc before 13 lists the padding of functions that the linker drops, which then fails.
        if line.compiles() && line.optimises() && (is_clang || !line.has_cxx()) {
            command.arg("-fpatchable-function-entry=5");
        }
        let mut objects = Vec::new();
        if line.links() {
            objects.push(temporary_object(retake_agent::HOOKS_OBJECT)?);
            if !["undefined", "bounds"].iter().any(|name| line.mentions("-fsanitize=", name)) {
                command.arg("-Wl,--defsym=__ubsan_handle_out_of_bounds=__retake_out_of_bounds");
            }
            if !line.has("-shared") {
                objects.push(temporary_object(&link_line::note(&line, &self.0, &kept))?);
                command.arg("-Wl,--defsym=__lsan_default_options=__retake_leak_options");
            }
            command.args(["-x", "none"]).args(objects.iter().map(NamedTempFile::path));
        }
        command.status().map_err(|cause| self.cannot_start(cause))
    }

    /// Keeps every function out of line, with the signature that its source gives it.
    fn optimiser_flags(&self, line: &CommandLine, family: &Family) -> Vec<&'static str> {
        if !line.optimises() {
            return Vec::new();
        }
        // A C99 inline definition may have no external one anywhere, and then links only because it is inlined.
        let must_inline = !line.has_cxx() && self.has_inline_definition(line);
        match family {
            Family::Clang { .. } if must_inline => vec![
                "-finline-hint-functions",
                "-finstrument-functions",
                "-Dinline=inline __attribute__((no_instrument_function))",
                "-D__inline=__inline __attribute__((no_instrument_function))",
                "-D__inline__=__inline__ __attribute__((no_instrument_function))",
            ],
            // The address of an inline method of the C++ library may be defined nowhere.
            Family::Clang { .. } if line.has_cxx() => vec!["-fno-inline"],
            // Taking each function's address for this is what keeps its signature.
            Family::Clang { .. } => vec!["-fno-inline", "-finstrument-functions"],
            Family::Gcc { version } => {
                let only_marked =
                    ["-fno-inline-functions", "-fno-inline-small-functions", "-fno-inline-functions-called-once"];
                let newer =
                    GCC_KEEP_SIGNATURES_SINCE.iter().filter(|(since, _)| version >= since).map(|&(_, flag)| flag);
                let inlining = if must_inline { &only_marked[..] } else { &["-fno-inline"] };
                // What is no longer inlined must not fail a build that has -Winline -Werror.
                inlining.iter().chain(&["-Wno-inline"]).chain(GCC_KEEP_SIGNATURES).copied().chain(newer).collect()
            }
        }
    }

    fn has_inline_definition(&self, line: &CommandLine) -> bool {
        let mut command = self.command();
        command.args(line.preprocessor_arguments()).args(["-E", "-P", "-w"]).stdin(Stdio::null()).stderr(Stdio::null());
        command.output().is_ok_and(|output| has_inline_definition(&output.stdout))
    }
}

fn temporary_object(contents: &[u8]) -> Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("retake-hooks-").suffix(".o").tempfile()?;
    file.write_all(contents)?;
    Ok(file)
}

/// Whether preprocessed C declares a function `inline` and neither `static` nor `extern`.
fn has_inline_definition(source: &[u8]) -> bool {
    static INLINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(inline|__inline|__inline__)\s+\w").expect("valid"));
    static STORAGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)\b(static|extern|asm|__asm__)\b|""#).expect("valid"));
    source
        .split(|byte| b";{}".contains(byte))
        .any(|declaration| INLINE.is_match(declaration) && !STORAGE.is_match(declaration))
}

#[cfg(test)]
mod tests {
    use super::has_inline_definition;

    #[test]
    fn only_a_plain_inline_function_must_be_inlined() {
        assert!(has_inline_definition(b"int x; inline int twice(int n) { return 2 * n; }"));
        assert!(!has_inline_definition(b"static inline int twice(int n) { return 2 * n; }"));
        assert!(!has_inline_definition(b"extern __inline int atoi(const char *s) { return 0; } int inlined;"));
    }
}
