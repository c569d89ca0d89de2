//! The word that a run gives of each public call, if its setting asks for a transcript.

use std::sync::Arc;

use retake_agent::protocol::{Lineage, Message};

use super::{Callees, Program, RealRun, SideMap};
use crate::remote::{Link, Modules};
use crate::{Error, Result};

/// A process that waits at the start or at the end of a public call.
pub struct Told {
    pub(crate) link: Link,
    pub(crate) message: Message,
    pub(crate) callees: Arc<Callees>,
    pub(crate) sides: Arc<SideMap>,
    pub(crate) program: Arc<Program>,
    pub(crate) cache: Modules,
}

impl RealRun {
    pub(super) fn told(&mut self, link: Link, message: Message) -> Result<Told> {
        let space = match self.spaces.get(&link.pid) {
            Some(space) => space.clone(),
            None => self.space_with(link.pid, 0)?,
        };
        let lineage: Lineage = link.value(space.agent_symbol("retake_lineage")?)?;
        let started = self.started.get((lineage.root as usize).wrapping_sub(1)).ok_or(Error::Overwritten)?;
        let (callees, sides, program) = (started.callees.clone(), started.sides.clone(), started.program.clone());
        Ok(Told { link, message, callees, sides, program, cache: self.cache.clone() })
    }
}
