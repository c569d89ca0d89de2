//! What a log keeps of the build and the test that a call comes from.

use std::path::Path;

use retake_log::{Entry, Witness};
use retake_program::Function;

use super::PausedCall;
use crate::remote::Loaded;

impl PausedCall {
    /// The program's `main` and the call's own caller, each with its module.
    fn test_functions(&self) -> impl Iterator<Item = (&Loaded, &Function)> {
        let addresses = self.space.modules[0].symbol(Entry::MAIN).into_iter().chain([self.return_address - 1]);
        addresses.filter_map(|address| {
            let loaded = self.space.module_at(address)?;
            Some((loaded, loaded.function_at(address)?))
        })
    }

    /// The source files of those two functions. One outside the project has only its base name.
    pub fn test_files(&self) -> Vec<String> {
        let name = |source: &Path| {
            let near = self.program.privacy.relative(source);
            if near.is_absolute() {
                near.file_name().unwrap_or_default().display().to_string()
            } else {
                near.display().to_string()
            }
        };
        let mut files: Vec<_> =
            self.test_functions().filter_map(|(_, function)| function.source.as_deref().map(name)).collect();
        files.dedup();
        files
    }

    /// Whether the test and the function are in one file.
    pub fn is_self_contained(&self) -> bool {
        self.test_functions().all(|(_, function)| function.source == self.target.function().source)
    }

    /// Changes with any code or constant of the user's but the test's. It goes by no rule of retake.toml, since a
    /// replay has none.
    pub fn library_digest(&self) -> Option<String> {
        let own = self.target.function();
        let tests: Vec<_> = self
            .test_functions()
            .filter(|(_, test)| self.entry.call().is_some() && !std::ptr::eq(*test, own))
            .collect();
        let mut sum = None::<u64>;
        for loaded in self.space.modules.iter().filter(|loaded| loaded.is_users()) {
            // Code that cannot be read may have changed in any way.
            let (debug, digests) = (loaded.module.debug_info()?, loaded.module.digests());
            let here = || tests.iter().filter(|(module, _)| module.addresses == loaded.addresses).map(|(_, test)| test);
            let is_tests = |function: &Function| {
                here().any(|test| {
                    std::ptr::eq(*test, function) || (test.source != own.source && test.source == function.source)
                })
            };
            let is_test_unit = |unit: usize| {
                here().any(|test| {
                    test.unit == unit && (unit != own.unit || loaded.addresses != self.target.loaded.addresses)
                })
            };
            let functions = debug
                .functions
                .iter()
                .zip(&digests.functions)
                .filter(|(function, _)| !is_tests(function))
                .map(|(_, digest)| digest);
            let globals =
                digests.globals.iter().enumerate().filter(|&(unit, _)| !is_test_unit(unit)).map(|(_, digest)| digest);
            sum = Some(functions.chain(globals).fold(sum.unwrap_or(0), |sum, digest| sum.wrapping_add(*digest)));
        }
        sum.filter(|_| self.target.loaded.is_users()).map(|sum| format!("{sum:016x}"))
    }

    /// All of a witness but the arguments.
    pub fn witness(&self) -> Witness {
        Witness {
            program: Some(self.program.path.clone()),
            test: self.test_files(),
            library: self.library_digest(),
            ..Witness::default()
        }
    }
}
