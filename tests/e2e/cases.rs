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
    creates_unchecked_not_null,
    encoding_latin1,
    encoding_sql_ascii_is_refused,
    huge_row_under_full_identity,
    initial_copy_refuses_rows,
    initial_none,
    initial_truncate,
    mapping_columns_and_filter,
    mapping_soft_delete,
    mapping_statements,
    mapping_two_sources_one_target,
    publication_add_and_drop,
    publication_all_tables,
    publication_archive_in_doubt,
    publication_filter_and_columns,
    publication_filter_changes,
    publication_filter_meets_large_value,
    publication_inheritance,
    publication_left_and_joined_unseen,
    publication_operations,
    publication_operations_changed_unseen,
    publication_partitions,
    publication_partitions_by_leaf,
    publication_partitions_loaded_then_attached,
    publication_recreated_and_renamed,
    publication_rolled_back_alter,
    publication_schemas,
    publication_short_lived_partition,
    publication_swap_of_unlike_tables,
    publication_unlogged_unseen,
    replica_identity_of_a_later_leaf,
    replica_identity_of_leaves_must_match,
    replica_role_silences_triggers_and_keys,
    rows_bounded_large,
    rows_bounded_primary_key,
    rows_bounded_shift,
    rows_bounded_swap_keeps_columns,
    rows_conflict_stops,
    rows_generated_and_identity,
    rows_identity_full,
    rows_identity_index,
    rows_subscriber_key_narrower,
    rows_unique_value_reused,
    savepoint_in_spilled_transaction,
    schema_archive_is_kept,
    schema_archive_keeps_dropped_columns,
    schema_columns,
    schema_constraints_and_enums,
    schema_default_lost_in_a_rewrite,
    schema_masking_fails_closed,
    schema_silent_rewrites,
    toast_of_every_type,
    types_made_while_streaming,
    values_at_the_limits,
    values_under_odd_settings,
    verify_and_repair,
    verify_cutover_sequences,
    verify_spares_a_former_archive,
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
