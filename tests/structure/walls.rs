//! What each crate must not depend on, directly or through another crate of the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const IO: &[&str] = &["tokio", "tokio-postgres", "mysql_async", "rusqlite", "clickhouse", "rdkafka", "ureq"];
const ENGINES: &str = "subscribers/";

/// Crates of the workspace are named by their folder in `crates`. A name that ends in a slash stands for all below it.
const WALLS: &[(&str, &[&str])] = &[
    ("control", &["clap", "indicatif", "axum", "hyper"]),
    ("capture", &["apply", "plan", "subscriber", ENGINES, "transform"]),
    ("apply", &["capture", ENGINES]),
    (ENGINES, &["apply", ENGINES]),
    ("subscriber", &["apply", ENGINES]),
    ("plan", &[ENGINES]),
    ("plan", IO),
    ("distribution", &["postgres", "tokio-postgres", "metrics", "prometheus", "subscriber", ENGINES]),
    ("postgres", &["distribution", "rdkafka"]),
    ("login", &["distribution", "rdkafka"]),
    ("transform", IO),
    ("debezium", IO),
    ("schema", IO),
    ("event", IO),
];

/// The algorithms that the SQL engines share.
const SHARED_BY_ENGINES: &str = "subscribers/sql";

pub(crate) fn breaches(root: &Path, crates: &[PathBuf]) -> Vec<String> {
    let manifests = crates.iter().map(|folder| {
        let manifest: toml::Table = fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
        let folder = folder.strip_prefix(root).unwrap().to_string_lossy().into_owned();
        (manifest["package"]["name"].as_str().unwrap().to_owned(), (folder, manifest))
    });
    let manifests: BTreeMap<_, _> = manifests.collect();
    let matches = |pattern: &str, name: &str| name == pattern || pattern.ends_with('/') && name.starts_with(pattern);
    let mut found = Vec::new();
    for (folder, manifest) in manifests.values() {
        let (mut used, mut next) = (BTreeSet::new(), vec![manifest]);
        while let Some(manifest) = next.pop() {
            for package in
                manifest.get("dependencies").and_then(toml::Value::as_table).into_iter().flat_map(|it| it.keys())
            {
                let ours = manifests.get(package);
                if used.insert(ours.map_or(package, |(folder, _)| folder)) {
                    next.extend(ours.map(|(_, manifest)| manifest));
                }
            }
        }
        used.retain(|name| *name != SHARED_BY_ENGINES || !folder.starts_with(ENGINES));
        for pattern in WALLS.iter().filter(|(of, _)| matches(of, folder)).flat_map(|(_, patterns)| *patterns) {
            found.extend(
                used.iter().filter(|name| matches(pattern, name)).map(|name| format!("{folder} depends on {name}")),
            );
        }
    }
    found
}
