-- The functions that a query may call, from JSON arrays of what it names: $1 before `(`, $2 after
-- `.`, $3 anywhere, $4 as a relation; $5 holds its symbols. Object ids below 16384 are built in.
WITH RECURSIVE named AS MATERIALIZED (
    SELECT
        ARRAY(SELECT pg_catalog.json_array_elements_text($1::json)::name) AS calls,
        ARRAY(SELECT pg_catalog.json_array_elements_text($2::json)::name) AS fields,
        ARRAY(SELECT pg_catalog.json_array_elements_text($3::json)::name) AS everything,
        ARRAY(SELECT pg_catalog.json_array_elements_text($4::json)::name) AS relations
),
schemas AS (
    SELECT n.oid FROM named, pg_catalog.pg_namespace AS n
    WHERE n.nspname = ANY(pg_catalog.current_schemas(true) || named.everything)
),
-- A materialized view ran its functions earlier, so they can no longer have an effect.
views (oid, route, runs) AS (
    SELECT c.oid, c.relname::text, c.relkind = 'v' FROM named, pg_catalog.pg_class AS c
    WHERE c.relname = ANY(named.relations) AND c.relkind IN ('v', 'm')
        AND c.relnamespace IN (SELECT oid FROM schemas)
    UNION
    SELECT c.oid, views.route, views.runs AND c.relkind = 'v'
    FROM views
    INNER JOIN pg_catalog.pg_rewrite AS r ON r.ev_class = views.oid AND r.ev_type = '1'
    CROSS JOIN pg_catalog.regexp_matches(r.ev_action::text, ':relid (\d+)', 'g') AS found (id)
    INNER JOIN pg_catalog.pg_class AS c ON c.oid = found.id[1]::oid AND c.relkind IN ('v', 'm')
),
reached (oid, route, runs) AS (
    SELECT p.oid, NULL::text COLLATE "C", true FROM named, pg_catalog.pg_proc AS p
    WHERE p.proname = ANY(named.calls || named.fields)
        AND (p.proname = ANY(named.calls) OR p.pronargs > 0 AND p.pronargs - p.pronargdefaults <= 1)
        AND p.pronamespace IN (SELECT oid FROM schemas)
        -- SQL cannot call these, and `TABLESAMPLE system (1)` only looks like it.
        AND NOT 'pg_catalog.internal'::regtype = ANY(p.proargtypes)
    UNION ALL
    SELECT found.id[1]::oid, views.route, views.runs
    FROM views
    INNER JOIN pg_catalog.pg_rewrite AS r ON r.ev_class = views.oid AND r.ev_type = '1'
    CROSS JOIN pg_catalog.regexp_matches(
        r.ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g'
    ) AS found (id)
    UNION ALL
    -- An overload of `=` or `+` is left out: the text cannot tell it from the built-in.
    SELECT o.oprcode::oid, o.oprname::text, true FROM pg_catalog.pg_operator AS o
    WHERE o.oid >= 16384 AND pg_catalog.strpos($5, o.oprname::text) > 0 AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_operator AS own WHERE own.oprname = o.oprname AND own.oid < 16384
    )
    UNION ALL
    SELECT k.castfunc, t.typname::text, true
    FROM named, pg_catalog.pg_cast AS k
    INNER JOIN pg_catalog.pg_type AS t ON t.oid = k.casttarget
    WHERE k.oid >= 16384 AND t.oid >= 16384 AND t.typname = ANY(named.everything)
),
-- An aggregate is always marked immutable, whatever it is made of.
called AS (
    SELECT oid, route, runs FROM reached
    UNION
    SELECT part::oid, coalesce(reached.route, a.aggfnoid::text), reached.runs
    FROM reached
    INNER JOIN pg_catalog.pg_aggregate AS a ON a.aggfnoid = reached.oid AND reached.oid >= 16384
    CROSS JOIN pg_catalog.unnest(ARRAY[
        a.aggtransfn, a.aggfinalfn, a.aggcombinefn, a.aggmtransfn, a.aggminvtransfn, a.aggmfinalfn
    ]) AS part
)
SELECT
    p.proname::text,
    called.route::text,
    CASE WHEN called.runs OR p.provolatile <> 'v' THEN p.provolatile::text ELSE 'ran' END,
    CASE
        WHEN p.oid < 16384 THEN 'built-in'
        WHEN p.prolang IN (SELECT oid FROM pg_catalog.pg_language WHERE lanname IN ('c', 'internal'))
            OR EXISTS (
                SELECT FROM pg_catalog.pg_depend AS d
                WHERE d.classid = 'pg_catalog.pg_proc'::regclass AND d.objid = p.oid
                    AND d.deptype = 'e'
            )
            THEN 'extension'
        ELSE 'user'
    END
FROM called
INNER JOIN pg_catalog.pg_proc AS p ON p.oid = called.oid
ORDER BY 1
