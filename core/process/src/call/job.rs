//! Lets another thread fuzz a call too, from its own copy of the snapshot, without running the program again.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use retake_log::CallId;

use crate::call::snapshot::{Facts, map_arena};
use crate::call::{Arena, Snapshot};
use crate::intercept::Target;
use crate::launch::{Purpose, Setting};
use crate::remote::{AddressSpace, Adopted, Link, Listener, Modules};
use crate::{Error, Result, confine};

/// What all threads of one run share.
#[derive(Clone)]
pub struct Common {
    pub(crate) copies: Arc<Mutex<Listener>>,
    pub(crate) purpose: Purpose,
    pub setting: Setting,
    /// The run's own temporary folder.
    pub(crate) folder: PathBuf,
    /// The file that `@@` stands for, where the input is what is edited.
    pub(crate) input: Option<PathBuf>,
    pub reads_file: bool,
}

/// What the snapshots of one thread share. They may outlive the program.
pub struct Job {
    pub arena: Arena,
    pub(crate) modules: Modules,
    /// Where the temporary files of its mutated calls go.
    pub(crate) scratch: PathBuf,
    common: Common,
    /// The first job ends the run's processes, once nothing needs them.
    _group: Option<crate::launch::Group>,
}

impl std::ops::Deref for Job {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

/// A copy of a snapshot on its way to another thread.
pub struct Handoff {
    link: Link,
    process: Adopted,
    id: CallId,
    entry: u64,
    facts: Arc<Facts>,
}

impl Snapshot {
    pub fn hand_off(&self) -> Result<Handoff> {
        let link = self.link.copy(&self.shared.copies)?;
        Ok(Handoff {
            process: Adopted(link.pid),
            link,
            id: self.id.clone(),
            entry: self.target.entry(),
            facts: self.facts.clone(),
        })
    }
}

impl Job {
    /// Faults are told apart by their functions, and input is followed, also in modules with no debug info.
    pub(crate) fn assume_functions(&self, space: &AddressSpace, is_whole_program: bool) {
        let is_wanted = |index: usize, loaded: &crate::remote::Loaded| {
            self.setting.has_faults()
                || (is_whole_program && index == 0)
                || (self.input.is_some() && space.is_part_of_program(loaded))
        };
        let modules =
            space.modules.iter().enumerate().filter(|(index, loaded)| !loaded.is_agent && is_wanted(*index, loaded));
        modules.for_each(|(_, loaded)| loaded.module.assume_functions());
    }

    pub fn new(common: Common, number: usize) -> Result<Rc<Self>> {
        Self::owning(common, number, Modules::default(), None)
    }

    pub(crate) fn owning(
        common: Common,
        number: usize,
        modules: Modules,
        group: Option<crate::launch::Group>,
    ) -> Result<Rc<Self>> {
        let scratch = common.folder.join("scratch").join(number.to_string());
        std::fs::create_dir(&scratch)?;
        Ok(Rc::new(Self { arena: Arena::new()?, modules, scratch, common, _group: group }))
    }

    pub fn adopt(self: &Rc<Self>, Handoff { link, process, id, entry, facts }: Handoff) -> Result<Snapshot> {
        let space = AddressSpace::read(link.pid, &self.modules)?;
        let null = File::options().write(true).open("/dev/null")?;
        self.assume_functions(&space, id.function == "main");
        map_arena(&link, self)?;
        confine::privatize_descriptors(&link, self, Some([null.as_fd(), null.as_fd()]))?;
        confine::name_folders(&link, self)?;
        let loaded = space.module_at(entry).ok_or(Error::Gone)?.clone();
        let functions = &loaded.module.user_debug_info().ok_or(Error::Gone)?.functions;
        let index = functions
            .iter()
            .position(|function| function.entry() == Some(loaded.file_address(entry)))
            .ok_or(Error::Gone)?;
        Ok(Snapshot {
            id,
            target: Target { loaded, index },
            space,
            facts,
            link,
            _process: Some(process),
            shared: self.clone(),
        })
    }
}
