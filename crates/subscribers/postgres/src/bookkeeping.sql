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
