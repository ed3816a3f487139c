//! Each way of getting the binary gives one that works away from the checkout. `make test-packages` runs this module.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use walrace_tests::{Process, Rig, Signal, eventually, repository};

use crate::ONE_ROW;

#[test]
fn the_release_archives_binary_replicates() {
    let folder = TempDir::new().unwrap();
    shell(
        folder.path(),
        r#""$ROOT/deploy/dist" . && sha256sum --check ./*.sha256 && tar -xzf ./*.tar.gz --strip-components 1"#,
    );
    assert!(
        ["LICENSE", "schemas/event.avsc", "deploy/chart/Chart.yaml"].iter().all(|it| folder.path().join(it).is_file())
    );
    assert_replicates(&folder.path().join("walrace"));
}

/// It installs the last commit. The dependencies that the checkout has built are used again.
#[test]
fn the_binary_from_cargo_install_replicates() {
    let folder = TempDir::new().unwrap();
    shell(folder.path(), r#"cargo install --locked --git "file://$ROOT" walrace --root . --target-dir "$ROOT/target""#);
    // It moved the checkout's binary away.
    shell(repository(), "cargo build --release --locked");
    assert_replicates(&folder.path().join("bin/walrace"));
}

#[test]
fn the_images_last_stage_replicates_as_its_own_user() {
    shell(repository(), "deploy/local/image build");
    let rig = Rig::with_kafka(ONE_ROW);
    rig.publish();
    rig.save_config();
    let mut image = Command::new(repository().join("deploy/local/image"));
    let container = Process::spawn(image.arg("run").arg(rig.folder()).arg("run"), "");
    rig.wait();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
    let as_its_user = Command::new("pgrep").args(["--uid", "65532", "--exact", "walrace"]).output().unwrap();
    container.end(Signal::Term);
    eventually("it has ended", || rig.slot_is("NOT active"));
    shell(repository(), "deploy/local/image remove");
    assert!(as_its_user.status.success());
}

/// With no deadline, as a build takes minutes.
fn shell(folder: &Path, script: &str) {
    let status = Command::new("sh").args(["-c", script]).env("ROOT", repository()).current_dir(folder).status();
    assert!(status.unwrap().success(), "{script}");
}

fn assert_replicates(binary: &Path) {
    let mut rig = Rig::new(ONE_ROW);
    rig.binary = binary.to_owned();
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
}
