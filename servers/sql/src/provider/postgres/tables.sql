SELECT
    n.nspname::text,
    c.relname::text,
    CASE c.relkind
        WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table'
        ELSE 'table'
    END,
    pg_catalog.pg_table_is_visible(c.oid)::text,
    CASE WHEN c.relkind IN ('r', 'p', 'm') THEN (
        -- A table that was never analysed has no reltuples yet.
        SELECT sum(CASE
            WHEN part.reltuples > 0 THEN part.reltuples::float8::bigint
            ELSE pg_catalog.pg_stat_get_live_tuples(part.oid)
        END)::text
        FROM pg_catalog.pg_class AS part
        WHERE part.relkind <> 'p' AND part.oid = ANY(CASE
            WHEN c.relkind = 'p'
                THEN ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_tree(c.oid))
            ELSE ARRAY[c.oid]
        END)
    ) END
FROM pg_catalog.pg_class AS c
INNER JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
    AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
    AND pg_catalog.has_any_column_privilege(c.oid, 'SELECT')
ORDER BY n.nspname, c.relname
