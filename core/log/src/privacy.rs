//! Keeps out of logs and reports what their readers must not learn: secrets of the environment, and paths above the
//! project.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::{Bytes, Log, LogError, Start, Stdin};

/// In a log, the project's root, wherever that is now.
pub const PROJECT_MARK: &str = "@project@";
/// Shorter values are mostly numbers and common words, which any data may hold by chance.
const SHORTEST_SECRET: usize = 8;
/// Under a name that has one of these words, even a value of `SHORTEST_NAMED_SECRET` is kept out.
const SECRET_WORDS: [&str; 9] = ["PASS", "PW", "TOKEN", "SECRET", "KEY", "PIN", "CRED", "AUTH", "COOKIE"];
const SHORTEST_NAMED_SECRET: usize = 4;

/// Whether a variable only describes the terminal, the locale, the shell or retake itself. Its value is no secret,
/// and no test needs it.
pub fn is_ambient(name: &str) -> bool {
    const NAMES: [&str; 19] = [
        "LANG",
        "LANGUAGE",
        "TZ",
        "TERM",
        "COLORTERM",
        "NO_COLOR",
        "COLUMNS",
        "LINES",
        "SHELL",
        "PATH",
        "PWD",
        "OLDPWD",
        "TMPDIR",
        "_",
        "MAKEFLAGS",
        "LD_PRELOAD",
        "LD_BIND_NOW",
        "ASAN_OPTIONS",
        "LSAN_OPTIONS",
    ];
    NAMES.contains(&name) || name.starts_with("LC_") || name.starts_with("RETAKE_")
}

fn variable_mark(name: &str) -> String {
    format!("@env:{name}@")
}

fn replace(text: &mut Vec<u8>, old: &[u8], new: &[u8]) -> bool {
    replace_where(text, old, new, |_, _| true)
}

/// `fits` is given the bytes before and after each place.
fn replace_where(text: &mut Vec<u8>, old: &[u8], new: &[u8], fits: impl Fn(&[u8], &[u8]) -> bool) -> bool {
    let (mut result, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old).filter(|&start| fits(&text[..start], &text[start + old.len()..])) {
        result.extend_from_slice(&text[done..start]);
        result.extend_from_slice(new);
        done = start + old.len();
    }
    if done > 0 {
        result.extend_from_slice(&text[done..]);
        *text = result;
    }
    done > 0
}

/// Replaces a folder only where a path starts with the whole of it.
fn replace_folder(text: &mut Vec<u8>, folder: &Path, new: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-+".contains(byte);
    replace_where(text, folder.as_os_str().as_encoded_bytes(), new, |before, after| {
        let is_option = matches!(before, [b'-', _]);
        (is_option || !before.last().is_some_and(is_in_name)) && !after.first().is_some_and(is_in_name)
    })
}

impl Bytes {
    /// Puts `new` in the place of each `old`.
    pub fn replace(&mut self, old: &[u8], new: &[u8]) {
        replace(&mut self.0, old, new);
    }
}

/// What must not be written down about one program's run.
#[derive(Clone, Debug, Default)]
pub struct Privacy {
    root: PathBuf,
    home: Option<PathBuf>,
    /// Names and values, the longest value first.
    secrets: Vec<(String, Vec<u8>)>,
}

impl Privacy {
    /// A value that `is_published`, as one in the program's own file is, cannot be a secret.
    pub fn new(
        root: &Path,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        is_published: impl Fn(&[u8]) -> bool,
    ) -> Self {
        let mut privacy = Self { root: root.into(), ..Self::default() };
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            let is_named_secret = SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
            let shortest = if is_named_secret { SHORTEST_NAMED_SECRET } else { SHORTEST_SECRET };
            let is_path =
                || std::env::split_paths(&value).all(|path| !path.as_os_str().is_empty() && root.join(path).exists());
            if name == "HOME" {
                privacy.home = Some(PathBuf::from(value)).filter(|home| home.is_absolute() && home.parent().is_some());
            } else if value.len() >= shortest
                && !is_ambient(&name)
                && !is_path()
                && !is_published(value.as_encoded_bytes())
            {
                privacy.secrets.push((name, value.into_encoded_bytes()));
            }
        }
        privacy.secrets.sort_by(|left, right| right.1.len().cmp(&left.1.len()).then(left.cmp(right)));
        privacy.secrets.dedup_by(|left, right| left.1 == right.1);
        privacy
    }

    /// The root, then each folder above it whose name says anything, with the way there from the root.
    fn folders(&self) -> impl Iterator<Item = (&Path, String)> {
        let all = self.root.ancestors().enumerate();
        let telling = all.filter(|(up, folder)| folder.components().count() > if *up == 0 { 1 } else { 2 });
        telling.map(|(up, folder)| (folder, "/..".repeat(up)))
    }

    /// A path as a log holds it: from the root if it is anywhere near that.
    pub fn relative(&self, path: &Path) -> PathBuf {
        let near = self
            .folders()
            .find_map(|(folder, up)| Some(Path::new(&format!(".{up}")).join(path.strip_prefix(folder).ok()?)));
        let tidy = |path: PathBuf| {
            path.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty()).map_or(".".into(), Path::to_owned)
        };
        near.map_or(path.into(), tidy)
    }

    /// Whether a path lies in the project.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// The way from a folder to a path, if both lie in the project.
    pub fn seen_from(&self, folder: &Path, path: &Path) -> Option<PathBuf> {
        let common = folder
            .ancestors()
            .take_while(|above| self.holds(above))
            .enumerate()
            .find(|(_, above)| path.starts_with(above));
        let (steps, above) = common?;
        Some(Path::new(&format!(".{}", "/..".repeat(steps))).join(path.strip_prefix(above).ok()?))
    }

    /// The other way round from `relative`.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        self.root.join(path)
    }

    fn conceal_secrets(&self, text: &mut Vec<u8>, concealed: &mut Vec<String>) {
        for (name, value) in &self.secrets {
            if replace(text, value, variable_mark(name).as_bytes()) && !concealed.contains(name) {
                concealed.push(name.clone());
            }
        }
    }

    /// How a log holds a start, but for its standard input.
    pub fn conceal_start(&self, start: &Start) -> Start {
        let mut start = Start { folder: Bytes::of(self.relative(start.folder.path())), ..start.clone() };
        let words = start.command.iter_mut().enumerate().map(|(index, word)| (word, index > 0));
        let texts = words.chain(start.environment.values_mut().map(|value| (value, false)));
        for (Bytes(text), may_be_secret) in texts.chain([(&mut start.folder, false)]) {
            for (folder, up) in self.folders() {
                replace_folder(text, folder, format!("{PROJECT_MARK}{up}").as_bytes());
            }
            if may_be_secret {
                self.conceal_secrets(text, &mut start.concealed);
            }
            let has_home = self.home.iter().any(|home| replace_folder(text, home, variable_mark("HOME").as_bytes()));
            if has_home && !start.concealed.iter().any(|name| name == "HOME") {
                start.concealed.push("HOME".into());
            }
        }
        start
    }

    /// How a log holds its standard input, and the variables that this needs.
    pub fn conceal_stdin(&self, mut bytes: Vec<u8>) -> (Vec<u8>, Vec<String>) {
        let mut concealed = Vec::new();
        self.conceal_secrets(&mut bytes, &mut concealed);
        (bytes, concealed)
    }

    /// The search starts from masked values, but comparisons can still lead it to a secret, byte by byte.
    pub fn conceal_edits(&self, log: &mut Log) {
        for Bytes(data) in log.edits.iter_mut().flat_map(|edit| edit.bytes_mut()) {
            self.conceal_secrets(data, &mut log.start.concealed);
        }
    }

    /// Writes over all that is private, and keeps the length. Returns whether there was any.
    pub fn mask(&self, bytes: &mut Vec<u8>) -> bool {
        let secrets = self.secrets.iter().map(|(_, value)| &value[..]);
        let mut has_any =
            secrets.fold(false, |has_any, value| replace(bytes, value, &vec![b'x'; value.len()]) | has_any);
        for folder in self.folders().map(|(folder, _)| folder).chain(self.home.as_deref()) {
            has_any |= replace_folder(bytes, folder, &vec![b'x'; folder.as_os_str().len()]);
        }
        has_any
    }

    /// Whether the operand of a comparison is a secret, or the start of one.
    pub fn gives_away(&self, operand: &[u8]) -> bool {
        let holds = |whole: &[u8], part: &[u8]| part.len() <= whole.len() && memmem::find(whole, part).is_some();
        let is_long = operand.len() >= SHORTEST_SECRET;
        let root = self.root.as_os_str().as_encoded_bytes();
        (is_long && holds(operand, &root[..root.len().min(operand.len())]))
            || self.secrets.iter().any(|(_, value)| holds(operand, value) || (is_long && holds(value, operand)))
    }

    /// A program's output, with variables' names in place of secrets, and paths from the root.
    pub fn redact(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        self.secrets.iter().for_each(|(name, value)| _ = replace(&mut text, value, format!("${name}").as_bytes()));
        self.redact_paths(text)
    }

    /// For text that comes from the program's own file, such as a stack.
    pub fn redact_paths(&self, mut text: Vec<u8>) -> Vec<u8> {
        for (folder, up) in self.folders() {
            replace_folder(&mut text, folder, format!("{PROJECT_MARK}{up}").as_bytes());
        }
        replace(&mut text, format!("{PROJECT_MARK}/").as_bytes(), b"");
        replace(&mut text, PROJECT_MARK.as_bytes(), b".");
        self.home.iter().for_each(|home| _ = replace_folder(&mut text, home, b"~"));
        text
    }
}

impl Log {
    /// The log as it runs: in the project at `root`, with its standard input, and with the values of its variables.
    pub fn revealed(&self, root: &Path, value_of: impl Fn(&str) -> Option<OsString>) -> Result<Self, LogError> {
        let mut log = self.self_contained()?;
        let Start { command, folder, environment, stdin, concealed, .. } = &mut log.start;
        let mut texts: Vec<_> = command.iter_mut().chain(environment.values_mut()).chain([folder]).collect();
        texts.iter_mut().for_each(|text| _ = replace(&mut text.0, PROJECT_MARK.as_bytes(), &Bytes::of(root).0));
        texts.extend(log.edits.iter_mut().flat_map(|edit| edit.bytes_mut()));
        if let Stdin::Bytes(bytes) = stdin {
            texts.push(bytes);
        }
        for name in concealed.drain(..) {
            let value = value_of(&name).ok_or_else(|| LogError::VariableUnset(name.clone()))?;
            let mark = variable_mark(&name);
            texts.iter_mut().for_each(|text| _ = replace(&mut text.0, mark.as_bytes(), value.as_encoded_bytes()));
        }
        log.start.folder = Bytes::of(root.join(log.start.folder.path()).components().as_path());
        Ok(log)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "/home/ada/work/lib";

    fn privacy() -> Privacy {
        let variables = [("API_TOKEN", "s3cret"), ("BRANCH", "in-the-binary"), ("HOME", "/home/ada"), ("JOBS", "4")];
        Privacy::new(ROOT.as_ref(), variables.map(|(name, value)| (name.into(), value.into())), |value| {
            value == b"in-the-binary"
        })
    }

    #[test]
    fn a_concealed_start_names_nothing_private_and_comes_back_elsewhere() {
        let command = ["/home/ada/work/lib/t", "--token=s3cret", "-I/home/ada/work/library", "in-the-binary", "4"];
        let start = Start {
            command: command.map(Bytes::of).into(),
            folder: Bytes::of(format!("{ROOT}/tests")),
            ..Start::default()
        };
        let log = Log { start: privacy().conceal_start(&start), ..Log::default() };
        let text = String::from_utf8(log.to_json()).unwrap();
        assert!(!text.contains("ada") && !text.contains("s3cret") && text.contains("in-the-binary"), "{text}");

        let there = log.revealed("/ci/lib".as_ref(), |_| Some("other".into())).unwrap().start;
        let expected = ["/ci/lib/t", "--token=other", "-I/ci/lib/../library", "in-the-binary", "4"];
        assert_eq!((there.command, there.folder), (expected.map(Bytes::of).into(), Bytes::of("/ci/lib/tests")));
        assert!(
            matches!(log.revealed(ROOT.as_ref(), |_| None), Err(LogError::VariableUnset(name)) if name == "API_TOKEN")
        );
    }

    #[test]
    fn masking_keeps_the_length_and_redacting_keeps_the_sense() {
        let mut bytes = b"a=s3cret in /home/ada/work/lib/x.c".to_vec();
        assert_eq!(privacy().redact(&bytes), b"a=$API_TOKEN in x.c");
        assert!(privacy().mask(&mut bytes));
        assert_eq!(bytes, b"a=xxxxxx in xxxxxxxxxxxxxxxxxx/x.c");
    }
}
