CREATE TABLE IF NOT EXISTS walrace_ledger (
    subscription VARBINARY(255) NOT NULL,
    entry VARBINARY(2000) NOT NULL,
    value LONGTEXT NOT NULL,
    PRIMARY KEY (subscription, entry)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4;

CREATE TABLE IF NOT EXISTS walrace_orders (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subscription VARBINARY(255) NOT NULL,
    body LONGTEXT NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4;

CREATE TABLE IF NOT EXISTS walrace_skipped (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subscription VARCHAR(255) NOT NULL,
    lsn VARCHAR(17) NOT NULL,
    commit_time DATETIME(6) NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    op VARCHAR(8) NOT NULL,
    `before` LONGTEXT,
    `after` LONGTEXT,
    reason TEXT NOT NULL,
    skipped_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6)
) ENGINE = InnoDB CHARACTER SET utf8mb4;

-- This comes last, so that where it exists the others do.
CREATE TABLE IF NOT EXISTS walrace_subscription (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARBINARY(255) NOT NULL UNIQUE,
    epoch BIGINT NOT NULL DEFAULT 0,
    progress LONGTEXT
) ENGINE = InnoDB CHARACTER SET utf8mb4
