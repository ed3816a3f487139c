//! Makes a test of each SQL file in `cases`.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=cases");
    let mut tests = String::new();
    for entry in fs::read_dir("cases")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        if let Some(name) = file.strip_suffix(".sql") {
            tests += &format!("#[test]\nfn {}() {{\n    run({file:?});\n}}\n", name.replace('-', "_"));
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("cases.rs"), tests)
}
