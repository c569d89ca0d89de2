//! The C library's functions that can be made to fail, with the errors that their man pages allow.

use nix::errno::Errno::{self, *};
use retake_agent::protocol::heap;

pub struct Rule {
    /// The first is what logs call it; the others are what headers may turn that into.
    pub names: &'static [&'static str],
    pub result: i64,
    /// The likeliest first.
    pub errors: &'static [Errno],
    /// Which argument, from 1, is a `FILE`, and which is a count of which it may do less; or 0.
    pub stream: u64,
    pub count: u64,
    pub heap: u64,
}

const fn fails(names: &'static [&'static str], result: i64, errors: &'static [Errno]) -> Rule {
    Rule { names, result, errors, stream: 0, count: 0, heap: heap::NOTHING }
}

const fn allocates(names: &'static [&'static str], heap: u64) -> Rule {
    Rule { heap, ..fails(names, 0, &[ENOMEM]) }
}

const fn transfers(
    names: &'static [&'static str],
    result: i64,
    errors: &'static [Errno],
    stream: u64,
    count: u64,
) -> Rule {
    Rule { stream, count, ..fails(names, result, errors) }
}

const OPENING: &[Errno] = &[EACCES, ENOENT, EMFILE];

pub const RULES: &[Rule] = &[
    allocates(&["malloc"], heap::MALLOC),
    allocates(&["calloc"], heap::CALLOC),
    allocates(&["realloc"], heap::REALLOC),
    allocates(&["strdup", "__strdup"], heap::STRDUP),
    allocates(&["strndup", "__strndup"], heap::STRDUP),
    allocates(&["reallocarray"], heap::NOTHING),
    allocates(&["aligned_alloc"], heap::NOTHING),
    Rule { heap: heap::FREE, ..fails(&["free"], 0, &[]) },
    fails(&["posix_memalign"], ENOMEM as i64, &[ENOMEM]),
    fails(&["asprintf", "__asprintf_chk"], -1, &[ENOMEM]),
    fails(&["vasprintf", "__vasprintf_chk"], -1, &[ENOMEM]),
    fails(&["mmap", "mmap64"], -1, &[ENOMEM]),
    fails(&["fopen", "fopen64"], 0, OPENING),
    fails(&["fdopen"], 0, &[ENOMEM]),
    fails(&["tmpfile", "tmpfile64"], 0, &[EMFILE]),
    fails(&["fclose"], -1, &[EIO]),
    fails(&["fseek", "fseeko", "fseeko64"], -1, &[ESPIPE]),
    fails(&["ftell", "ftello", "ftello64"], -1, &[ESPIPE]),
    transfers(&["fread"], 0, &[EIO], 4, 0),
    transfers(&["fwrite"], 0, &[ENOSPC], 4, 3),
    transfers(&["fgets"], 0, &[EIO], 3, 0),
    transfers(&["fputs"], -1, &[ENOSPC], 2, 0),
    transfers(&["fflush"], -1, &[ENOSPC], 1, 0),
    transfers(&["getline"], -1, &[ENOMEM], 3, 0),
    transfers(&["getdelim", "__getdelim"], -1, &[ENOMEM], 4, 0),
    fails(&["open", "open64", "__open_2", "__open64_2"], -1, OPENING),
    fails(&["openat", "openat64"], -1, OPENING),
    fails(&["mkstemp", "mkstemp64", "mkstemps", "mkstemps64"], -1, &[EMFILE]),
    fails(&["opendir"], 0, OPENING),
    fails(&["close"], -1, &[EIO]),
    transfers(&["read", "__read_chk"], -1, &[EIO, EINTR], 0, 3),
    transfers(&["pread", "pread64"], -1, &[EIO, EINTR], 0, 3),
    transfers(&["write"], -1, &[ENOSPC, EINTR], 0, 3),
    transfers(&["pwrite", "pwrite64"], -1, &[ENOSPC, EINTR], 0, 3),
    fails(&["lseek", "lseek64"], -1, &[ESPIPE]),
    fails(&["stat", "stat64"], -1, &[EACCES, ENOENT]),
    fails(&["lstat", "lstat64"], -1, &[EACCES, ENOENT]),
    fails(&["fstat", "fstat64"], -1, &[ENOMEM]),
    fails(&["fsync"], -1, &[EIO]),
    fails(&["ftruncate", "ftruncate64"], -1, &[EIO]),
    fails(&["rename"], -1, &[EACCES]),
    fails(&["unlink"], -1, &[EACCES]),
    fails(&["mkdir"], -1, &[EACCES]),
    fails(&["realpath", "__realpath_chk"], 0, &[EACCES]),
    fails(&["getcwd"], 0, &[ENOENT]),
    fails(&["dup"], -1, &[EMFILE]),
    fails(&["pipe"], -1, &[EMFILE]),
    fails(&["socket"], -1, &[EMFILE]),
    fails(&["socketpair"], -1, &[EMFILE]),
    fails(&["bind"], -1, &[EADDRINUSE]),
    fails(&["listen"], -1, &[EADDRINUSE]),
    fails(&["connect"], -1, &[ECONNREFUSED, ETIMEDOUT]),
    fails(&["accept"], -1, &[ECONNABORTED, EMFILE]),
    transfers(&["send"], -1, &[ECONNRESET, EINTR], 0, 3),
    transfers(&["recv", "__recv_chk"], -1, &[ECONNREFUSED, EINTR], 0, 3),
    fails(&["sendto"], -1, &[ECONNRESET]),
    fails(&["recvfrom"], -1, &[ECONNREFUSED]),
];
