//! `retake cc`: turns a compiler's command line into one that also builds for fuzzing.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Why the compiler did not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start {program}: {cause}")]
    CannotStart { program: String, cause: std::io::Error },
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
/// These would strip the debug info, or keep ASan or the agent from loading.
const DROPPED: &[&str] =
    &["-s", "-Wl,-s", "-Wl,--strip-all", "-Wl,-S", "-Wl,--strip-debug", "-static", "-static-pie", "-gsplit-dwarf"];
/// clang leaves ASan's symbols for the program to bring.
const DROPPED_FOR_CLANG_LIBRARIES: &[&str] = &["-Wl,--no-undefined", "-Wl,-no-undefined", "-Wl,-z,defs"];
const CXX_ENDINGS: &[&str] = &[".cc", ".cpp", ".cxx", ".c++", ".C"];
const TAKE_A_VALUE: &[&str] = &[
    "-o",
    "-x",
    "-I",
    "-L",
    "-D",
    "-U",
    "-l",
    "-T",
    "-u",
    "-z",
    "-e",
    "-B",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-include",
    "-imacros",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-isysroot",
    "-iprefix",
    "-Xlinker",
    "-Xassembler",
    "-Xpreprocessor",
    "-Xclang",
    "-mllvm",
    "-target",
    "--param",
    "--sysroot",
];

enum Family {
    Gcc { version: u32 },
    Clang,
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
        let version = macros.lines().find_map(|line| line.strip_prefix("#define __GNUC__ ")?.parse().ok()).unwrap_or(0);
        Ok(if macros.contains("#define __clang__ ") { Family::Clang } else { Family::Gcc { version } })
    }

    pub fn run(&self, given: &[OsString]) -> Result<ExitStatus> {
        let job = Job::read(given);
        let mut command = self.command();
        if job.inputs.is_empty() {
            return command.args(given).status().map_err(|cause| self.cannot_start(cause));
        }
        let family = self.family()?;
        let is_clang = matches!(family, Family::Clang);
        let is_dropped = |argument: &&OsString| {
            let among = |list: &[&str]| list.iter().any(|flag| *argument == flag);
            among(DROPPED) || (is_clang && job.has("-shared") && among(DROPPED_FOR_CLANG_LIBRARIES))
        };
        command.args(given.iter().filter(|argument| !is_dropped(argument))).args(ALWAYS);
        if !job.has("-r") {
            command.arg("-fsanitize=address");
        }
        if is_clang {
            command.arg("-Qunused-arguments");
        }
        if job.compiles() {
            command.args(COMPILING).args(self.optimiser_flags(&job, &family));
        }
        // Unoptimised code has room for a jump anyway, and the padding would hide its prologue from gdb.
        if job.compiles() && job.optimises() {
            command.arg("-fpatchable-function-entry=5");
        }
        let mut hooks = None;
        if job.links() {
            let file = hooks.insert(tempfile::Builder::new().prefix("retake-hooks-").suffix(".o").tempfile()?);
            file.write_all(retake_agent::HOOKS_OBJECT)?;
            command.args(["-x", "none"]).arg(file.path());
            if !job.has("-shared") {
                command.arg("-Wl,--defsym=__lsan_default_options=__retake_leak_options");
            }
        }
        command.status().map_err(|cause| self.cannot_start(cause))
    }

    /// Keeps every function out of line, with the signature that its source gives it.
    fn optimiser_flags(&self, job: &Job, family: &Family) -> Vec<&'static str> {
        if !job.optimises() {
            return Vec::new();
        }
        // A C99 inline definition may have no external one anywhere, and then links only because it is inlined.
        let must_inline = !job.has_cxx() && self.has_inline_definition(job);
        match family {
            Family::Clang if must_inline => vec![
                "-finline-hint-functions",
                "-finstrument-functions",
                "-Dinline=inline __attribute__((no_instrument_function))",
                "-D__inline=__inline __attribute__((no_instrument_function))",
                "-D__inline__=__inline__ __attribute__((no_instrument_function))",
            ],
            // Taking each function's address for this is what keeps its signature.
            Family::Clang => vec!["-fno-inline", "-finstrument-functions"],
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

    fn has_inline_definition(&self, job: &Job) -> bool {
        let mut command = self.command();
        command.args(job.preprocessor_arguments()).args(["-E", "-P", "-w"]).stdin(Stdio::null()).stderr(Stdio::null());
        command.output().is_ok_and(|output| has_inline_definition(&output.stdout))
    }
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

/// What a command line asks for.
struct Job<'a> {
    /// Each with its value, if that is the next argument.
    options: Vec<&'a [OsString]>,
    inputs: Vec<&'a OsStr>,
}

impl<'a> Job<'a> {
    fn read(mut rest: &'a [OsString]) -> Self {
        let mut job = Self { options: Vec::new(), inputs: Vec::new() };
        while let Some(first) = rest.first() {
            let count = if TAKE_A_VALUE.iter().any(|option| first == option) { rest.len().min(2) } else { 1 };
            if first.as_encoded_bytes().starts_with(b"-") && first != "-" {
                job.options.push(&rest[..count]);
            } else {
                job.inputs.push(first);
            }
            rest = &rest[count..];
        }
        job
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given[0] == option)
    }

    fn sources(&self) -> impl Iterator<Item = &&OsStr> {
        self.inputs.iter().filter(|input| {
            let name = input.to_string_lossy();
            let has_language = self.options.iter().any(|option| option[0].as_encoded_bytes().starts_with(b"-x"));
            // A response file may hold anything.
            has_language
                || name.starts_with('@')
                || [".c", ".i", ".h"].iter().chain(CXX_ENDINGS).any(|end| name.ends_with(end))
        })
    }

    fn has_cxx(&self) -> bool {
        self.inputs.iter().any(|input| CXX_ENDINGS.iter().any(|end| input.as_encoded_bytes().ends_with(end.as_bytes())))
    }

    fn compiles(&self) -> bool {
        self.sources().next().is_some()
    }

    fn links(&self) -> bool {
        let only_headers = self.inputs.iter().all(|input| input.as_encoded_bytes().ends_with(b".h"));
        !only_headers && !["-c", "-S", "-E", "-M", "-MM", "-r", "-fsyntax-only"].iter().any(|option| self.has(option))
    }

    fn optimises(&self) -> bool {
        let level = self.options.iter().rev().find(|option| option[0].as_encoded_bytes().starts_with(b"-O"));
        level.is_some_and(|level| level[0] != "-O0") && !self.has("-E")
    }

    /// The same command, less whatever makes it write a file.
    fn preprocessor_arguments(&self) -> impl Iterator<Item = &OsStr> {
        let writes = |option: &[OsString]| {
            ["-o", "-M", "-Wp,-M", "-save-temps"]
                .iter()
                .any(|start| option[0].as_encoded_bytes().starts_with(start.as_bytes()))
        };
        let options =
            self.options.iter().filter(move |option| !writes(option) && option[0] != "-c" && option[0] != "-S");
        options.flat_map(|option| option.iter().map(OsString::as_os_str)).chain(self.sources().copied())
    }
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
