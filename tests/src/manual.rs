//! The examples in `docs/`, so that tests run what users are told to.

use crate::repository;

/// The page's fenced blocks in one language, in order.
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(str::to_owned).collect()
}
