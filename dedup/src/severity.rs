//! Rates a report by its kind, access and address. The classes are those of CASR; this is triage, not proof.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Access, Report};

/// CASR's three classes, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Severity {
    /// `NOT_EXPLOITABLE`
    NotExploitable,
    /// `PROBABLY_EXPLOITABLE`
    ProbablyExploitable,
    /// `EXPLOITABLE`
    Exploitable,
}

/// How bad a crash is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rating {
    /// Its class.
    pub severity: Severity,
    /// Why, in a few words.
    pub reason: &'static str,
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::NotExploitable => "NOT_EXPLOITABLE",
            Self::ProbablyExploitable => "PROBABLY_EXPLOITABLE",
            Self::Exploitable => "EXPLOITABLE",
        })
    }
}

impl Report {
    pub(crate) fn is_overrun(&self) -> bool {
        let kind = self.kind.as_str();
        kind.ends_with("buffer-overflow")
            || kind.ends_with("buffer-underflow")
            || matches!(kind, "container-overflow" | "intra-object-overflow" | "unknown-crash" | "tag-mismatch")
    }

    pub(crate) fn is_fault(&self) -> bool {
        matches!(self.kind.as_str(), "SEGV" | "BUS")
    }

    fn is_allocators_abort(&self) -> bool {
        self.stack.iter().any(|frame| frame.plain_function().as_deref() == Some("malloc_printerr"))
    }

    /// By its kind, its access and its address.
    pub fn rating(&self) -> Rating {
        use Severity::*;
        let kind = self.kind.as_str();
        let is_stale = self.kind.contains("use-after-");
        let (severity, reason) = match self.access {
            _ if kind == "use-after-poison" => (ProbablyExploitable, "it uses memory that the program has forbidden"),
            Some(Access::Write) if self.is_overrun() => (Exploitable, "it writes outside a buffer"),
            Some(Access::Write) if is_stale => (Exploitable, "it writes to memory that is no longer its own"),
            Some(Access::Read) if self.is_overrun() => (NotExploitable, "it only reads outside a buffer"),
            Some(Access::Read) if is_stale => (NotExploitable, "it only reads memory that is no longer its own"),
            None if self.is_overrun() || is_stale => (ProbablyExploitable, "a bad access that may be a write"),
            Some(Access::Execute) if self.is_near_null() => (ProbablyExploitable, "it jumps to an address near NULL"),
            Some(Access::Execute) => (Exploitable, "it jumps to a bad address"),
            Some(Access::Write) if self.is_fault() && self.is_near_null() => {
                (ProbablyExploitable, "it writes near NULL")
            }
            Some(Access::Write) if self.is_fault() => (Exploitable, "it writes to a wild address"),
            Some(Access::Read) if self.is_fault() && self.is_near_null() => (NotExploitable, "it reads near NULL"),
            Some(Access::Read) if self.is_fault() => (NotExploitable, "it only reads from a wild address"),
            _ if kind.ends_with("param-overlap") => (Exploitable, "it copies between overlapping ranges"),
            _ => match kind {
                "negative-size-param" => (ProbablyExploitable, "it passes a negative size"),
                "calloc-overflow" | "reallocarray-overflow" | "pvalloc-overflow" => {
                    (ProbablyExploitable, "an allocation's size overflows")
                }
                "ILL" => (ProbablyExploitable, "it runs a bad instruction"),
                "stack-smashing" => (ProbablyExploitable, "it overwrote a stack guard"),
                "SEGV" | "BUS" => (NotExploitable, "a bad access of unknown kind"),
                "double-free" | "bad-free" | "alloc-dealloc-mismatch" | "new-delete-type-mismatch" => {
                    (NotExploitable, "it frees wrongly")
                }
                "stack-overflow" => (NotExploitable, "it runs out of stack"),
                "ABRT" | "crash" | "deadly-signal" if self.is_allocators_abort() => {
                    (ProbablyExploitable, "the allocator has found its heap corrupted")
                }
                "overwrites-const-input" => (ProbablyExploitable, "it writes to its constant input"),
                "ABRT" => (NotExploitable, "it aborts"),
                "FPE" => (NotExploitable, "an arithmetic fault"),
                Report::UNINITIALISED => (NotExploitable, "it uses an uninitialised value"),
                Report::OUT_OF_BOUNDS => (ProbablyExploitable, "it reads or writes what lies beside an array"),
                "allocation-size-too-big" | "out-of-memory" => (NotExploitable, "it asks for too much memory"),
                "data-race" => (NotExploitable, "a data race"),
                Self::LEAK => (NotExploitable, "it leaks memory"),
                Self::UNDEFINED => (NotExploitable, "undefined behaviour with no sign of corruption"),
                Self::HANG => (NotExploitable, "it does not finish"),
                _ => (NotExploitable, "nothing shows that memory is corrupted"),
            },
        };
        Rating { severity, reason }
    }
}
