//! The embedded log's file, and the room on its disk.

use walrace_distribution::Distribution;
use walrace_distribution::embedded::{DiskUsage, EmbeddedStore};
use walrace_event::Problem;

use super::report::Section;

pub(super) async fn check(distribution: &Distribution, store: &EmbeddedStore) -> Section {
    let mut section = Section::new(format!("embedded log of {}", distribution.publication()));
    let (path, max_size) = (store.settings().path.display(), store.settings().max_size);
    match store.check().await {
        Err(error) => section.error(Problem::from(error)),
        Ok(DiskUsage { file, free }) => {
            let limit = mebibytes(max_size);
            section.note(match file {
                Some(size) => format!("{path} takes {} of its {limit}", mebibytes(size)),
                None => format!("capture will create {path}"),
            });
            if free < max_size.saturating_sub(file.unwrap_or(0)) {
                let cause =
                    format!("its disk has {} free, and would fill before the log reaches {limit}", mebibytes(free));
                section.warning(Problem::setup(cause, "set a lower max_size under [embedded]"));
            }
        }
    }
    section
}

fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}
