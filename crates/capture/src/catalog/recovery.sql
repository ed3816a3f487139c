-- A value that changes whenever the server has replayed WAL: a crash resets the statistics, and a promotion begins a timeline.
SELECT concat_ws(' ', CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
                 extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())) AS mark,
       current_setting('max_prepared_transactions') <> '0' AS allows_prepared,
       EXISTS (SELECT FROM pg_tablespace WHERE spcname NOT IN ('pg_default', 'pg_global')) AS has_tablespaces
