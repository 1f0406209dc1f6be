SELECT schema, name, CASE type WHEN 'virtual' THEN 'virtual table' ELSE type END, 1, NULL
FROM pragma_table_list
WHERE schema = 'main' AND type <> 'shadow' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
ORDER BY name COLLATE NOCASE -- noqa: PRS
