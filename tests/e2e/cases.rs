//! One test for each SQL file in `tests/cases`.

use walrace_tests::{repository, run_case};

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

fn run(file: &str) {
    run_case(&repository().join("tests/cases").join(file));
}
