//! The keys of retake.toml.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value as Json;
use toml::Spanned;

use super::{Project, SourceLine};

/// It repeats some keys of `Section`, because serde cannot both flatten a struct and refuse unknown keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    environment: Vec<String>,
    library: Vec<String>,
    callers: Vec<String>,
    skip: Vec<String>,
    accept: Vec<String>,
    any_order: Option<bool>,
    streams: Option<bool>,
    target: Vec<Target>,
    function: BTreeMap<Spanned<String>, Section>,
    dictionary: Option<Paths>,
    open: Vec<String>,
    closed: Vec<String>,
    mutation_rate: Option<Spanned<f64>>,
    resize_rate: Option<Spanned<f64>>,
    max_buffer: Option<Spanned<usize>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    file: String,
    line: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    pub values: BTreeMap<Spanned<String>, Rule>,
    pub hook: Option<PathBuf>,
    pub any_order: Option<bool>,
    pub streams: Option<bool>,
    pub dictionary: Option<Paths>,
    pub open: Vec<String>,
    pub closed: Vec<String>,
    pub mutation_rate: Option<Spanned<f64>>,
    pub resize_rate: Option<Spanned<f64>>,
    pub max_buffer: Option<Spanned<usize>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub freeze: bool,
    pub range: Option<[Json; 2]>,
    pub one_of: Vec<Json>,
    pub length: Option<String>,
    pub size: Option<Spanned<[usize; 2]>>,
    pub prefix: Option<Prefix>,
    pub nullable: bool,
    pub any: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a prefix is a string, or a number of bytes to keep")]
pub enum Prefix {
    Length(usize),
    Text(String),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a file's name, or a list of them")]
pub enum Paths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

impl Paths {
    pub fn as_slice(&self) -> &[PathBuf] {
        match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::Many(paths) => paths,
        }
    }
}

impl File {
    /// What it says of the project, each function's section, and what holds for every function.
    pub fn into_parts(self) -> (Project, BTreeMap<Spanned<String>, Section>, Section) {
        let Self {
            environment,
            library,
            callers,
            skip,
            accept,
            any_order,
            streams,
            target,
            function,
            dictionary,
            open,
            closed,
            mutation_rate,
            resize_rate,
            max_buffer,
        } = self;
        let targets = target.into_iter().map(|Target { file, line }| SourceLine { file, line }).collect();
        let common = Section {
            dictionary,
            open,
            closed,
            any_order,
            streams,
            mutation_rate,
            resize_rate,
            max_buffer,
            ..Section::default()
        };
        (Project { environment, targets, library, callers, skip, accept }, function, common)
    }
}
