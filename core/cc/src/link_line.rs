//! Notes in a program which objects stood on its link line. The rest of its code comes from archives, and that is the
//! best evidence of what the library is.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use object::{Architecture, BinaryFormat, Endianness, Object, ObjectSymbol, SectionKind, SymbolKind};
use retake_program::{LINK_COMMAND_SECTION, LINK_LINE_SECTION};

use crate::command_line::CommandLine;

fn line(source: &OsStr, function: &str) -> String {
    format!("{}\t{function}\n", Path::new(source).file_name().unwrap_or_default().display())
}

/// `None` for anything but an object file.
fn lines_of_object(path: &OsStr) -> Option<String> {
    let cache = object::ReadCache::new(std::fs::File::open(path).ok()?);
    let file = object::File::parse(&cache).ok().filter(|file| file.kind() == object::ObjectKind::Relocatable)?;
    let named = |kind| file.symbols().filter(move |symbol| symbol.kind() == kind);
    let sources: Vec<_> = named(SymbolKind::File).filter_map(|symbol| symbol.name().ok()).collect();
    let function =
        named(SymbolKind::Text).find(|symbol| symbol.is_definition() && symbol.is_global() && !symbol.is_weak());
    let function = function.filter(|_| sources.len() == 1).and_then(|symbol| symbol.name().ok()).unwrap_or_default();
    Some(sources.into_iter().map(|source| line(source.as_ref(), function)).collect())
}

fn command_of(command_line: &CommandLine, compiler: &[String], arguments: &[OsString]) -> Vec<u8> {
    let folder = std::env::current_dir().unwrap_or_default().into_os_string();
    let words = [folder].into_iter().chain(compiler.iter().map(OsString::from)).chain(arguments.iter().cloned());
    let with_source = |word: OsString| {
        let source = match () {
            _ if command_line.sources().any(|source| **source == *word) => Some(line(&word, "")),
            _ if command_line.inputs.contains(&&*word) => lines_of_object(&word),
            _ => None,
        };
        let source = source.as_deref().and_then(|lines| lines.split('\t').next()).unwrap_or_default();
        [word.as_encoded_bytes(), b"\0", source.as_bytes(), b"\0"].concat()
    };
    words.flat_map(with_source).collect()
}

/// An object file that holds the note, and nothing else.
pub fn note(command_line: &CommandLine, compiler: &[String], arguments: &[OsString]) -> Vec<u8> {
    let sources = command_line.sources().map(|source| line(source, ""));
    let text: String = sources.chain(command_line.inputs.iter().filter_map(|input| lines_of_object(input))).collect();
    let mut object = object::write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    // Without this the stack would be executable.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    let section = object.add_section(Vec::new(), LINK_LINE_SECTION.into(), SectionKind::Other);
    object.append_section_data(section, text.as_bytes(), 1);
    let section = object.add_section(Vec::new(), LINK_COMMAND_SECTION.into(), SectionKind::Other);
    object.append_section_data(section, &command_of(command_line, compiler, arguments), 1);
    object.write().expect("plain sections can be written")
}
