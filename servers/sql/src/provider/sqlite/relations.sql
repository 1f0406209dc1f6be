SELECT
    t.schema,
    wanted.name,
    CASE
        WHEN t.type = 'shadow' OR t.name LIKE 'sqlite\_%' ESCAPE '\' THEN 'system'
        WHEN t.type = 'virtual' THEN 'virtual table'
        ELSE t.type
    END,
    1,
    CASE WHEN t.type IN ('view', 'virtual') THEN s.sql END,
    c.name,
    c.type,
    -- The column that stands for the rowid cannot be NULL, though it is not declared so.
    NOT c."notnull" AND NOT (
        c.pk = 1 AND upper(c.type) = 'INTEGER'
        AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk')
    ),
    c.dflt_value,
    CASE WHEN c.hidden > 1 THEN s.sql END
FROM (
    SELECT name, name AS actual FROM sqlite_schema WHERE type IN ('table', 'view')
    UNION ALL VALUES ('sqlite_schema', 'sqlite_schema'), ('sqlite_master', 'sqlite_schema')
) AS wanted
CROSS JOIN pragma_table_list AS t ON t.name = wanted.actual AND t.schema = 'main'
LEFT JOIN sqlite_schema AS s ON s.name = t.name AND s.type IN ('table', 'view')
INNER JOIN pragma_table_xinfo(t.name) AS c ON c.hidden <> 1
WHERE lower(wanted.name) IN (SELECT value FROM json_each(?1))
ORDER BY wanted.name, c.cid
