-- A misspelt entry must not let its table through as an unlisted one.
-- @publisher
CREATE TABLE customers(id int PRIMARY KEY, email text);
INSERT INTO customers VALUES (1, 'secret');
CREATE PUBLICATION p FOR ALL TABLES;
-- @mapping
unlisted = "copy"
[[table]]
source = "custmers"
drop = ["email"]
-- @cli 1 check
-- @start
-- @stops custmers matches
-- @subscriber
DO $$ BEGIN ASSERT to_regclass('customers') IS NULL; END $$;
-- @kill
-- @mapping
unlisted = "copy"
[[table]]
source = "customers"
drop = ["email"]
[[table]]
source = "suppliers"
optional = true
drop = ["email"]
-- @start
-- @expect
TABLE customers;
-- > 1
-- The same slip in a later edit.
-- @kill
-- @mapping
unlisted = "copy"
[[table]]
source = "custmers"
drop = ["email"]
-- @start
-- @stops custmers matches
-- @cli 0 resync s --yes
-- @stops custmers matches
-- @subscriber
DO $$ BEGIN ASSERT (SELECT customers::text FROM customers) = '(1)'; END $$;
