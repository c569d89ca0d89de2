//! Lets the debugger read files, as it does for `info proc mappings`.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use gdbstub::target::ext::host_io::*;
use retake_process::remote::memory_file;

use super::target::{Server, supports};

impl Server<'_> {
    /// The debugger knows the process, and its first thread, as number 1.
    fn path_of(&self, name: &[u8]) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(name));
        let own = Path::new("/proc").join(self.session.timeline.tracee().process_id().to_string());
        let below = path.strip_prefix("/proc/1/task/1").or_else(|_| path.strip_prefix("/proc/1"));
        below.map_or(path.into(), |below| own.join(below))
    }

    fn file(&self, descriptor: u32) -> HostIoResult<&File, Self> {
        self.files.get(&descriptor).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIo for Server<'_> {
    supports! {
        support_open: HostIoOpenOps<'_, Self>,
        support_close: HostIoCloseOps<'_, Self>,
        support_pread: HostIoPreadOps<'_, Self>,
        support_fstat: HostIoFstatOps<'_, Self>,
        support_readlink: HostIoReadlinkOps<'_, Self>,
        support_setfs: HostIoSetfsOps<'_, Self>,
    }
}

impl HostIoOpen for Server<'_> {
    fn open(&mut self, name: &[u8], flags: HostIoOpenFlags, _: HostIoOpenMode) -> HostIoResult<u32, Self> {
        if !flags.is_empty() {
            return Err(HostIoError::Errno(HostIoErrno::EROFS));
        }
        let path = self.path_of(name);
        let file = if path.starts_with("/proc") && path.ends_with("maps") {
            let text = std::fs::read_to_string(path)?;
            let own: String = text.split_inclusive('\n').filter(|line| !line.contains("/memfd:retake-")).collect();
            memory_file("retake-maps", own.as_bytes())?
        } else {
            File::open(path)?
        };
        let descriptor = self.files.last_key_value().map_or(0, |(last, _)| last + 1);
        self.files.insert(descriptor, file);
        Ok(descriptor)
    }
}

impl HostIoClose for Server<'_> {
    fn close(&mut self, descriptor: u32) -> HostIoResult<(), Self> {
        self.files.remove(&descriptor).map(drop).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIoPread for Server<'_> {
    fn pread(&mut self, descriptor: u32, count: usize, offset: u64, buffer: &mut [u8]) -> HostIoResult<usize, Self> {
        // Escapes can double the size, and the reply must fit a packet.
        let count = count.min(buffer.len() / 2 - 32);
        Ok(self.file(descriptor)?.read_at(&mut buffer[..count], offset)?)
    }
}

impl HostIoFstat for Server<'_> {
    fn fstat(&mut self, descriptor: u32) -> HostIoResult<HostIoStat, Self> {
        let metadata = self.file(descriptor)?.metadata()?;
        Ok(HostIoStat {
            st_dev: 0,
            st_ino: metadata.ino() as u32,
            st_mode: HostIoOpenMode::from_bits_truncate(metadata.mode()),
            st_nlink: 1,
            st_uid: metadata.uid(),
            st_gid: metadata.gid(),
            st_rdev: 0,
            st_size: metadata.size(),
            st_blksize: metadata.blksize(),
            st_blocks: metadata.blocks(),
            st_atime: metadata.atime() as u32,
            st_mtime: metadata.mtime() as u32,
            st_ctime: metadata.ctime() as u32,
        })
    }
}

impl HostIoReadlink for Server<'_> {
    fn readlink(&mut self, name: &[u8], buffer: &mut [u8]) -> HostIoResult<usize, Self> {
        let target = std::fs::read_link(self.path_of(name))?;
        Ok(super::target::copy_part(target.as_os_str().as_bytes(), 0, usize::MAX, buffer))
    }
}

impl HostIoSetfs for Server<'_> {
    fn setfs(&mut self, _: FsKind) -> HostIoResult<(), Self> {
        Ok(())
    }
}
