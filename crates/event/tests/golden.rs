//! Records of format version 1, as Python's `fastavro` wrote them. Every release must read them, so they never change.

use walrace_event::*;

#[test]
fn records_of_version_1_are_read_whole() {
    let header = Header {
        last: true,
        generation: Generation(1),
        sequence: Sequence(2),
        lsn: Lsn(1 << 40),
        xid: 4_000_000_000,
        commit_time: Timestamp(1_772_366_407_000_000),
    };
    let mut read = String::new();
    for line in include_str!("version_1.hex").lines() {
        let record = hex::decode(line).unwrap();
        let event = Event::decode(&record.clone().into()).unwrap();
        assert_eq!(event.header, header);
        read += &match &event.body {
            Body::Change(change) => format!("{:?} {:?}\n", change.op, change.named().unwrap()),
            Body::Definition(table) => {
                format!("{:?}\n", event.body).replace(&format!(", facts: {:?}", table.facts), "")
            }
            body => format!("{body:?}\n"),
        };

        let mut written = Vec::new();
        header.encode(&mut written);
        event.body.encode(&mut written);
        assert_eq!(written, record);
    }
    assert_eq!(read, include_str!("version_1.txt"), "\n{read}");
}
