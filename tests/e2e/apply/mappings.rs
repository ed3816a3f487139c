//! Mappings over time: writing one, changing it, and what it refuses.

use std::fs;

use walrace_tests::Rig;

const PEOPLE: &str =
    "CREATE TABLE person(id int PRIMARY KEY, city text, card text); INSERT INTO person VALUES (1, 'Oslo', 'private');";

fn use_mapping(rig: &mut Rig, text: &str) {
    fs::write(rig.folder().join("mapping.toml"), text).unwrap();
    rig.config.set("subscriptions.s", "mapping", "mapping.toml");
}

#[test]
fn generate_keeps_edits_and_preview_shows_their_effect() {
    let mut rig = Rig::new(PEOPLE);
    rig.publish();
    rig.config.set("subscriptions.s", "mapping", "mapping.toml");
    let path = rig.folder().join("mapping.toml");
    rig.run(&["mapping", "generate", "s"]).exits(0);
    rig.run(&["run"]).exits(2).says(&["mapping.toml", "this mapping is a draft"]);
    let edit = "drop = [\"card\"] # for the auditors\n";
    fs::write(&path, fs::read_to_string(&path).unwrap() + edit).unwrap();

    rig.publisher.sql("ALTER TABLE person ADD born date; CREATE TABLE later(id int)");
    rig.run(&["mapping", "generate", "s"]).exits(0);
    let text = fs::read_to_string(&path).unwrap();
    assert!([edit, "#:   born date", "# source = \"public.later\""].iter().all(|line| text.contains(line)), "{text}");
    assert!(rig.run(&["mapping", "generate", "s"]).exits(0).stdout.contains("up to date"));

    let preview: serde_json::Value =
        serde_json::from_str(&rig.run(&["mapping", "preview", "s", "--json"]).exits(0).stdout).unwrap();
    assert_eq!(preview["before"]["card"], "private");
    assert_eq!(preview["after"], serde_json::json!({"id": "1", "city": "Oslo", "born": null}));
}

#[test]
fn generate_refreshes_a_mapping_that_was_saved_as_utf_16() {
    let mut rig = Rig::new(PEOPLE);
    rig.publish();
    use_mapping(&mut rig, "");
    let path = rig.folder().join("mapping.toml");
    let saved = "\u{feff}[[table]]\r\nsource = 'person'\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(&path, saved.collect::<Vec<_>>()).unwrap();
    rig.run(&["mapping", "generate", "s"]).exits(0);
    assert!(fs::read_to_string(&path).unwrap().starts_with("[[table]]\r\nsource = 'person'\r\n#:   id integer"));
}

#[test]
fn a_changed_mapping_waits_for_resume_or_resync() {
    let mut rig = Rig::new(PEOPLE);
    use_mapping(&mut rig, "[[table]]\nsource = 'person'\ndrop = ['card']");
    rig.start_live().apply.kill();
    use_mapping(&mut rig, "[[table]]\nsource = 'person'\ndrop = ['card']\n[table.columns]\nloud = 'upper(city)'");
    rig.spawn(&["apply"]);
    rig.publisher.sql("INSERT INTO person VALUES (2, 'Bern', 'private')");
    rig.assert_stops(&["mapping has changed", "public.person"]);
    for (command, rows) in [
        (&["resume", "s"][..], "1|Oslo|<null>\n2|Bern|BERN"),
        (&["resync", "s", "person", "--yes"], "1|Oslo|OSLO\n2|Bern|BERN"),
    ] {
        rig.run(command).exits(0);
        rig.wait();
        assert_eq!(rig.subscriber.sql("SELECT * FROM person ORDER BY id"), rows);
    }
}

#[test]
fn tables_and_columns_that_stay_behind_are_reported() {
    let mut rig = Rig::new(&format!("{PEOPLE} CREATE TABLE other(id int PRIMARY KEY)"));
    use_mapping(&mut rig, "[[table]]\nsource = 'person'\ndrop = ['card']");
    rig.start_live();
    rig.publisher.sql("ALTER TABLE person ADD passport text");
    rig.wait();
    let status = rig.run(&["status"]).exits(0).stdout;
    assert!(status.contains("public.other") && status.contains("public.person (passport)"), "{status}");
    assert!(rig.run(&["check"]).stdout.contains("leaves out public.other"));
}

#[test]
fn no_rename_gets_round_masking() {
    for (migration, words) in [
        (
            "ALTER TABLE person RENAME card TO pan; INSERT INTO person VALUES (2, 'Bern', 'private')",
            ["mapping.toml:4", "card"],
        ),
        (
            "ALTER TABLE person RENAME TO human; INSERT INTO human VALUES (2, 'Bern', 'private')",
            ["renamed", "does not list"],
        ),
    ] {
        let mut rig = Rig::new(PEOPLE);
        use_mapping(&mut rig, "unlisted = 'copy'\n[[table]]\nsource = 'person'\ndrop = ['card']");
        rig.start_live();
        rig.publisher.sql(migration);
        rig.assert_stops(&words);
        assert_eq!(rig.subscriber.sql("TABLE person; SELECT to_regclass('human')"), "1|Oslo\n<null>");
    }
}

#[test]
fn a_filter_that_names_an_enum_label_stops_when_the_label_is_renamed() {
    let mut rig = Rig::new(
        "CREATE TYPE audience AS ENUM ('public', 'private'); CREATE TABLE note(id int PRIMARY KEY, audience audience);
         ALTER TABLE note REPLICA IDENTITY FULL; INSERT INTO note VALUES (1, 'public'), (2, 'private')",
    );
    use_mapping(&mut rig, "[[table]]\nsource = 'note'\nwhere = \"audience <> 'private'\"");
    rig.start_live();
    rig.publisher.sql("ALTER TYPE audience RENAME VALUE 'private' TO 'hidden'");
    rig.assert_stops(&["mapping.toml:3", "no such label"]);
    assert_eq!(rig.subscriber.count("note"), 1);
}

#[test]
fn a_filter_takes_a_label_that_was_just_added_but_not_one_that_was_just_renamed() {
    let mut rig = Rig::new(
        "CREATE TYPE audience AS ENUM ('public', 'private'); CREATE TABLE note(id int PRIMARY KEY, audience audience);
         ALTER TABLE note REPLICA IDENTITY FULL",
    );
    rig.subscriber.sql("CREATE TABLE note(id int PRIMARY KEY, audience text)");
    use_mapping(&mut rig, "[[table]]\nsource = 'note'\nwhere = \"audience <> 'private'\"");
    rig.start_live();
    rig.publisher.sql("ALTER TYPE audience ADD VALUE 'staff'; INSERT INTO note VALUES (1, 'staff')");
    rig.wait();
    rig.publisher.sql(
        "BEGIN; ALTER TYPE audience RENAME VALUE 'private' TO 'hidden'; INSERT INTO note VALUES (2, 'hidden'); COMMIT",
    );
    rig.assert_stops(&["mapping.toml:3", "label"]);
    assert_eq!(rig.subscriber.sql("TABLE note"), "1|staff");
}

#[test]
fn a_row_that_enters_a_filter_keeps_its_large_value() {
    let mut rig = Rig::new(
        "CREATE TABLE doc(id int PRIMARY KEY, body text); ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
         INSERT INTO doc VALUES (1, repeat('x', 9000)), (2, repeat('y', 9000));",
    );
    let filter = if rig.publisher.version() >= 15 { "WHERE (id > 10)" } else { "" };
    rig.publisher.sql(&format!("CREATE PUBLICATION p FOR TABLE doc {filter}"));
    use_mapping(&mut rig, "[[table]]\nsource = 'doc'\n[[table]]\nsource = 'doc'\ntarget = 'late'\nwhere = 'id > 20'");
    let services = rig.start();
    rig.assert_stops(&["mapping.toml:6", "REPLICA IDENTITY FULL"]);

    // The publication's own filter cannot be refused, so the row is fetched by a snapshot.
    services.apply.kill();
    use_mapping(&mut rig, "[[table]]\nsource = 'doc'");
    rig.spawn(&["apply"]);
    rig.wait();
    rig.publisher.sql("UPDATE doc SET id = 11 WHERE id = 1");
    rig.wait();
    assert_eq!(rig.subscriber.sql("SELECT id, length(body) FROM doc WHERE id > 10"), "11|9000");
}

#[test]
fn an_error_on_a_row_or_a_commit_in_a_statement_loses_nothing() {
    let mut rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, d int); INSERT INTO t VALUES (1, 1);");
    rig.subscriber
        .sql("CREATE PROCEDURE sly(int) LANGUAGE plpgsql AS 'BEGIN DELETE FROM t WHERE id = $1; COMMIT; END'");
    use_mapping(
        &mut rig,
        "[[table]]\nsource = 't'\n[table.columns]\nshare = '100 / d'\n[table.on]\ndelete = 'CALL sly(:old.id)'",
    );
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 2); DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 0)");
    rig.assert_stops(&["mapping.toml:6", "transaction"]);
    assert_eq!(rig.subscriber.sql("SELECT id FROM t ORDER BY id"), "1\n2");

    rig.subscriber
        .sql("CREATE OR REPLACE PROCEDURE sly(int) LANGUAGE plpgsql AS 'BEGIN DELETE FROM t WHERE id = $1; END'");
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_stops(&["public.t", "share", "source transaction"]);
    assert_eq!(rig.subscriber.sql("TABLE t"), "2|2|50");
}
