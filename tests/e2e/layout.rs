//! Holds the sources to the architecture page.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn entries(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn text_of(path: &Path) -> String {
    if path.is_dir() {
        entries(path).iter().map(|inner| text_of(inner)).collect()
    } else {
        std::fs::read_to_string(path).unwrap()
    }
}

#[test]
fn imports_run_one_way_between_the_folders_of_a_crate() {
    let root = Path::new(ROOT);
    let crates =
        entries(&root.join("core")).into_iter().chain(["replay", "debugger", "dedup"].map(|name| root.join(name)));
    for sources in crates.map(|folder| folder.join("src")) {
        let mut folders: BTreeSet<_> = entries(&sources).into_iter().filter(|path| path.is_dir()).collect();
        let uses = |user: &PathBuf, other: &PathBuf| {
            let name = other.file_name().unwrap().display();
            user != other && ["::", ";"].iter().any(|end| text_of(user).contains(&format!("crate::{name}{end}")))
        };
        while let Some(lowest) = folders.iter().find(|user| !folders.iter().any(|other| uses(user, other))) {
            folders.remove(&lowest.clone());
        }
        assert!(folders.is_empty(), "these import each other: {folders:?}");
    }
}

#[test]
fn every_file_that_the_architecture_page_names_exists() {
    let page = text_of(&Path::new(ROOT).join("book/src/architecture.md"));
    let paths: Vec<_> =
        page.split('`').skip(1).step_by(2).filter(|code| code.contains('/') && code.ends_with(".rs")).collect();
    assert!(paths.len() > 15);
    paths.iter().for_each(|path| assert!(Path::new(ROOT).join(path).is_file(), "{path}"));
}
