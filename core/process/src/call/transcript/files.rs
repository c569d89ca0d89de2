//! Copies the files that a call is given: by a `FILE *`, by a descriptor or by their path.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::unistd::Pid;
use retake_log::{Bytes, Privacy};

use super::{Object, Pointee, ToldCall};
use crate::apply::parameter_type;

const MOST_BYTES: u64 = 4 << 20;

/// A file as one descriptor has it.
#[derive(Clone, Default)]
pub struct OpenFile {
    /// All that it holds.
    pub contents: Rc<[u8]>,
    /// Where the next read starts.
    pub offset: u64,
}

fn contents(path: &Path, privacy: &Privacy) -> Option<Rc<[u8]>> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MOST_BYTES)?;
    let mut bytes = std::fs::read(path).ok()?;
    privacy.mask(&mut bytes);
    Some(bytes.into())
}

fn open_file(pid: Pid, descriptor: u32, unread: u64, privacy: &Privacy) -> Option<OpenFile> {
    let facts = std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    let field = |name: &str| facts.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    if i32::from_str_radix(field("flags:")?, 8).ok()? & libc::O_ACCMODE == libc::O_WRONLY {
        return Some(OpenFile::default());
    }
    let contents = contents(format!("/proc/{pid}/fd/{descriptor}").as_ref(), privacy)?;
    Some(OpenFile { contents, offset: field("pos:")?.parse::<u64>().ok()?.saturating_sub(unread) })
}

pub fn add_files(call: &mut ToldCall, pid: Pid, edited: &[u32], privacy: &Privacy) {
    let (types, function) = (&call.target.debug_info().types, call.target.function());
    let mut descriptors: Vec<_> = edited.iter().filter(|_| call.is_own).map(|&number| (number, 0)).collect();
    for (index, (parameter, bytes)) in function.parameters.iter().zip(&call.arguments).enumerate() {
        let number = parameter_type(types, function, index)
            .filter(|ty| ty.is_integer() && ty.bytes == 4)
            .and_then(|ty| u32::try_from(ty.decode(bytes)).ok());
        let is_so_named = ["fd", "desc", "fileno"].iter().any(|word| parameter.name.to_lowercase().contains(word));
        descriptors.extend(
            number
                .filter(|number| *number > 2 && (is_so_named || (call.is_own && edited.contains(number))))
                .map(|number| (number, 0)),
        );
    }
    let dump = &mut call.dump;
    descriptors.extend(dump.pointees.values().filter_map(|pointee| {
        if let Pointee::File { descriptor, unread } = pointee { Some((*descriptor, *unread)) } else { None }
    }));
    dump.descriptors.extend(
        descriptors.into_iter().filter_map(|(number, unread)| Some((number, open_file(pid, number, unread, privacy)?))),
    );

    let is_argument = |object: &&Object| call.arguments.iter().any(|bytes| bytes[..] == object.address.to_le_bytes());
    for object in dump.objects.values().filter(|object| types.is_text(object.element)).filter(is_argument) {
        let name = Bytes(object.bytes.split(|&byte| byte == 0).next().unwrap_or_default().into());
        let path: PathBuf = dump.folder.join(name.path());
        // A mutant may name any file, and the user's own must not end up in a bug report.
        let is_private =
            !path.canonicalize().is_ok_and(|path| privacy.holds(&path) || path.starts_with(std::env::temp_dir()));
        dump.files
            .extend(Some(path).filter(|_| !is_private).and_then(|path| Some((name.0, contents(&path, privacy)?))));
    }
}
