//! A function's signature, and whether its code still follows it.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use crate::{DebugInfo, FileAddr, Module, TypeId, abi, code};

/// One of a function's parameters.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// As in the source, or `arg1` and so on.
    pub name: String,
    /// Its type.
    pub ty: TypeId,
}

/// A function that the debug info describes.
#[derive(Clone, Debug)]
pub struct Function {
    /// As in the source. One of C++ has its scopes before it, and if it is overloaded, its parameters' types behind.
    pub name: String,
    /// The first range starts at the entry. Empty if the compiler kept only inlined copies.
    pub ranges: Vec<Range<FileAddr>>,
    /// The type that it returns.
    pub result: TypeId,
    /// In their order.
    pub parameters: Vec<Parameter>,
    /// Whether `...` follows those.
    pub variadic: bool,
    /// A definition in the old style receives its `float`s as `double`s.
    pub prototyped: bool,
    /// Whether it is written in C++.
    pub is_cxx: bool,
    /// Whether C++ has its caller pass an address for the result, however small that is.
    pub has_result_address: bool,
    /// Whether it is a private or protected method.
    pub is_private: bool,
    /// Whether other units can call it.
    pub external: bool,
    /// The file that defines it.
    pub source: Option<Rc<Path>>,
    /// Where it is declared in its file.
    pub line: Option<u64>,
    /// An index into `DebugInfo::units`.
    pub unit: usize,
    /// Where its entry is in that unit.
    pub entry_offset: gimli::UnitOffset,
    /// clang drops a static function's unused and constant parameters and leaves no other sign.
    pub(crate) may_have_lost_parameters: bool,
}

/// Why a function cannot be fuzzed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Obstacle {
    #[error("it was inlined into every caller; rebuild with `retake cc`, or with -O0")]
    Inlined,
    #[error("the optimiser changed its parameters; rebuild with `retake cc`, or with -O0")]
    Altered,
    #[error("it has no parameters to mutate; choose a function that it calls")]
    NoParameters,
    #[error("`{0}` has a type that retake cannot pass; choose a function that calls it")]
    UnsupportedParameter(String),
    #[error("its first instructions leave no room for a jump; rebuild with `retake cc`")]
    NoRoom,
}

impl Function {
    /// The base name of its file.
    pub fn file(&self) -> Option<&str> {
        self.source.as_ref()?.file_name()?.to_str()
    }

    /// Where it starts, if it has code.
    pub fn entry(&self) -> Option<FileAddr> {
        self.ranges.first().map(|range| range.start)
    }

    /// Why it cannot be fuzzed, if it cannot.
    pub fn obstacle(&self, module: &Module, debug: &DebugInfo) -> Option<Obstacle> {
        let Some(entry) = self.entry() else { return Some(Obstacle::Inlined) };
        let is_clone = module.symbol_at(entry).is_some_and(|symbol| {
            symbol.name.split('.').skip(1).any(|part| matches!(part, "constprop" | "isra" | "part" | "specialized"))
        });
        // `retake cc` makes clang take each function's address for this call, which fixes its signature.
        let keeps_signature =
            || module.symbol("__cyg_profile_func_enter").is_some_and(|enter| code::calls(module, self, enter.address));
        if is_clone || (self.may_have_lost_parameters && !keeps_signature()) {
            return Some(Obstacle::Altered);
        }
        if self.parameters.is_empty() {
            return Some(Obstacle::NoParameters);
        }
        let values = self.parameters.iter().map(|parameter| (parameter.name.as_str(), parameter.ty));
        if let Some((name, _)) =
            values.chain([("its result", self.result)]).find(|&(_, ty)| abi::is_wide_vector(&debug.types, ty))
            && code::instructions(module, self)
                .any(|instruction| instruction.encoding() != iced_x86::EncodingKind::Legacy)
        {
            return Some(Obstacle::UnsupportedParameter(name.into()));
        }
        abi::locate(&debug.types, self)
            .err()
            .or_else(|| (!code::has_room_for_jump(module, self)).then_some(Obstacle::NoRoom))
    }
}
