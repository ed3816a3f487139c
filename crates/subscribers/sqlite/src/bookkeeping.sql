CREATE TABLE IF NOT EXISTS walrace_subscription (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    epoch INTEGER NOT NULL DEFAULT 0,
    progress TEXT
);

CREATE TABLE IF NOT EXISTS walrace_ledger (
    subscription TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (subscription, key)
);

CREATE TABLE IF NOT EXISTS walrace_orders (
    id INTEGER PRIMARY KEY,
    subscription TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS walrace_skipped (
    id INTEGER PRIMARY KEY,
    subscription TEXT NOT NULL,
    lsn TEXT NOT NULL,
    commit_time TEXT NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    op TEXT NOT NULL,
    "before" TEXT,
    "after" TEXT,
    reason TEXT NOT NULL,
    skipped_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
