//! Debezium's PostgreSQL connector on a standalone Kafka Connect worker.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio_postgres::config::Host;

use crate::{Process, Rig, repository};

/// One connector that follows publication `p` of a rig. Its topics, its slot and its files go with the rig.
pub struct Debezium {
    /// Its `topic.prefix`, and the name of its slot.
    pub name: String,
    files: [PathBuf; 2],
}

impl Debezium {
    /// `settings` are lines of the connector's properties, which override those here.
    pub fn configure(rig: &Rig, suffix: &str, settings: &str) -> Self {
        Process::spawn(&mut script(), "").finish().exits(0);
        let name = format!("{}_{suffix}", rig.name);
        let file = |kind: &str| rig.folder().join(format!("{suffix}.{kind}"));
        let publisher: tokio_postgres::Config = rig.publisher.url().parse().unwrap();
        let Host::Tcp(host) = &publisher.get_hosts()[0] else { panic!("Debezium reaches the publisher by TCP") };
        let worker = format!(
            "bootstrap.servers={}
             listeners=http://127.0.0.1:0
             plugin.discovery=service_load
             offset.flush.interval.ms=1000
             offset.storage.file.filename={}
             key.converter=org.apache.kafka.connect.json.JsonConverter
             value.converter=org.apache.kafka.connect.json.JsonConverter",
            rig.kafka.brokers,
            file("offsets").display(),
        );
        let connector = format!(
            "name={name}
             connector.class=io.debezium.connector.postgresql.PostgresConnector
             plugin.name=pgoutput
             topic.prefix={name}
             slot.name={name}
             publication.name=p
             publication.autocreate.mode=disabled
             topic.creation.default.partitions=1
             topic.creation.default.replication.factor=1
             database.hostname={host}
             database.port={}
             database.user={}
             database.password={}
             database.dbname={}
             {settings}",
            publisher.get_ports()[0],
            publisher.get_user().unwrap(),
            String::from_utf8_lossy(publisher.get_password().unwrap_or_default()),
            publisher.get_dbname().unwrap(),
        );
        let files = [file("worker.properties"), file("connector.properties")];
        files.iter().zip([worker, connector]).for_each(|(path, text)| fs::write(path, text).unwrap());
        Self { name, files }
    }

    pub fn start(&self) -> Process {
        Self::start_all(std::slice::from_ref(self))
    }

    /// On one worker.
    pub fn start_all(connectors: &[Self]) -> Process {
        Process::spawn(script().arg(&connectors[0].files[0]).args(connectors.iter().map(Self::file)), "")
    }

    /// The connector's properties.
    pub fn file(&self) -> &Path {
        &self.files[1]
    }
}

fn script() -> Command {
    Command::new(repository().join("deploy/local/connect"))
}
