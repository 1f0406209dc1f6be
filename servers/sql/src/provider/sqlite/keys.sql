SELECT kind, key_name, column_name, ?1, target, target_column
FROM (
    SELECT 'primary' AS kind, '' AS key_name, name AS column_name, pk AS position,
        NULL AS target, NULL AS target_column
    FROM pragma_table_info(?2)
    WHERE pk > 0
    UNION ALL
    -- A reference without columns means the other table's primary key.
    SELECT 'foreign', f.id, f."from", f.seq, f."table",
        coalesce(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1))
    FROM pragma_foreign_key_list(?2) AS f
    UNION ALL
    SELECT iif(i."unique", 'unique', 'index'), i.name, coalesce(c.name, '(expression)'), c.seqno,
        NULL, NULL
    FROM pragma_index_list(?2) AS i, pragma_index_info(i.name) AS c
    WHERE i.origin <> 'pk'
)
ORDER BY kind, key_name, position
