//! Tells the library's source files from those of its callers: by the link line first, and then by their paths.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::{Side, SideRules};

/// Such a folder or file is no part of the library, however it is linked.
const TEST_WORDS: [&str; 21] = [
    "test",
    "tests",
    "testing",
    "testsuite",
    "unittest",
    "unittests",
    "regress",
    "unity",
    "cmocka",
    "tap",
    "libtap",
    "greatest",
    "munit",
    "minunit",
    "acutest",
    "cutest",
    "criterion",
    "gtest",
    "googletest",
    "catch2",
    "doctest",
];
/// These count only where the link line says nothing.
const CALLER_FOLDERS: [&str; 15] = [
    "t",
    "check",
    "spec",
    "example",
    "examples",
    "demo",
    "demos",
    "samples",
    "tool",
    "tools",
    "programs",
    "apps",
    "bench",
    "benchmarks",
    "fuzz",
];
/// An archive from such a folder is something that the library uses, and does not make the loose objects callers.
const VENDOR_FOLDERS: [&str; 6] = ["vendor", "third_party", "thirdparty", "3rdparty", "deps", "external"];

/// How a file's code has come into the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linked {
    /// Another file includes it.
    Included,
    /// Its object stands on the link line, or nothing is known of that line.
    Loose,
    /// It is in an archive or a shared library.
    Packed,
}

/// A source file that has functions in a program.
#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub linked: Linked,
    pub has_main: bool,
}

fn words(path: &Path) -> (Vec<String>, Vec<String>) {
    let lower = |name: &std::ffi::OsStr| name.to_string_lossy().to_lowercase();
    let folders = path.parent().into_iter().flatten().map(lower).collect();
    let stem = path.file_stem().map(lower).unwrap_or_default();
    (folders, stem.split(|letter: char| !letter.is_alphabetic()).map(str::to_owned).collect())
}

fn is_among(words: &[String], list: &[&str]) -> bool {
    words.iter().any(|word| list.contains(&word.as_str()))
}

/// The deepest folder that holds all of the paths.
pub fn common_folder<'a>(mut paths: impl Iterator<Item = &'a Path>) -> PathBuf {
    let first = paths.next().and_then(Path::parent).unwrap_or(Path::new(""));
    let shared = |folder: &'a Path, path: &Path| {
        folder.ancestors().find(|above| path.starts_with(above)).unwrap_or(Path::new(""))
    };
    paths.fold(first, shared).into()
}

/// Whether a pattern of retake.toml names the file or one of its folders.
pub fn is_named_by(patterns: &[String], path: &Path) -> bool {
    let text = path.to_string_lossy();
    let fits = |pattern: &str| {
        ["*/{}", "*/{}/*", "{}", "{}/*"].iter().any(|form| WildMatch::new(&form.replace("{}", pattern)).matches(&text))
    };
    patterns.iter().any(|pattern| fits(pattern.trim_start_matches("./").trim_end_matches('/')))
}

/// One side for each file. `None` for one that holds both: a program that is its own library.
pub fn divide(files: &[SourceFile], rules: &SideRules) -> Vec<Option<Side>> {
    let root = common_folder(files.iter().map(|file| &*file.path));
    let words: Vec<_> = files.iter().map(|file| words(file.path.strip_prefix(&root).unwrap_or(&file.path))).collect();
    let is_test = |index: usize| {
        let (folders, stem) = &words[index];
        let starts_so = files[index].linked != Linked::Packed && stem.iter().any(|word| word.starts_with("test"));
        // A framework that a project brings along has a folder of its own, named after what it does.
        let is_framework = folders
            .iter()
            .any(|folder| folder.ends_with("test") && !["latest", "attest", "contest"].contains(&folder.as_str()));
        is_framework || is_among(folders, &TEST_WORDS) || is_among(stem, &TEST_WORDS) || starts_so
    };
    let is_packed_library =
        |index: usize| files[index].linked == Linked::Packed && !is_test(index) && !files[index].has_main;
    let has_link_line =
        (0..files.len()).any(|index| is_packed_library(index) && !is_among(&words[index].0, &VENDOR_FOLDERS));
    let by_itself = |index: usize| match &files[index] {
        file if is_named_by(&rules.library, &file.path) => Side::Library,
        file if is_named_by(&rules.callers, &file.path) => Side::Caller,
        _ if is_packed_library(index) => Side::Library,
        file if file.has_main || is_test(index) || is_among(&words[index].0, &CALLER_FOLDERS) => Side::Caller,
        file if file.linked == Linked::Loose && has_link_line => Side::Caller,
        _ => Side::Library,
    };
    let folder_has = |folder: Option<&Path>, side: Side| {
        (0..files.len()).any(|other| {
            files[other].linked != Linked::Included && files[other].path.parent() == folder && by_itself(other) == side
        })
    };
    // Where the library has a folder of its own, a header that lies only among callers is theirs.
    let side = |(index, file): (usize, &SourceFile)| {
        let is_callers_header = file.linked == Linked::Included
            && has_link_line
            && !is_named_by(&rules.library, &file.path)
            && folder_has(file.path.parent(), Side::Caller)
            && !folder_has(file.path.parent(), Side::Library);
        if is_callers_header { Side::Caller } else { by_itself(index) }
    };
    let sides: Vec<_> = files.iter().enumerate().map(side).collect();
    let has_library = sides.contains(&Side::Library);
    let settled = |(file, side): (&SourceFile, Side)| {
        let is_both =
            file.has_main && (!has_library || side == Side::Library) && !is_named_by(&rules.callers, &file.path);
        (!is_both).then_some(side)
    };
    files.iter().zip(sides).map(settled).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use Linked::*;

    /// The first file has `main`. Returns a letter for each file's side.
    fn letters(files: &[(&str, Linked)], rules: &SideRules) -> String {
        let file = |(index, &(path, linked)): (usize, &(&str, Linked))| SourceFile {
            path: Path::new("/home/tests/project").join(path),
            linked,
            has_main: index == 0,
        };
        let sides = divide(&files.iter().enumerate().map(file).collect::<Vec<_>>(), rules);
        sides.into_iter().map(|side| side.map_or('?', |side| if side == Side::Library { 'L' } else { 'C' })).collect()
    }

    #[test]
    fn the_link_line_comes_before_paths() {
        let files = [
            ("cli/run.c", Loose),
            ("cli/options.c", Loose),
            ("cli/say.h", Included),
            ("tools/codec.c", Packed),
            ("api.h", Included),
        ];
        assert_eq!(letters(&files, &SideRules::default()), "CCCLL");
    }

    #[test]
    fn a_framework_or_a_vendored_archive_is_no_evidence() {
        let files = [("suite.c", Loose), ("json.c", Loose), ("unity/src/unity.c", Packed), ("deps/zip/zip.c", Packed)];
        assert_eq!(letters(&files, &SideRules::default()), "CLCL");
    }

    #[test]
    fn a_lone_file_has_both_sides_and_the_user_has_the_last_word() {
        assert_eq!(letters(&[("test.c", Loose), ("greatest.h", Included)], &SideRules::default()), "?C");
        let rules = SideRules {
            callers: vec!["support".into()],
            library: vec!["test_vectors.c".into()],
            ..SideRules::default()
        };
        assert_eq!(letters(&[("a.c", Loose), ("support/b.c", Loose), ("test_vectors.c", Loose)], &rules), "CCL");
    }
}
