//! retake.toml: what the user says about functions and their values.

pub mod dictionary;
mod schema;

mod template;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::Prefix;
use retake_program::{Module, near_names};
use schema::{File, Section};
pub use template::Template;
use toml::Spanned;

use crate::{Steering, ValueRule};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_BUFFER_BYTES: usize = 16 << 20;

/// What is wrong with retake.toml or a file that it names, and where.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    /// A file, and a line if there is one.
    place: String,
    problem: String,
}

/// All that retake.toml says.
#[derive(Clone, Default)]
pub struct Config {
    /// For every function.
    pub common: Steering,
    /// Each with the place of its section.
    functions: BTreeMap<String, (String, Steering)>,
    /// What is about no single function.
    pub project: Project,
}

/// What retake.toml says of the project as a whole.
#[derive(Clone, Default)]
pub struct Project {
    /// The variables to record in logs.
    pub environment: Vec<String>,
    /// The lines to aim at.
    pub targets: Vec<SourceLine>,
    /// The files and folders that are the library's, whatever else speaks against it.
    pub library: Vec<String>,
    /// Those that are its callers'.
    pub callers: Vec<String>,
    /// The functions, files and folders that are not fuzzed.
    pub skip: Vec<String>,
    /// The findings that are known, each by its bucket or by the function in which it crashes.
    pub accept: Vec<String>,
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let error = |problem: String| ConfigError { place: path.display().to_string(), problem };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| error(format!("cannot read it: {cause}")))? as u64 > MAX_FILE_BYTES {
        return Err(error(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Reader<'_> {
    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count())
    }

    fn checked<T: Copy>(
        &self,
        value: &Option<Spanned<T>>,
        is_good: impl Fn(T) -> bool,
        rule: &str,
    ) -> Result<Option<T>, ConfigError> {
        match value {
            Some(value) if !is_good(*value.get_ref()) => {
                Err(ConfigError { place: self.place(value.span().start), problem: rule.into() })
            }
            _ => Ok(value.as_ref().map(|value| *value.get_ref())),
        }
    }

    /// Paths in the file start from its own folder.
    fn beside(&self, name: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(name)
    }

    fn steering(&self, section: &Section, base: &Steering) -> Result<Steering, ConfigError> {
        let rate = |value| self.checked(value, |rate: f64| (0.0..=1.0).contains(&rate), "a rate goes from 0 to 1");
        let mut steering = Steering {
            open: [&base.open[..], &section.open].concat(),
            closed: [&base.closed[..], &section.closed].concat(),
            mutation_rate: rate(&section.mutation_rate)?.unwrap_or(base.mutation_rate),
            resize_rate: rate(&section.resize_rate)?.unwrap_or(base.resize_rate),
            max_buffer: self
                .checked(
                    &section.max_buffer,
                    |bytes| (1..=MAX_BUFFER_BYTES).contains(&bytes),
                    "max_buffer goes from 1 byte to 16 MiB",
                )?
                .or(base.max_buffer),
            hook: section.hook.as_ref().map(|name| read_text(&self.beside(name))).transpose()?,
            any_order: section.any_order.or(base.any_order),
            streams: section.streams.unwrap_or(base.streams),
            tokens: base.tokens.clone(),
            values: Vec::new(),
        };
        for name in section.dictionary.iter().flat_map(|names| names.as_slice()) {
            steering.tokens.extend(dictionary::read(&self.beside(name))?);
        }
        for (pattern, rule) in &section.values {
            let prefix = rule.prefix.as_ref().map(|prefix| match prefix {
                schema::Prefix::Length(length) => Prefix::Original(*length),
                schema::Prefix::Text(text) => Prefix::Bytes(dictionary::unescape(text)),
            });
            steering.values.push(ValueRule {
                pattern: pattern.get_ref().clone(),
                origin: self.place(pattern.span().start),
                size: self.checked(&rule.size, |[least, most]| least <= most, "the size ends before it starts")?,
                freeze: rule.freeze,
                range: rule.range.clone(),
                one_of: rule.one_of.clone(),
                length: rule.length.clone(),
                nullable: rule.nullable,
                any: rule.any,
                prefix,
            });
        }
        Ok(steering)
    }

    /// serde lists all keys that it knows; the nearest is what helps.
    fn explain(&self, error: &toml::de::Error) -> ConfigError {
        let mut names = error.message().split('`').skip(1).step_by(2);
        let unknown = names.next().filter(|_| error.message().starts_with("unknown field"));
        let problem = match unknown.map(|key| (key, near_names(key, names))) {
            Some((key, near)) if !near.is_empty() => format!("there is no key `{key}`; did you mean `{}`?", near[0]),
            _ => error.message().replace("unknown field", "there is no key"),
        };
        ConfigError { place: self.place(error.span().map_or(0, |span| span.start)), problem }
    }
}

impl Config {
    /// Reads it, and the files that it names.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_text(path)?, path)
    }

    /// `path` is for the messages, and for finding the files that it names.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let reader = Reader { path, text };
        let file: File = toml::from_str(text).map_err(|error| reader.explain(&error))?;
        let (project, sections, common) = file.into_parts();
        let common = reader.steering(&common, &Steering::default())?;
        let function = |(name, section): (Spanned<String>, Section)| {
            Ok((name.get_ref().clone(), (reader.place(name.span().start), reader.steering(&section, &common)?)))
        };
        Ok(Self { functions: sections.into_iter().map(function).collect::<Result<_, _>>()?, common, project })
    }

    /// What holds for one function.
    pub fn steering(&self, function: &str) -> &Steering {
        self.functions.get(function).map_or(&self.common, |(_, steering)| steering)
    }

    /// Fixes the contract of a libFuzzer harness: any bytes, up to so many, with their true length.
    pub fn fix_harness(&mut self, most_bytes: usize) {
        let rule = |pattern: &str| ValueRule { pattern: pattern.into(), ..ValueRule::default() };
        let most_bytes = self.common.max_buffer.unwrap_or(most_bytes);
        let values = vec![
            ValueRule { length: Some("size".into()), size: Some([0, most_bytes]), any: true, ..rule("data") },
            ValueRule { freeze: true, ..rule("order") },
        ];
        let steering = Steering { values, streams: false, max_buffer: Some(most_bytes), ..self.common.clone() };
        self.functions.insert(retake_program::HARNESS_ENTRY.into(), (String::new(), steering));
    }

    /// The source of each hook, by its function.
    pub fn hooks(&self) -> BTreeMap<String, String> {
        self.functions.iter().filter_map(|(name, (_, steering))| Some((name.clone(), steering.hook.clone()?))).collect()
    }

    /// Adds to the dictionary of every function.
    pub fn add_tokens(&mut self, tokens: &[Vec<u8>]) {
        self.functions
            .values_mut()
            .map(|(_, steering)| steering)
            .chain([&mut self.common])
            .for_each(|steering| steering.tokens.extend_from_slice(tokens));
    }

    /// One file may serve several programs, so a name that none here has is an error only if it looks like a slip for
    /// one that is fuzzed.
    pub fn check_functions(&self, modules: &[Rc<Module>], is_fuzzed: impl Fn(&str) -> bool) -> Result<(), ConfigError> {
        let names = || {
            let functions =
                modules.iter().filter_map(|module| module.user_debug_info()).flat_map(|debug| &debug.functions);
            functions.map(|function| function.name.as_str()).filter(|name| is_fuzzed(name))
        };
        for (name, (place, _)) in
            self.functions.iter().filter(|(name, _)| modules.iter().all(|module| module.symbol(name).is_none()))
        {
            let is_slip = |near: &&str| {
                strsim::damerau_levenshtein(&near.to_lowercase(), &name.to_lowercase()) <= 2
                    && !self.functions.contains_key(*near)
            };
            if let Some(near) = near_names(name, names()).into_iter().find(is_slip) {
                return Err(ConfigError {
                    place: place.clone(),
                    problem: format!("the program has no function `{name}`; did you mean `{near}`?"),
                });
            }
        }
        Ok(())
    }
}

/// A line to aim at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// The end of the file's path.
    pub file: String,
    /// From 1.
    pub line: u32,
}

impl std::fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// A function's name as a key of retake.toml.
fn toml_key(function: &str) -> String {
    let is_plain = function.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain { function.into() } else { format!("{function:?}") }
}

/// The line of retake.toml that gives one of a function's values a rule.
pub(crate) fn rule_line(function: &str, value: &str, rule: &str) -> String {
    format!("function.{}.values.{value:?} = {{ {rule} }}", toml_key(function))
}
