//! One frame of a stack, and whether it is the user's code.

use std::fmt;
use std::path::{Path, PathBuf};

/// Stands in retake's own reports between the fuzzed function and its real caller.
pub const CALL_MARKER: &str = "<retake>";

/// Starts the line of retake's own reports that names the innermost functions which cannot return.
pub const NEVER_RETURN: &str = "These never return: ";

/// One line of a stack trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// As the report spells it.
    pub function: Option<String>,
    /// The path of the source file.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
    /// The path of the binary.
    pub module: Option<String>,
    /// Within the module.
    pub offset: Option<u64>,
    /// That binary's build id, in hex.
    pub build_id: Option<String>,
    /// Whether its code has been seen to have no way back to its caller.
    pub never_returns: bool,
}

/// Patterns for further frames to drop. `*` stands for any text.
#[derive(Clone, Default)]
pub struct Ignored(pub Vec<String>);

const RUNTIME_FUNCTION_STARTS: &[&str] = &[
    "__asan",
    "__lsan",
    "__msan",
    "__tsan",
    "__ubsan",
    "__hwasan",
    "__sanitizer",
    "__interceptor_",
    "___interceptor_",
    "__interception",
    "__libc_",
    "__gi_",
    "__pthread_",
    "__assert",
    "__stack_chk",
    "__fortify",
    "__chk_fail",
    "__cxa_",
    "__cxx",
    "_io_",
    "_int_",
    "_dl_",
    "_unwind_",
    "__mem",
    "__str",
    "__wcs",
    "__vf",
    "__vs",
    "__printf",
    "__isoc",
    "__restore_rt",
    "std::",
    "__gnu_cxx::",
    "fuzzer::",
    "operator new",
    "operator delete",
    "<signal handler",
    "__cyg_profile",
];
const RUNTIME_FUNCTIONS: &[&str] = &[
    "_start",
    "start_thread",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "abort",
    "raise",
    "gsignal",
    "pthread_kill",
    "malloc_printerr",
    "printf_common",
    "asan_thread_start",
];
/// Interceptors go by these names. A user's own function of such a name has a source line, and stays.
const LIBRARY_FUNCTION_STARTS: &[&str] =
    &["mem", "str", "wcs", "pthread_", "bcmp", "bzero", "qsort", "aligned_alloc", "posix_memalign"];
const LIBRARY_FUNCTION_ENDS: &[&str] =
    &["alloc", "free", "printf", "scanf", "read", "write", "puts", "gets", "sleep", "atoi", "atol"];
const RUNTIME_PATHS: &[&str] = &[
    "libsanitizer/",
    "compiler-rt/",
    "sanitizer_common",
    "sysdeps/",
    "/glibc",
    "vg_replace_",
    "\\Tools\\MSVC\\",
    "\\vctools\\",
    "\\Windows Kits\\",
    "compiler-rt\\",
    "/usr/include/",
    "/include/c++/",
    "nptl/",
    "libstdc++-v3/",
    "csu/",
    "./stdlib/",
    "./string/",
    "./malloc/",
    "./libio/",
    "./stdio-common/",
    "./assert/",
    "./debug/",
    "./elf/",
];
const RUNTIME_MODULES: &[&str] = &[
    "libc.so",
    "libc-2",
    "libm.so",
    "libpthread",
    "ld-linux",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libasan",
    "liblsan",
    "libtsan",
    "libubsan",
    "libclang_rt",
    "linux-vdso",
    "vgpreload_",
    "libsystem_",
    "clang_rt.",
    "ntdll.",
    "KERNEL32.",
    "ucrtbase",
];

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn starts_like(text: &str, start: &str) -> bool {
    text.as_bytes().get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

impl Frame {
    /// The function without what differs between compilers: return type, parameters, template arguments, and the
    /// suffix of an optimiser's clone.
    pub fn plain_function(&self) -> Option<String> {
        let function = self.function.as_deref()?;
        if function == CALL_MARKER || function.starts_with("operator") || function.starts_with('<') {
            return Some(function.to_owned());
        }
        let (mut plain, mut depth) = (String::new(), 0u32);
        for character in function.replace("(anonymous namespace)::", "").chars() {
            match character {
                '<' | '(' | '[' => depth += 1,
                '>' | ')' | ']' => depth = depth.saturating_sub(1),
                _ if depth == 0 => plain.push(character),
                _ => {}
            }
        }
        let name = plain.split(' ').rfind(|word| !word.is_empty() && !matches!(*word, "const" | "&"))?;
        name.split('.').next().map(str::to_owned)
    }

    /// The last part of `file`.
    pub fn file_name(&self) -> Option<&str> {
        self.file.as_deref().map(base_name)
    }

    /// The source file on this machine: at its own path, or at the end of that below the current folder. A report
    /// can name any file, so only sources count.
    pub fn source_here(&self) -> Option<PathBuf> {
        const ENDINGS: [&str; 12] = ["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "inc", "y", "l", "rs"];
        const MAX_BYTES: u64 = 64 << 20;
        let path = Path::new(self.file.as_ref()?);
        path.extension().filter(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))?;
        let endings = (0..path.iter().count()).map(|skipped| path.iter().skip(skipped).collect::<PathBuf>());
        // retake's own reports have paths from the project's root, and are often read in a build folder below it.
        let from_above =
            ["..", "../.."].into_iter().filter(|_| path.is_relative()).map(|above| Path::new(above).join(path));
        endings
            .chain(from_above)
            .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES))
    }

    /// The last part of `module`.
    pub fn module_name(&self) -> Option<&str> {
        self.module.as_deref().map(base_name)
    }

    /// Whether it is where retake has made the edited call.
    pub fn is_marker(&self) -> bool {
        self.function.as_deref() == Some(CALL_MARKER)
    }

    /// Whether it belongs to a sanitizer, a fuzzer, or the C or C++ library, or says nothing at all.
    pub fn is_runtime(&self) -> bool {
        if self.function.is_none() && self.file.is_none() && self.offset.is_none() {
            return true;
        }
        // A user's project may have a folder such as `string` too, but only glibc's paths are relative like this.
        let in_runtime_file = |file: &str| {
            RUNTIME_PATHS.iter().any(|part| {
                if let Some(folder) = part.strip_prefix("./") {
                    file.strip_prefix(folder).unwrap_or(file).starts_with(part)
                } else {
                    file.contains(part)
                }
            })
        };
        let function = self.plain_function().unwrap_or_default();
        let is_library_name = || {
            LIBRARY_FUNCTION_STARTS.iter().any(|start| {
                function.starts_with(start) && (start.len() > 3 || (function.len() < 12 && !function.contains('_')))
            }) || LIBRARY_FUNCTION_ENDS.iter().any(|end| {
                function.strip_suffix(end).is_some_and(|start| start.len() <= 3 && !start.contains(['x', '_']))
            })
        };
        RUNTIME_FUNCTION_STARTS.iter().any(|start| starts_like(&function, start))
            || (function.starts_with("__") && function.ends_with("_chk"))
            || RUNTIME_FUNCTIONS.contains(&function.as_str())
            || self.file.as_deref().is_some_and(in_runtime_file)
            || self.module_name().is_some_and(|module| RUNTIME_MODULES.iter().any(|start| module.starts_with(start)))
            || (self.line.is_none() && is_library_name())
    }
}

impl Ignored {
    /// Whether the user has said that this frame does not count.
    pub fn covers(&self, frame: &Frame) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let function = frame.plain_function();
        let names = [function.as_deref(), frame.file.as_deref(), frame.file_name(), frame.module_name()];
        self.0.iter().any(|pattern| names.iter().flatten().any(|name| wildmatch::WildMatch::new(pattern).matches(name)))
    }

    /// The user's frames, innermost first. In retake's own reports they end at the fuzzed function.
    pub fn own<'a>(&self, stack: &'a [Frame]) -> impl Iterator<Item = &'a Frame> {
        // A handler that raises its signal again is not where the error is. One that crashes by itself is.
        let is_handlers_call = |frame: &Frame| {
            frame.function.as_deref().is_some_and(|name| name.starts_with("<signal handler") || name == "__restore_rt")
        };
        let handler = stack.iter().position(is_handlers_call).filter(|_| stack[0].is_runtime());
        let stack = &stack[handler.unwrap_or(0)..];
        // A runtime that is linked into the program has helpers of any name, but they lie above a known entry of it.
        let leading =
            stack.iter().take_while(|frame| !frame.is_marker() && (frame.line.is_none() || frame.is_runtime()));
        let is_sanitizer = |frame: &Frame| {
            frame.function.as_deref().is_some_and(|name| name.contains("san_") && name.starts_with("__"))
        };
        let inside = leading.enumerate().filter(|(_, frame)| is_sanitizer(frame)).last().map_or(0, |(depth, _)| depth);
        stack[inside..]
            .iter()
            .take_while(|frame| !frame.is_marker())
            .filter(|frame| !frame.is_runtime() && !self.covers(frame))
    }
}

/// `parse_string cJSON.c:787`, or as much of that as is known.
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let place = match (self.file_name(), self.line, self.module_name(), self.offset) {
            (Some(file), Some(line), ..) => Some(format!("{file}:{line}")),
            (Some(file), ..) => Some(file.to_owned()),
            (.., Some(module), Some(offset)) if self.function.is_none() => Some(format!("{module}+{offset:#x}")),
            _ => None,
        };
        let parts: Vec<_> = self.plain_function().into_iter().chain(place).collect();
        formatter.pad(&if parts.is_empty() { "?".to_owned() } else { parts.join(" ") })
    }
}
