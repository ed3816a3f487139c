CREATE TABLE walrace.skipped (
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
