//! The shape of the workspace, as `docs/architecture.md` gives it. These tests read the sources, and need no server.

mod circles;
mod walls;

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn no_two_modules_of_a_crate_depend_on_each_other() {
    let found: Vec<_> = crates().iter().flat_map(|folder| circles::find(&folder.join("src"))).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn no_crate_depends_on_what_it_must_not_know() {
    let found = walls::breaches(&crates_folder(), &crates());
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_through_a_parents_export_and_a_grandchild() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("b")).unwrap();
    let write = |file, text| fs::write(source.path().join(file), text).unwrap();
    write("lib.rs", "mod a; mod b; mod c; pub use self::a::{A as Renamed}; struct Root;");
    write("a.rs", "use crate::{Root, b}; pub struct A(b::B);");
    write("b.rs", "mod inner; pub struct B;");
    write("b/inner.rs", "use super::B; fn f() { dbg!(crate::c::C); }");
    write("c.rs", "pub struct C; #[cfg(test)] mod tests { use crate::Renamed; }");
    assert!(circles::find(source.path()).is_empty());
    write("c.rs", "pub struct C(super::Renamed);");
    assert_eq!(circles::find(source.path()).len(), 1);
}

fn crates_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates")
}

fn crates() -> Vec<PathBuf> {
    let manifests = files(&crates_folder()).into_iter().filter(|file| file.ends_with("Cargo.toml"));
    manifests.map(|manifest| manifest.parent().unwrap().to_owned()).collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}
