//! What the names of parameters, fields and types say about their use.

/// A name's words in lower case: `srcLen`, `src_len` and `srclen` all give `src` and `len`.
fn words(name: &str) -> Vec<String> {
    const GLUED: [&str; 12] =
        ["length", "count", "bytes", "size", "len", "siz", "cnt", "sz", "pos", "offset", "idx", "index"];
    let mut spaced = String::new();
    for (before, letter) in std::iter::once('_').chain(name.chars()).zip(name.chars()) {
        if (before.is_lowercase() && letter.is_uppercase()) || (before.is_alphabetic() && letter.is_ascii_digit()) {
            spaced.push('_');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    let split = |word: &str| match GLUED.iter().find_map(|suffix| Some((word.strip_suffix(suffix)?, suffix))) {
        Some((stem, suffix)) if !["ac", "dis", "re", "fal", "sto", "swol"].contains(&stem) => {
            vec![stem.to_owned(), (*suffix).to_owned()]
        }
        _ => vec![word.to_owned()],
    };
    spaced.split('_').flat_map(split).filter(|word| !word.is_empty()).collect()
}

fn has_word(name: &str, vocabulary: &[&str]) -> bool {
    words(name).iter().any(|word| vocabulary.contains(&word.as_str()))
}

const LENGTH: &[&str] = &[
    "len",
    "length",
    "size",
    "siz",
    "sz",
    "count",
    "cnt",
    "n",
    "num",
    "nb",
    "nr",
    "bytes",
    "nmemb",
    "nelem",
    "nelems",
    "nelts",
    "nel",
    "argc",
    "avail",
    "available",
    "left",
    "remain",
    "remaining",
    "used",
    "filled",
    "l",
    "cb",
    "cch",
    "nbits",
    "nbyte",
    "amount",
    "amt",
    "number",
];
const CAPACITY: &[&str] = &["cap", "capacity", "alloc", "allocated", "alloced", "reserved", "room", "max"];
const POSITION: &[&str] =
    &["pos", "position", "offset", "off", "ofs", "cursor", "cur", "at", "start", "begin", "end", "top"];
const INDEX: &[&str] = &["index", "idx", "head", "tail", "i", "front", "rear", "read", "write"];
const DIMENSION: &[&str] = &[
    "width", "height", "rows", "cols", "columns", "nrows", "ncols", "w", "h", "channels", "nx", "ny", "dim", "frames",
];
const STRIDE: &[&str] = &["stride", "pitch", "lda", "ldb", "bpp"];
/// Words that a pointer's name has beside its subject.
const POINTER: &[&str] = &["p", "ptr", "buf", "buffer", "data", "next", "str", "array", "arr", "list", "of"];

/// What an integer's name suggests that it says about a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Length,
    Capacity,
    /// May equal the length.
    Position,
    /// Stays below the length.
    Index,
    Dimension,
    Stride,
}

pub fn measure(name: &str) -> Option<Measure> {
    let plural_count = name.len() > 4 && name.starts_with('n') && name.ends_with('s') && !name.starts_with("ne");
    let kinds = [
        (STRIDE, Measure::Stride),
        (DIMENSION, Measure::Dimension),
        (CAPACITY, Measure::Capacity),
        (LENGTH, Measure::Length),
        (POSITION, Measure::Position),
        (INDEX, Measure::Index),
    ];
    let listed = kinds.into_iter().find(|(vocabulary, _)| has_word(name, vocabulary)).map(|(_, kind)| kind);
    let is_flag = matches!(words(name).first().map(String::as_str), Some("is" | "has"));
    listed.or(plural_count.then_some(Measure::Length)).filter(|_| !is_flag)
}

fn subject(name: &str, dropped: &[&[&str]]) -> String {
    words(name)
        .into_iter()
        .filter(|word| !dropped.iter().any(|vocabulary| vocabulary.contains(&word.as_str())))
        .collect()
}

/// Whether an integer is named after a pointer, as `key_len` after `key`, or `avail_in` after `next_in`.
pub fn is_named_after(integer: &str, pointer: &str) -> bool {
    let about = subject(integer, &[LENGTH, CAPACITY, POSITION, &["of"]]);
    let whole = subject(pointer, &[]);
    let bare = subject(pointer, &[POINTER]);
    let alike = |left: &str, right: &str| {
        let left = left.trim_end_matches('s');
        let right = right.trim_end_matches('s');
        left == right || (left.len().min(right.len()) >= 4 && (left.starts_with(right) || right.starts_with(left)))
    };
    let matches = |about: &str| !about.is_empty() && (about == whole || (!bare.is_empty() && alike(about, &bare)));
    matches(&about) || about.strip_prefix('n').is_some_and(matches) || (integer, pointer) == ("argc", "argv")
}

pub fn counts_bits(name: &str) -> bool {
    has_word(name, &["bits", "nbits", "bit"])
}

pub fn is_range_end(name: &str) -> bool {
    has_word(
        name,
        &["end", "last", "limit", "lim", "stop", "finish", "e", "eof", "eob", "max", "hi", "endp", "endptr", "pend"],
    )
}

pub fn is_output(name: &str) -> bool {
    has_word(name, &["out", "output", "dst", "dest", "result", "outbuf"])
}

pub fn is_buffer(name: &str) -> bool {
    is_output(name) || has_word(name, &["buf", "buff", "buffer", "to"])
}

/// Whether a `void *` is one that the function only hands back to its caller's code.
pub fn is_context(name: &str) -> bool {
    has_word(
        name,
        &["ctx", "context", "user", "userdata", "udata", "ud", "arg", "opaque", "cookie", "closure", "priv", "self"],
    )
}

/// Whether a member of a library's state is named like the caller's side of a stream, as `next_in` is.
pub fn is_stream(name: &str) -> bool {
    is_output(name) || has_word(name, &["in", "input", "inbuf", "src", "source", "next"])
}

pub fn sets_up(function: &str) -> bool {
    has_word(function, &["initialize", "initialise", "create", "new", "open", "setup", "alloc"])
        || words(function).iter().any(|word| word.ends_with("init") && word != "deinit")
}

pub fn tears_down(function: &str) -> bool {
    has_word(
        function,
        &["delete", "destroy", "free", "end", "close", "cleanup", "fini", "deinit", "release", "dispose"],
    )
}

/// Whether a type is named like something that a library works in.
pub fn is_state(name: &str) -> bool {
    const ENDINGS: [&str; 12] = [
        "state", "ctx", "context", "parser", "reader", "writer", "stream", "decoder", "encoder", "lexer", "scanner",
        "session",
    ];
    words(name).iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether a type is named like something that a caller fills in.
pub fn is_settings(name: &str) -> bool {
    has_word(name, &["config", "cfg", "conf", "options", "opts", "settings", "params", "param", "parameters", "attr"])
}

/// Whether an integer is named like the choice of an operation, as `fcntl`'s is.
pub fn is_selector(name: &str) -> bool {
    has_word(
        name,
        &["opt", "option", "cmd", "command", "request", "op", "action", "param", "what", "key", "tag", "type"],
    )
}

pub fn is_tag(name: &str) -> bool {
    has_word(name, &["type", "kind", "tag", "variant", "which", "is"])
}

/// Why an integer with this name and these typedef names is not to be mutated.
pub fn integer_reason<'a>(name: &str, mut typedefs: impl Iterator<Item = &'a str>) -> Option<&'static str> {
    let glued_descriptor = name.len() <= 8 && name.ends_with("fd");
    if glued_descriptor || has_word(name, &["fd", "fds", "fildes", "filedes", "fileno", "sock", "socket", "descriptor"])
    {
        return Some("a descriptor");
    }
    if has_word(name, &["ref", "refs", "refcnt", "rc"]) && measure(name) == Some(Measure::Length)
        || ["refs", "ref"].contains(&name)
    {
        return Some("a reference count");
    }
    (has_word(name, &["handle", "filehandle"]) && measure(name).is_none() || typedefs.any(is_system_type))
        .then_some("a handle")
}

/// Whether a struct or typedef is one of the C library's, whose insides are its own.
pub fn is_system_type(name: &str) -> bool {
    const NAMES: [&str; 16] = [
        "FILE",
        "DIR",
        "pid_t",
        "sem_t",
        "regex_t",
        "iconv_t",
        "locale_t",
        "mbstate_t",
        "ucontext_t",
        "fd_set",
        "mtx_t",
        "cnd_t",
        "thrd_t",
        "__jmp_buf_tag",
        "__va_list_tag",
        "re_pattern_buffer",
    ];
    NAMES.contains(&name) || ["pthread_", "__pthread_", "_IO_"].iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_known_in_every_spelling() {
        for name in ["len", "srcLen", "buflen", "n", "nitems", "num_items", "avail_in", "cbData", "argc", "data_sz"] {
            assert_eq!(measure(name), Some(Measure::Length), "{name}");
        }
        for name in ["flags", "mode", "account", "key", "value", "news", "is_used", "hasLength"] {
            assert_eq!(measure(name), None, "{name}");
        }
    }

    #[test]
    fn a_length_finds_the_pointer_that_it_is_named_after() {
        for (length, pointer) in
            [("key_len", "key"), ("avail_in", "next_in"), ("nitems", "items"), ("item_count", "items")]
        {
            assert!(is_named_after(length, pointer), "{length} {pointer}");
        }
        for (length, pointer) in [("len", "buf"), ("avail_in", "next_out"), ("key_len", "value")] {
            assert!(!is_named_after(length, pointer), "{length} {pointer}");
        }
    }
}
