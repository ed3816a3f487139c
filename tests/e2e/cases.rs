//! One test for each SQL file in `tests/cases`.

use std::fs;
use std::path::PathBuf;

use walrace_tests::{repository, run_case};

macro_rules! cases {
    ($($name:ident,)*) => {
        const TESTS: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                run_case(&file_of(stringify!($name)));
            }
        )*
    };
}

cases! {
    core_creates_tables,
    core_handover_and_crashes,
    core_huge_row,
    core_interleaved_commits,
    core_odd_names,
    core_toast,
    core_truncate_and_foreign_keys,
    core_values,
    core_whole_transactions,
    creates_generated_columns,
    creates_keys_and_indexes,
    creates_types,
    encoding_latin1,
    encoding_sql_ascii_is_refused,
    huge_row_under_full_identity,
    initial_copy_refuses_rows,
    initial_none,
    initial_truncate,
    savepoint_in_spilled_transaction,
    toast_of_every_type,
    types_made_while_streaming,
    values_at_the_limits,
    values_under_odd_settings,
}

#[test]
fn every_file_has_a_test() {
    for entry in fs::read_dir(repository().join("tests/cases")).unwrap() {
        let file = entry.unwrap().path();
        assert!(TESTS.iter().any(|test| file_of(test) == file), "add {} to `cases!`", file.display());
    }
}

fn file_of(test: &str) -> PathBuf {
    repository().join(format!("tests/cases/{}.sql", test.replace('_', "-")))
}
