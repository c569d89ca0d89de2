//! Reads what a compiler's command line asks for.

use std::ffi::{OsStr, OsString};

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

/// The arguments, with the contents of each `@FILE` in its place. As for gcc, one that cannot be read stays.
pub fn expand_response_files(given: &[OsString], depth: usize) -> Vec<OsString> {
    const DEEPEST: usize = 16;
    let words_of = |argument: &OsString| {
        let path = argument.to_str()?.strip_prefix('@').filter(|_| depth < DEEPEST)?;
        let words = shell_words::split(&std::fs::read_to_string(path).ok()?.replace("\r\n", "\n")).ok()?;
        Some(expand_response_files(&words.into_iter().map(OsString::from).collect::<Vec<_>>(), depth + 1))
    };
    given.iter().flat_map(|argument| words_of(argument).unwrap_or_else(|| vec![argument.clone()])).collect()
}

/// Leaves out these options of the linker, each given by its words, however the command line spells them.
pub fn without_linker_options(given: &[OsString], unwanted: &[&[&str]]) -> Vec<OsString> {
    enum Word<'a> {
        Linkers(&'a str),
        Compilers(&'a OsString),
    }
    let mut words = Vec::new();
    let mut rest = given;
    while let [first, after @ ..] = rest {
        rest = after;
        match (first.to_str(), after.first().and_then(|value| value.to_str())) {
            (Some(option @ ("-Xlinker" | "-z")), Some(value)) => {
                words.extend((option == "-z").then_some(Word::Linkers("-z")));
                words.push(Word::Linkers(value));
                rest = &after[1..];
            }
            (Some(option), _) if let Some(list) = option.strip_prefix("-Wl,") => {
                words.extend(list.split(',').map(Word::Linkers))
            }
            _ => words.push(Word::Compilers(first)),
        }
    }
    let mut kept = Vec::new();
    let mut rest = &words[..];
    while let Some(first) = rest.first() {
        let starts_with = |option: &&&[&str]| {
            option.len() <= rest.len()
                && option.iter().zip(rest).all(|(wanted, word)| matches!(word, Word::Linkers(own) if own == wanted))
        };
        let dropped = unwanted.iter().find(starts_with);
        match (dropped, first) {
            (Some(_), _) => {}
            (None, Word::Linkers(word)) => kept.extend(["-Xlinker".into(), word.into()]),
            (None, Word::Compilers(argument)) => kept.push((*argument).clone()),
        }
        rest = &rest[dropped.map_or(1, |option| option.len())..];
    }
    kept
}

/// What a command line asks for.
pub struct CommandLine<'a> {
    /// Each with its value, if that is the next argument.
    options: Vec<&'a [OsString]>,
    pub inputs: Vec<&'a OsStr>,
}

impl<'a> CommandLine<'a> {
    pub fn read(mut rest: &'a [OsString]) -> Self {
        let mut line = Self { options: Vec::new(), inputs: Vec::new() };
        while let Some(first) = rest.first() {
            let count = if TAKE_A_VALUE.iter().any(|option| first == option) { rest.len().min(2) } else { 1 };
            if first.as_encoded_bytes().starts_with(b"-") && first != "-" {
                line.options.push(&rest[..count]);
            } else {
                line.inputs.push(first);
            }
            rest = &rest[count..];
        }
        line
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given[0] == option)
    }

    /// Whether some option starts so, and has this text in it.
    pub fn mentions(&self, start: &str, text: &str) -> bool {
        self.options.iter().any(|option| {
            option[0].to_string_lossy().starts_with(start)
                && option.iter().any(|word| word.to_string_lossy().contains(text))
        })
    }

    pub fn sources(&self) -> impl Iterator<Item = &&OsStr> {
        self.inputs.iter().filter(|input| {
            let name = input.to_string_lossy();
            let has_language = self.options.iter().any(|option| option[0].as_encoded_bytes().starts_with(b"-x"));
            // A response file may hold anything.
            has_language
                || name.starts_with('@')
                || [".c", ".i", ".h"].iter().chain(CXX_ENDINGS).any(|end| name.ends_with(end))
        })
    }

    pub fn has_cxx(&self) -> bool {
        self.inputs.iter().any(|input| CXX_ENDINGS.iter().any(|end| input.as_encoded_bytes().ends_with(end.as_bytes())))
    }

    pub fn compiles(&self) -> bool {
        self.sources().next().is_some()
    }

    pub fn links(&self) -> bool {
        let only_headers = self.inputs.iter().all(|input| input.as_encoded_bytes().ends_with(b".h"));
        !only_headers && !["-c", "-S", "-E", "-M", "-MM", "-r", "-fsyntax-only"].iter().any(|option| self.has(option))
    }

    pub fn optimises(&self) -> bool {
        let level = self.options.iter().rev().find(|option| option[0].as_encoded_bytes().starts_with(b"-O"));
        level.is_some_and(|level| level[0] != "-O0") && !self.has("-E")
    }

    /// The same command, less whatever makes it write a file.
    pub fn preprocessor_arguments(&self) -> impl Iterator<Item = &OsStr> {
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
    use super::*;

    #[test]
    fn a_linker_option_goes_in_every_spelling_and_its_neighbours_stay() {
        for spelling in ["-Wl,-z,relro -z defs", "-Wl,-z,relro,-z,defs", "-z relro -Wl,-z -Xlinker defs"] {
            let given: Vec<_> = format!("a.c {spelling} -lm").split(' ').map(OsString::from).collect();
            let kept = without_linker_options(&given, &[&["-z", "defs"]]).join(" ".as_ref());
            assert_eq!(kept, "a.c -Xlinker -z -Xlinker relro -lm");
        }
    }
}
