CREATE TABLE topics (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    kind INTEGER NOT NULL,
    start INTEGER NOT NULL DEFAULT 0,
    end INTEGER NOT NULL DEFAULT 0,
    -- The room that its packs take, including those beyond the end.
    bytes INTEGER NOT NULL DEFAULT 0,
    -- Names the one writer that may commit.
    epoch INTEGER NOT NULL DEFAULT 0
);

-- A pack covers the offsets from start up to end. Its records have the last `count` of them.
CREATE TABLE packs (
    topic INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    count INTEGER NOT NULL,
    written INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    records BLOB NOT NULL,
    UNIQUE (topic, end)
);

CREATE TABLE state (
    topic INTEGER NOT NULL REFERENCES topics ON DELETE CASCADE,
    key TEXT NOT NULL,
    position INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (topic, key)
);

CREATE TABLE bookmarks (
    topic INTEGER NOT NULL REFERENCES topics ON DELETE CASCADE,
    subscription TEXT NOT NULL,
    needed INTEGER NOT NULL,
    PRIMARY KEY (topic, subscription)
) WITHOUT ROWID;

-- Where the readers of snapshots stand.
CREATE TABLE holds (
    topic INTEGER NOT NULL REFERENCES topics ON DELETE CASCADE,
    request INTEGER NOT NULL,
    reader INTEGER NOT NULL,
    needed INTEGER NOT NULL,
    rereads INTEGER NOT NULL,
    seen INTEGER NOT NULL,
    PRIMARY KEY (topic, request)
) WITHOUT ROWID;

CREATE TABLE large_transactions (
    topic INTEGER NOT NULL REFERENCES topics ON DELETE CASCADE,
    start INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    -- open, whole or abandoned
    status TEXT NOT NULL,
    PRIMARY KEY (topic, start)
) WITHOUT ROWID;
