//! Gives names and lines to the frames of a stored report, from binaries that are at hand.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use retake_program::FileAddr;
use retake_program::Module;

use crate::{Frame, Report};

/// A module's path and build id, as a report gives them.
type ModuleName = (String, Option<String>);

/// Finds the source of frames that have only a binary and an offset.
#[derive(Default)]
pub struct Resolver {
    named: Vec<Rc<Module>>,
    /// Whether the reports were made just now, so that their paths are the very binaries.
    is_fresh: bool,
    modules: HashMap<ModuleName, Option<Rc<Module>>>,
    /// Binaries that the user has named, but that are of another build than some report.
    pub mismatched: BTreeSet<String>,
}

fn build_id(module: &Module) -> Option<String> {
    Some(module.build_id.as_ref()?.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl Resolver {
    /// `named` are the binaries that the user has given.
    pub fn new(named: Vec<Module>, is_fresh: bool) -> Self {
        Self { named: named.into_iter().map(Rc::new).collect(), is_fresh, ..Self::default() }
    }

    fn find(&mut self, frame: &Frame, path: &str) -> Option<Rc<Module>> {
        let has_id = |module: &Module| {
            frame.build_id.as_ref().zip(build_id(module)).map(|(wanted, own)| wanted.eq_ignore_ascii_case(&own))
        };
        if let Some(module) = self.named.iter().find(|module| has_id(module) == Some(true)) {
            return Some(module.clone());
        }
        let is_program = |name: &str| !name.contains(".so");
        let only = self
            .named
            .first()
            .filter(|only| self.named.len() == 1 && is_program(&only.file_name()) && is_program(path));
        let namesake = self.named.iter().find(|module| Some(&*module.file_name()) == frame.module_name());
        match namesake.or(only) {
            // gcc's sanitizers print no build id, so the user's word has to do.
            Some(module) if has_id(module).is_none() => return Some(module.clone()),
            Some(module) => _ = self.mismatched.insert(module.path.display().to_string()),
            None => {}
        }
        let is_checkable = (self.is_fresh || frame.build_id.is_some()) && !frame.is_runtime();
        is_checkable
            .then(|| Module::open(Path::new(path)).ok())
            .flatten()
            .filter(|module| self.is_fresh || has_id(module) == Some(true))
            .map(Rc::new)
    }

    fn sources(&mut self, frame: &Frame, is_abort: bool) -> Option<Vec<Frame>> {
        let (path, offset) = frame.module.as_ref().zip(frame.offset).filter(|_| frame.line.is_none())?;
        let name = (path.clone(), frame.build_id.clone());
        if !self.modules.contains_key(&name) {
            let module = self.find(frame, path);
            self.modules.insert(name.clone(), module);
        }
        let module = self.modules[&name].as_ref()?;
        let never_returns = is_abort && module.never_returns(FileAddr(offset));
        let sources = module.frames_at(FileAddr(offset)).into_iter();
        Some(
            sources
                .map(|source| Frame {
                    function: source.function.or(frame.function.clone()),
                    file: source.file,
                    line: source.line,
                    never_returns,
                    ..frame.clone()
                })
                .collect(),
        )
    }

    /// The report with what the binaries tell of its frames.
    pub fn resolved(&mut self, mut report: Report) -> Report {
        let is_abort = report.is_abort();
        for stack in report.stacks_mut() {
            *stack = std::mem::take(stack)
                .into_iter()
                .flat_map(|frame| self.sources(&frame, is_abort).unwrap_or_else(|| vec![frame]))
                .collect();
        }
        report
    }
}
