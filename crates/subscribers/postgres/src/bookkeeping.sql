CREATE TABLE walrace.subscription (
    name text PRIMARY KEY,
    id integer GENERATED ALWAYS AS IDENTITY,
    epoch bigint NOT NULL DEFAULT 0,
    progress text
) WITH (fillfactor = 10);

CREATE TABLE walrace.ledger (
    subscription text,
    key text,
    value text NOT NULL,
    PRIMARY KEY (subscription, key)
);

CREATE TABLE walrace.orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscription text NOT NULL,
    body text NOT NULL
);

CREATE TABLE IF NOT EXISTS walrace.skipped (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscription text NOT NULL,
    lsn pg_lsn NOT NULL,
    commit_time timestamptz NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    op text NOT NULL,
    before jsonb,
    after jsonb,
    reason text NOT NULL,
    skipped_at timestamptz NOT NULL DEFAULT now()
);
