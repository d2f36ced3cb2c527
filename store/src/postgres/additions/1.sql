-- State tables.

CREATE TABLE table_heads (
    pipeline bigint,
    partition bigint,
    -- Of the latest write. One that timed out must not land after a later one.
    lease bigint NOT NULL,
    serial bigint NOT NULL,
    -- Once the partition has gone: its rows below this key have too.
    swept bytea NOT NULL DEFAULT '',
    PRIMARY KEY (pipeline, partition)
);

-- Room in each page lets most rows be rewritten without touching the index.
CREATE TABLE table_rows (
    pipeline bigint,
    partition bigint,
    checksum integer NOT NULL,
    key bytea,
    body bytea NOT NULL,
    PRIMARY KEY (pipeline, partition, key)
) WITH (fillfactor = 80);

-- The planner's statistics lag far behind a table that is filling, so these functions leave it no
-- choice but to go by the index.

CREATE FUNCTION write_table(
    a_pipeline bigint, a_partition bigint, a_lease bigint, a_serial bigint,
    a_keys bytea[], a_checksums integer[], a_bodies bytea[], a_removed bytea[]
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    a_key bytea;
BEGIN
    INSERT INTO table_heads AS held VALUES (a_pipeline, a_partition, a_lease, a_serial)
    ON CONFLICT (pipeline, partition) DO UPDATE SET lease = a_lease, serial = a_serial
    WHERE (held.lease, held.serial) < (a_lease, a_serial);
    IF NOT FOUND THEN
        PERFORM leased_head(a_pipeline, a_partition, a_lease);
        RAISE SQLSTATE 'TR005' USING MESSAGE = 'a later write overtook this one';
    END IF;
    INSERT INTO table_rows
    SELECT a_pipeline, a_partition, * FROM unnest(a_checksums, a_keys, a_bodies)
    ON CONFLICT (pipeline, partition, key)
    DO UPDATE SET checksum = excluded.checksum, body = excluded.body;
    FOREACH a_key IN ARRAY a_removed LOOP
        DELETE FROM table_rows WHERE pipeline = a_pipeline AND partition = a_partition AND key = a_key;
    END LOOP;
    -- Last, so that appends do not wait while the rows are written.
    PERFORM leased_head(a_pipeline, a_partition, a_lease);
END $$;

CREATE FUNCTION read_table(a_pipeline bigint, a_partition bigint, a_keys bytea[])
RETURNS SETOF table_rows LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    SELECT found.* FROM unnest(a_keys) WITH ORDINALITY AS asked (key, place), LATERAL (
        SELECT * FROM table_rows
        WHERE pipeline = a_pipeline AND partition = a_partition AND key = asked.key LIMIT 1
    ) AS found
    WHERE EXISTS (SELECT FROM heads WHERE pipeline = a_pipeline AND partition = a_partition)
    ORDER BY asked.place
$$;

CREATE FUNCTION scan_table(
    a_pipeline bigint, a_partition bigint, a_from bytea, a_to bytea, a_bytes bigint
) RETURNS SETOF table_rows LANGUAGE plpgsql STABLE SET enable_sort = off SET jit = off AS $$
DECLARE
    one table_rows;
BEGIN
    FOR one IN
        SELECT * FROM table_rows
        WHERE pipeline = a_pipeline AND partition = a_partition AND key >= a_from AND key < a_to
            AND EXISTS (SELECT FROM heads WHERE pipeline = a_pipeline AND partition = a_partition)
        ORDER BY key
    LOOP
        RETURN NEXT one;
        a_bytes := a_bytes - octet_length(one.key) - octet_length(one.body);
        EXIT WHEN a_bytes <= 0;
    END LOOP;
END $$;

-- Deletes some rows of a partition that has gone, and says whether there was one. Deleting them
-- with the partition could hold up the leader for minutes.
CREATE FUNCTION sweep_tables() RETURNS boolean LANGUAGE plpgsql SET enable_sort = off SET jit = off AS $$
DECLARE
    gone table_heads;
    stop bytea;
BEGIN
    SELECT * INTO gone FROM table_heads AS own
    WHERE NOT EXISTS (SELECT FROM heads WHERE pipeline = own.pipeline AND partition = own.partition)
    LIMIT 1 FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    SELECT key INTO stop FROM table_rows
    WHERE pipeline = gone.pipeline AND partition = gone.partition AND key >= gone.swept
    ORDER BY key OFFSET 20000 LIMIT 1;
    IF FOUND THEN
        DELETE FROM table_rows
        WHERE pipeline = gone.pipeline AND partition = gone.partition AND key >= gone.swept AND key < stop;
        UPDATE table_heads SET swept = stop WHERE pipeline = gone.pipeline AND partition = gone.partition;
    ELSE
        DELETE FROM table_rows WHERE pipeline = gone.pipeline AND partition = gone.partition AND key >= gone.swept;
        DELETE FROM table_heads WHERE pipeline = gone.pipeline AND partition = gone.partition;
    END IF;
    RETURN true;
END $$;
