//! What a core file shows of the thread that has crashed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache};
use retake_agent::protocol::{MAX_FRAMES, PAGE};
use zerocopy::FromBytes;

use super::stack::{Stack, frames_from};
use super::{AddressSpace, Cause, Mapping, Modules, Registers, SignalInfo, Stop};

/// The notes of a process with thousands of threads take less.
const MOST_NOTE_BYTES: u64 = 256 << 20;

/// Why a core file gives no stack.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum CoreError {
    #[error("it is a core file, but cut short, damaged, or not of x86-64 Linux")]
    Damaged,
    #[error("it is a core file of a process that no signal has ended")]
    NoCrash,
    #[error("it is a core file of {0}, which is not here; name that with --program")]
    NoProgram(PathBuf),
    #[error("it is a core file of another build of {0}; name the one that crashed with --program")]
    OtherBuild(PathBuf),
}

/// A core file. Only the parts that are asked for are read.
pub struct CoreFile {
    file: File,
    segments: Vec<ProgramHeader64<LE>>,
    /// The first note of each kind, which is about the thread that has crashed.
    notes: Vec<(u32, Vec<u8>)>,
}

fn is_binary(path: &Path) -> bool {
    let mut magic = [0; 4];
    // Opening a pipe would wait for a writer.
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == elf::ELFMAG
}

impl CoreFile {
    fn open(path: &Path) -> Option<Self> {
        let data = ReadCache::new(File::open(path).ok()?);
        let header = FileHeader64::<LE>::parse(&data).ok().filter(|header| header.e_machine(LE) == elf::EM_X86_64)?;
        let (segments, mut notes) = (header.program_headers(LE, &data).ok()?.to_vec(), Vec::new());
        for segment in segments.iter().filter(|segment| segment.p_filesz(LE) <= MOST_NOTE_BYTES) {
            for note in segment.notes(LE, &data).ok()?.into_iter().flatten().map_while(Result::ok) {
                let kind = note.n_type(LE).0;
                if note.name() == elf::ELF_NOTE_CORE && notes.iter().all(|(known, _)| *known != kind) {
                    notes.push((kind, note.desc().to_vec()));
                }
            }
        }
        Some(Self { file: data.into_inner(), segments, notes })
    }

    fn note(&self, kind: elf::NoteType) -> Option<&[u8]> {
        self.notes.iter().find(|(own, _)| *own == kind.0).map(|(_, bytes)| &bytes[..])
    }

    fn segment_at(&self, address: u64) -> Option<&ProgramHeader64<LE>> {
        let mut loaded = self.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        loaded.find(|segment| address.wrapping_sub(segment.p_vaddr(LE)) < segment.p_memsz(LE))
    }

    /// As many of the bytes as have been dumped.
    pub(super) fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let Some(segment) = self.segment_at(address) else { return Vec::new() };
        let skipped = address.wrapping_sub(segment.p_vaddr(LE));
        let mut bytes = vec![0; segment.p_filesz(LE).saturating_sub(skipped).min(length as u64) as usize];
        let count = self.file.read_at(&mut bytes, segment.p_offset(LE).saturating_add(skipped)).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    /// The note has a count, a page size, three words for each mapping, and then their names.
    fn mapped_files(&self) -> Option<Vec<Mapping>> {
        let ([count, page], mut rest) = <[u64; 2]>::read_from_prefix(self.note(elf::NT_FILE)?).ok()?;
        let names = rest.split_off(usize::try_from(count.checked_mul(24)?).ok()?..)?.split(|&byte| byte == 0);
        let mapping = |(words, name): (&[u8], &[u8])| {
            let [start, end, pages] = <[u64; 3]>::read_from_bytes(words).ok()?;
            // gdb leaves out the segments of code, which no process has changed.
            let is_code = self.segment_at(start).is_none_or(|segment| segment.p_flags(LE).contains(elf::PF_X));
            let (protection, name) = (if is_code { libc::PROT_EXEC } else { 0 }, OsStr::from_bytes(name).into());
            Some(Mapping { addresses: start..end, protection, shared: false, offset: pages.checked_mul(page)?, name })
        };
        rest.chunks(24).zip(names).map(mapping).collect()
    }

    fn signal_and_registers(&self) -> Option<(SignalInfo, Registers)> {
        /// In the kernel's `elf_prstatus`.
        const SIGNAL: usize = 12;
        const REGISTERS: usize = 112;
        let status = self.note(elf::NT_PRSTATUS)?;
        let (words, _) = <[u64; 27]>::read_from_prefix(status.get(REGISTERS..)?).ok()?;
        // SAFETY: the struct is 27 integers of 64 bits.
        let registers = Registers(unsafe { std::mem::transmute::<[u64; 27], libc::user_regs_struct>(words) });
        let info = self.note(elf::NT_SIGINFO).and_then(|bytes| FromBytes::read_from_bytes(bytes).ok()).map(SignalInfo);
        Some((info.unwrap_or(SignalInfo::new(status[SIGNAL].into(), 0)), registers))
    }

    fn entry(&self) -> Option<u64> {
        let mut pairs = self.note(elf::NT_AUXV)?.chunks(16).filter_map(|pair| <[u64; 2]>::read_from_bytes(pair).ok());
        pairs.find(|&[key, _]| key == libc::AT_ENTRY).map(|[_, entry]| entry)
    }

    /// Whether a binary is the one that was mapped. `None` if it is no binary. The first page has the build id.
    fn has_mapped(&self, first: &Mapping, path: &Path, modules: &Modules) -> Option<bool> {
        let module = is_binary(path).then(|| modules.open(path).ok())??;
        let page = self.read(first.addresses.start, PAGE as usize);
        let id = module.build_id.as_ref().filter(|_| page.starts_with(&elf::ELFMAG));
        Some(id.is_none_or(|id| memchr::memmem::find(&page, id).is_some()))
    }

    /// Where the process has stopped. `programs` stand in for binaries that are gone, or have been built again.
    pub fn crash(path: &Path, programs: &[PathBuf], modules: &Modules) -> Result<(Stop, AddressSpace), CoreError> {
        let core = Self::open(path).ok_or(CoreError::Damaged)?;
        let ((info, registers), entry) = core.signal_and_registers().zip(core.entry()).ok_or(CoreError::Damaged)?;
        let mut mappings = core.mapped_files().ok_or(CoreError::Damaged)?;
        let mut program = None;
        for file in mappings.chunk_by_mut(|one, next| one.name == next.name) {
            let (first, is_program) = (&file[0], file.iter().any(|mapping| mapping.addresses.contains(&entry)));
            let given = programs.iter().filter(|path| is_program || path.file_name() == first.name.file_name());
            let fits: Vec<_> =
                given.chain([&first.name]).map(|path| (path, core.has_mapped(first, path, modules))).collect();
            let found =
                fits.iter().find(|(_, fits)| *fits == Some(true)).and_then(|(path, _)| std::path::absolute(path).ok());
            match found {
                None if is_program && fits.iter().all(|(_, fits)| fits.is_none()) => {
                    return Err(CoreError::NoProgram(first.name.clone()));
                }
                None if is_program => return Err(CoreError::OtherBuild(first.name.clone())),
                _ => file.iter_mut().for_each(|mapping| mapping.name = found.clone().unwrap_or_default()),
            }
            program = program.or(found.filter(|_| is_program));
        }
        let space = AddressSpace::of(mappings, &program.ok_or(CoreError::Damaged)?, modules);
        let in_file = space
            .module_at(registers.rip)
            .and_then(|loaded| loaded.module.bytes_at(loaded.file_address(registers.rip)));
        let is_crash = ![0, libc::SIGSTOP].contains(&info.number());
        let cause = Cause::of_fault(info, &registers, in_file.unwrap_or_default()).ok().filter(|_| is_crash);
        let frames = frames_from(registers.for_unwinding(), Stack::Dumped(&core), None, &space);
        let frames = frames.take(MAX_FRAMES).map(|frame| frame.address).collect();
        Ok((Stop { cause: cause.ok_or(CoreError::NoCrash)?, frames }, space))
    }
}
