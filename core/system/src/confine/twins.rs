//! Gives a parked process a private twin of each descriptor, and the steps that put the twins back after a call.

use super::View;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use retake_agent::protocol::*;
use zerocopy::IntoBytes;

use super::descriptors::{Descriptor, Inheritance, Object};
use crate::remote::areas::setup_field;
use crate::remote::{Link, memory_file};
use crate::{Error, Result};

const ACTION: &str = "replace a descriptor";

/// The standard streams that edited calls get in place of the program's.
#[derive(Clone, Copy)]
pub struct Streams<'a> {
    /// Standard output and error. With `None`, those that are retake's own stay as they are.
    pub output: Option<[BorrowedFd<'a>; 2]>,
    /// The descriptors from which an edited input is read.
    pub input: &'a [u64],
    /// The files whose contents cases may replace.
    pub edited: &'a [EditedFile],
}

/// A file whose contents cases may replace.
#[derive(Clone)]
pub struct EditedFile {
    /// A descriptor by which the process has it open; else the call opens it by `path`.
    pub descriptor: Option<u64>,
    /// Its path, if it still has one.
    pub path: Option<PathBuf>,
    /// What it holds.
    pub contents: Arc<[u8]>,
    /// Where the part that is replaced begins.
    pub start: u64,
}

/// What has been put in the place of a process's files.
#[derive(Default)]
pub struct Twins {
    /// They make paths lead to twins.
    pub views: Vec<View>,
    /// For each edited file, the agent's descriptor of its twin.
    pub edited: Vec<u64>,
}

struct Installer<'a> {
    link: &'a Link,
    inheritance: &'a Inheritance,
    reserved: Vec<u64>,
    /// The standard streams that the process gets whether or not it has them open.
    given: Vec<u64>,
    reset: Vec<Step>,
    open_channels: Vec<Step>,
    step_data: Vec<u8>,
    twins: Twins,
}

fn step(number: i64, given: &[u64]) -> Step {
    let mut arguments = [0; 6];
    arguments[..given.len()].copy_from_slice(given);
    Step { number: number as u64, arguments }
}

fn reopen(path: &str, flags: i32) -> io::Result<File> {
    let access = flags & libc::O_ACCMODE;
    let kept = flags & (libc::O_APPEND | libc::O_NONBLOCK);
    File::options().read(access != libc::O_WRONLY).write(access != libc::O_RDONLY).custom_flags(kept).open(path)
}

impl Descriptor {
    fn exec_flag(&self) -> u64 {
        (self.flags & libc::O_CLOEXEC) as u64
    }
}

impl Inheritance {
    /// The file behind a descriptor, from its offset on or `whole`. `None` if the library may have written that itself.
    pub fn edited(&self, number: u64, whole: bool) -> Option<EditedFile> {
        let descriptor = self.descriptors.iter().find(|own| own.number == number)?;
        let Object::Copied { contents, path, is_writable } = &self.objects[descriptor.object] else { return None };
        let start = if whole { 0 } else { descriptor.offset.min(contents.len() as u64) };
        (!is_writable || start == 0).then(|| EditedFile {
            descriptor: Some(number),
            path: path.clone(),
            contents: contents[..].into(),
            start,
        })
    }

    pub(super) fn install(&self, link: &Link, streams: Streams) -> Result<Twins> {
        let mut installer = Installer {
            link,
            inheritance: self,
            reserved: vec![SOCKET_DESCRIPTOR, INPUT_DESCRIPTOR],
            given: streams.output.iter().flat_map(|_| [1, 2]).chain(streams.input.iter().copied()).collect(),
            reset: Vec::new(),
            open_channels: Vec::new(),
            step_data: Vec::new(),
            twins: Twins::default(),
        };
        let mut done = Vec::new();
        for file in streams.edited {
            let object = self.descriptors.iter().find(|own| Some(own.number) == file.descriptor).map(|own| own.object);
            let descriptors: Vec<_> = self.descriptors.iter().filter(|own| Some(own.object) == object).collect();
            let live = installer.add_writable(&file.contents, file.path.clone(), &descriptors)?;
            installer.twins.edited.push(live);
            done.extend(object);
        }
        for (index, object) in self.objects.iter().enumerate().filter(|(index, _)| !done.contains(index)) {
            let is_its =
                |descriptor: &&Descriptor| descriptor.object == index && !streams.input.contains(&descriptor.number);
            installer.add(object, &self.descriptors.iter().filter(is_its).collect::<Vec<_>>())?;
        }
        installer.add_watchlists();
        let object_of =
            |number| self.descriptors.iter().find(|own| own.number == number).map(|own| &self.objects[own.object]);
        let is_kept = |number| !matches!(object_of(number), None | Some(Object::Outside));
        for (number, sink) in (1..).zip(streams.output.into_iter().flatten()).filter(|&(number, _)| !is_kept(number)) {
            installer.place(sink, number, 0)?;
        }
        let input = memory_file("retake-input", &[])?;
        streams.input.iter().try_for_each(|&number| installer.place(input.as_fd(), number, 0))?;

        let is_input_file =
            matches!(object_of(0), Some(Object::Copied { .. } | Object::Shared)) && !streams.input.contains(&0);
        let input_offset = if is_input_file { self.descriptors[0].offset } else { u64::MAX };
        link.write(setup_field!(files.input_offset), input_offset.as_bytes())?;
        link.write(setup_field!(files.keeps_output), u64::from(is_kept(1) || is_kept(2)).as_bytes())?;
        installer.finish()
    }
}

impl Installer<'_> {
    fn place(&self, file: BorrowedFd, number: u64, exec_flag: u64) -> Result<()> {
        let given = self.link.give_parked(file)?;
        if given != number {
            self.link.syscall(ACTION, libc::SYS_dup3, &[given, number, exec_flag])?;
            self.link.syscall(ACTION, libc::SYS_close, &[given])?;
        }
        Ok(())
    }

    fn is_free(&self, number: &u64) -> bool {
        ![&self.inheritance.numbers, &self.reserved, &self.given].iter().any(|taken| taken.contains(number))
    }

    /// Gives the process a descriptor of retake's own, far from the numbers that its `open` returns.
    fn reserve(&mut self, file: &File) -> Result<u64> {
        let number = (0..SOCKET_DESCRIPTOR).rev().find(|number| self.is_free(number)).unwrap_or(0);
        self.reserved.push(number);
        self.place(file.as_fd(), number, 0).map(|()| number)
    }

    /// Returns the address that the bytes have in the process.
    fn data(&mut self, bytes: &[u8]) -> u64 {
        self.step_data.extend(bytes);
        setup_field!(files.step_data) + (self.step_data.len() - bytes.len()) as u64
    }

    fn add(&mut self, object: &Object, descriptors: &[&Descriptor]) -> Result<()> {
        let Some(first) = descriptors.first() else { return Ok(()) };
        match object {
            Object::Copied { contents, path, is_writable: true } => {
                self.add_writable(contents, path.clone(), descriptors).map(drop)
            }
            Object::Copied { contents, .. } => {
                let copy = memory_file("retake-copy", contents)?;
                self.open_each(&format!("/proc/self/fd/{}", copy.as_raw_fd()), descriptors, !0)
            }
            Object::Shared => {
                self.open_each(&format!("/proc/{}/fd/{}", self.link.pid, first.number), descriptors, !libc::O_ACCMODE)
            }
            // Until a call begins, even a channel's numbers only hold `/dev/null`. An end that the snapshot kept open
            // would never be seen to close.
            _ => {
                let null = reopen("/dev/null", libc::O_RDWR)?;
                descriptors.iter().try_for_each(|own| self.place(null.as_fd(), own.number, own.exec_flag()))?;
                self.add_channel(object, descriptors);
                Ok(())
            }
        }
    }

    /// A twin that is put back after each call. Returns the agent's descriptor of it.
    fn add_writable(&mut self, contents: &[u8], path: Option<PathBuf>, descriptors: &[&Descriptor]) -> Result<u64> {
        let copy = memory_file("retake-copy", contents)?;
        let (live, pristine) = (self.reserve(&copy)?, self.reserve(&memory_file("retake-pristine", contents)?)?);
        let size = contents.len() as u64;
        self.reset.push(step(libc::SYS_ftruncate, &[live, size]));
        self.reset.extend([live, pristine].map(|number| step(libc::SYS_lseek, &[number])));
        self.reset.push(step(libc::SYS_sendfile, &[live, pristine, 0, size]));
        self.twins.views.extend(path.map(|path| View::of_descriptor(path, live, true)));
        self.open_each(&format!("/proc/self/fd/{}", copy.as_raw_fd()), descriptors, !0).map(|()| live)
    }

    fn open_each(&mut self, path: &str, descriptors: &[&Descriptor], kept_flags: i32) -> Result<()> {
        for own in descriptors {
            let flags = own.flags & kept_flags;
            if let Some(twin) = own.twin.filter(|&twin| descriptors.iter().any(|other| other.number == twin)) {
                self.link.syscall(ACTION, libc::SYS_dup3, &[twin, own.number, own.exec_flag()])?;
                continue;
            }
            let mut file = reopen(path, flags).or_else(|_| reopen("/dev/null", libc::O_RDWR))?;
            file.seek(SeekFrom::Start(own.offset))?;
            self.place(file.as_fd(), own.number, own.exec_flag())?;
            self.reset.extend([
                step(libc::SYS_lseek, &[own.number, own.offset]),
                step(libc::SYS_fcntl, &[own.number, libc::F_SETFL as u64, flags as u64]),
                step(libc::SYS_fcntl, &[own.number, libc::F_SETFD as u64, (own.exec_flag() != 0).into()]),
            ]);
        }
        Ok(())
    }

    /// The kernel hands out the lowest free numbers, so those of new ends are known beforehand.
    fn new_ends(&self) -> Vec<u64> {
        (0..).filter(|number| self.is_free(number)).take(2).collect()
    }

    fn add_channel(&mut self, object: &Object, descriptors: &[&Descriptor]) {
        let ends = self.new_ends();
        let room = self.data(&[0; 8]);
        match object {
            Object::Channel { socket_type, waiting } => {
                self.open_channels.push(match *socket_type {
                    Some(kind) => {
                        step(libc::SYS_socketpair, &[libc::AF_UNIX as u64, kind | libc::SOCK_NONBLOCK as u64, 0, room])
                    }
                    None => step(libc::SYS_pipe2, &[room, libc::O_NONBLOCK as u64]),
                });
                for (end, messages) in waiting.iter().enumerate() {
                    for message in messages.iter().filter(|message| !message.is_empty()) {
                        let address = self.data(message);
                        self.open_channels.push(step(libc::SYS_write, &[ends[1 - end], address, message.len() as u64]));
                    }
                }
            }
            &Object::Counter { count, is_semaphore } => {
                let flags = if is_semaphore { libc::EFD_SEMAPHORE } else { 0 };
                self.open_channels.push(step(libc::SYS_eventfd2, &[count, flags as u64]));
            }
            Object::Watchlist(_) => self.open_channels.push(step(libc::SYS_epoll_create1, &[])),
            _ => return,
        }
        for own in descriptors {
            self.open_channels.extend([
                step(libc::SYS_dup3, &[ends[own.end], own.number, own.exec_flag()]),
                step(libc::SYS_fcntl, &[own.number, libc::F_SETFL as u64, own.flags as u64]),
            ]);
        }
        self.open_channels.extend(ends.iter().map(|&end| step(libc::SYS_close, &[end])));
    }

    /// Last of all, since they name the other channels.
    fn add_watchlists(&mut self) {
        for own in self.inheritance.descriptors.iter().filter(|own| own.twin.is_none()) {
            let Object::Watchlist(watched) = &self.inheritance.objects[own.object] else { continue };
            for &(number, events, data) in watched {
                let event = self.data(&[events.as_bytes(), data.as_bytes()].concat());
                self.open_channels
                    .push(step(libc::SYS_epoll_ctl, &[own.number, libc::EPOLL_CTL_ADD as u64, number, event]));
            }
        }
    }

    fn finish(self) -> Result<Twins> {
        if self.reset.len().max(self.open_channels.len()) > MAX_STEPS || self.step_data.len() > MAX_STEP_DATA_BYTES {
            return Err(Error::TooLarge("too much data waiting in its pipes".into()));
        }
        self.link.write_list(setup_field!(files.reserved), &self.reserved)?;
        self.link.write_list(setup_field!(files.reset), &self.reset)?;
        self.link.write_list(setup_field!(files.open_channels), &self.open_channels)?;
        self.link.write(setup_field!(files.step_data), &self.step_data)?;
        Ok(self.twins)
    }
}
