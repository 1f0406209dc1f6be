SELECT
    n.nspname::text,
    c.relname::text,
    CASE
        WHEN n.nspname ~ '^pg_' OR n.nspname = 'information_schema' THEN 'system'
        WHEN c.relkind = 'v' THEN 'view'
        WHEN c.relkind = 'm' THEN 'materialized view'
        WHEN c.relkind = 'f' THEN 'foreign table'
        ELSE 'table'
    END,
    pg_catalog.pg_table_is_visible(c.oid)::text,
    -- Object ids below 16384 are PostgreSQL's own.
    CASE WHEN c.relkind IN ('v', 'm') AND c.oid >= 16384 AND coalesce(a.attnum, 1) = 1
        THEN pg_catalog.pg_get_viewdef(c.oid, true)
    END,
    a.attname::text,
    pg_catalog.format_type(a.atttypid, a.atttypmod),
    (NOT a.attnotnull)::text,
    CASE
        WHEN a.attidentity <> '' THEN 'identity'
        WHEN a.attgenerated = '' THEN pg_catalog.pg_get_expr(d.adbin, d.adrelid)
    END,
    CASE WHEN a.attgenerated <> '' THEN pg_catalog.pg_get_expr(d.adbin, d.adrelid) END
FROM pg_catalog.pg_class AS c
INNER JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_catalog.pg_attrdef AS d ON d.adrelid = c.oid AND d.adnum = a.attnum
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
    AND c.relname = ANY(ARRAY(SELECT pg_catalog.json_array_elements_text($1::json)::name))
ORDER BY n.nspname, c.relname, a.attnum
