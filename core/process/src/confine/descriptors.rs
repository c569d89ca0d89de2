//! Replaces each descriptor of a snapshot by one that nobody else has.

use std::fs::{File, Metadata};
use std::io::{
    Read, Seek, SeekFrom, {self},
};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, tee};
use retake_agent::protocol::{Descriptor, INPUT_DESCRIPTOR, MAX_DESCRIPTORS};

use crate::call::Job;
use crate::launch::streams::pending_bytes;
use crate::remote::areas::{SOCKET_DESCRIPTOR, setup_field};
use crate::remote::{Link, memory_file};
use crate::{Error, Result};

/// A larger file is not copied, and mutated calls can only read it.
const MAX_COPIED_BYTES: u64 = 64 << 20;
const ACTION: &str = "replace a descriptor";

struct Replacement {
    file: File,
    /// Whether it has an offset to put back.
    seekable: bool,
    pristine: Option<File>,
}

/// With no `output`, standard output and error stay as they are if they are retake's own.
pub fn privatize(link: &Link, job: &Job, output: Option<[BorrowedFd; 2]>) -> Result<()> {
    let entries = std::fs::read_dir(format!("/proc/{}/fd", link.pid))?;
    let mut numbers: Vec<u64> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    numbers.retain(|&number| number != SOCKET_DESCRIPTOR && !(output.is_some() && matches!(number, 1 | 2)));
    if job.input.is_some() {
        let file = memory_file("input", &[])?;
        let readers = if job.reads_file { &[INPUT_DESCRIPTOR][..] } else { &[INPUT_DESCRIPTOR, 0] };
        numbers.retain(|number| !readers.contains(number));
        readers.iter().try_for_each(|&number| install(link, file.as_fd(), number))?;
    }
    numbers.sort_unstable();
    if numbers.len() > MAX_DESCRIPTORS {
        return Err(Error::TooLarge(format!("{} open descriptors", numbers.len())));
    }
    for (number, sink) in (1..).zip(output.into_iter().flatten()) {
        install(link, sink, number)?;
    }
    let mut restored = Vec::new();
    for number in numbers {
        let path = format!("/proc/{}/fd/{number}", link.pid);
        let metadata = std::fs::metadata(&path)?;
        if is_memory_device(&metadata) || (matches!(number, 1 | 2) && is_own_output(&metadata)) {
            continue;
        }
        let (offset, flags) = read_info(&std::fs::read_to_string(format!("/proc/{}/fdinfo/{number}", link.pid))?);
        let Replacement { mut file, seekable, pristine } =
            replace(path.as_ref(), &metadata, offset, flags).or_else(|_| null())?;
        install(link, file.as_fd(), number)?;
        if seekable {
            let pristine = pristine.map(|pristine| give_high(link, &pristine)).transpose()?.unwrap_or(0);
            restored.push(Descriptor {
                number,
                offset: file.stream_position()?,
                pristine,
                size: file.metadata()?.len(),
            });
        }
    }
    link.write_list(setup_field!(descriptors), &restored)
}

fn install(link: &Link, descriptor: BorrowedFd, number: u64) -> Result<()> {
    let given = link.give_parked(descriptor)?;
    if given != number {
        link.syscall(ACTION, libc::SYS_dup2, &[given, number])?;
        link.syscall(ACTION, libc::SYS_close, &[given])?;
    }
    Ok(())
}

/// Keeps the numbers that a call's own `open` returns as they would be.
fn give_high(link: &Link, file: &File) -> Result<u64> {
    let given = link.give_parked(file.as_fd())?;
    let high = link.syscall(ACTION, libc::SYS_fcntl, &[given, libc::F_DUPFD as u64, SOCKET_DESCRIPTOR / 2])?;
    link.syscall(ACTION, libc::SYS_close, &[given])?;
    Ok(high)
}

/// null, zero and random have no state to share.
fn is_memory_device(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device()
        && matches!((libc::major(metadata.rdev()), libc::minor(metadata.rdev())), (1, 3 | 5 | 7..=9))
}

fn is_own_output(metadata: &Metadata) -> bool {
    let mut own = ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().filter_map(|path| std::fs::metadata(path).ok());
    own.any(|own| (own.dev(), own.ino()) == (metadata.dev(), metadata.ino()))
}

/// The offset and the flags.
fn read_info(text: &str) -> (u64, i32) {
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    (field("pos:").parse().unwrap_or(0), i32::from_str_radix(field("flags:"), 8).unwrap_or(0))
}

fn null() -> io::Result<Replacement> {
    Ok(Replacement { file: File::options().read(true).write(true).open("/dev/null")?, seekable: false, pristine: None })
}

fn reopen(file: &File, flags: i32) -> io::Result<File> {
    let access = flags & libc::O_ACCMODE;
    let mut options = File::options();
    options.read(access != libc::O_WRONLY).write(access != libc::O_RDONLY).custom_flags(flags & libc::O_APPEND);
    options.open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

fn replace(path: &Path, metadata: &Metadata, offset: u64, flags: i32) -> io::Result<Replacement> {
    let access = flags & libc::O_ACCMODE;
    if metadata.file_type().is_fifo() && access == libc::O_RDONLY {
        let file = reopen(&memory_file("pipe", &peek(path)?)?, libc::O_RDONLY)?;
        return Ok(Replacement { file, seekable: true, pristine: None });
    }
    if !metadata.is_file() && !metadata.is_dir() {
        return null();
    }
    let mut file = File::open(path)?;
    let mut pristine = None;
    if access != libc::O_RDONLY && metadata.len() <= MAX_COPIED_BYTES {
        let mut contents = Vec::new();
        file.take(MAX_COPIED_BYTES).read_to_end(&mut contents)?;
        file = reopen(&memory_file("copy", &contents)?, flags)?;
        pristine = Some(reopen(&memory_file("pristine", &contents)?, libc::O_RDONLY)?);
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(Replacement { file, seekable: true, pristine })
}

/// What is waiting in a pipe, which stays there for the real call.
fn peek(path: &Path) -> io::Result<Vec<u8>> {
    let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (mut reader, writer) = io::pipe()?;
    let waiting = pending_bytes(&pipe);
    if waiting > 0 {
        fcntl(&writer, FcntlArg::F_SETPIPE_SZ(fcntl(&pipe, FcntlArg::F_GETPIPE_SZ)?))?;
        tee(&pipe, &writer, waiting, SpliceFFlags::SPLICE_F_NONBLOCK)?;
    }
    drop(writer);
    let mut contents = Vec::new();
    reader.read_to_end(&mut contents)?;
    Ok(contents)
}
