"""The tables of one log in PostgreSQL, and the function that commits a change to them.

A stream or a note is keyed by a hash of its name, so that a name of any length needs no look-up.
Every log holds the function as it was when the log was made, and a writer may lack the right to replace
it. So the function stays as it is, and what else a commit needs goes in the statement that calls it.
"""

from saol_es.storage.store import NO_POSITION, Table

# The arguments of `commit_change` after the writer and its serial number, as groups of parallel arrays.
ARRAYS = {
    "expected_tips": {"tip_streams": "uuid", "tip_positions": "bigint"},
    "expected_notes": {"seen_notes": "uuid", "seen_values": "bytea"},
    "streams": {"stream_ids": "uuid", "stream_names": "bytea"},
    "removals": {"cut_tables": "text", "cut_streams": "uuid", "cut_firsts": "bigint", "cut_lasts": "bigint"},
    "puts": {
        "put_tables": "text",
        "put_streams": "uuid",
        "put_positions": "bigint",
        "put_envelopes": "bytea",
        "put_payloads": "bytea",
    },
    "notes": {"note_ids": "uuid", "note_kinds": "text", "note_keys": "bytea", "note_values": "bytea"},
}

# Streams are hashed into 64 lanes, each with a lock that commits share. A writer that keeps losing races
# takes its lanes' locks for itself. A lock for each stream would exhaust the server's.
LANES = "SELECT DISTINCT get_byte(uuid_send(unnest({streams})), 0) & 63 AS lane ORDER BY 1"

_ROWS = """
    CREATE TABLE {table} (
        stream uuid, position bigint, envelope bytea NOT NULL, payload bytea NOT NULL,
        PRIMARY KEY (stream, position));
    -- Compressing floats takes far longer than writing them.
    ALTER TABLE {table} ALTER payload SET STORAGE EXTERNAL, ALTER envelope SET STORAGE EXTERNAL;
"""
_WRITE_ROWS = """
    IF '{table}' = ANY (cut_tables) THEN
        DELETE FROM {table}
        USING unnest(cut_tables, cut_streams, cut_firsts, cut_lasts) AS cut (target, stream, low, high)
        WHERE target = '{table}' AND {table}.stream = cut.stream AND position BETWEEN low AND high;
    END IF;
    IF '{table}' = ANY (put_tables) THEN
        -- In a select list unnest streams its rows. In FROM it would spill the payloads to disk.
        INSERT INTO {table} SELECT stream, place, envelope, payload FROM (
            SELECT unnest(put_tables), unnest(put_streams), unnest(put_positions),
                unnest(put_envelopes), unnest(put_payloads)
        ) AS put (target, stream, place, envelope, payload) WHERE target = '{table}'
        ON CONFLICT (stream, position) DO UPDATE SET envelope = excluded.envelope, payload = excluded.payload;
    END IF;
"""
_ARGUMENTS = ", ".join(f"{name} {kind}[]" for group in ARRAYS.values() for name, kind in group.items())

# To be run with the log's schema as the search path.
CREATION = f"""
    CREATE TABLE format (version integer NOT NULL);
    INSERT INTO format VALUES (1);
    CREATE TABLE streams (id uuid PRIMARY KEY, name bytea NOT NULL);
    CREATE TABLE notes (id uuid PRIMARY KEY, kind text NOT NULL, key bytea NOT NULL, value bytea NOT NULL);
    CREATE INDEX ON notes (kind);
    {"".join(_ROWS.format(table=table) for table in Table)}
    -- What became of each open writer's last commit, so that sending it again does nothing twice.
    -- A transaction's id would not do: after a crash the server may give it out again.
    CREATE TABLE writers (id uuid PRIMARY KEY, serial bigint NOT NULL, stale uuid);
    -- Rows to lock, even for what does not exist yet. Advisory locks run out at a few thousand.
    CREATE UNLOGGED TABLE locks (id uuid PRIMARY KEY);

    -- Returns the stream or note that is not as expected, or else NULL. Being one statement, it holds no
    -- lock while it waits for a client. Its plans are kept, so they must not be those for empty tables.
    CREATE FUNCTION commit_change(writer uuid, sent bigint, {_ARGUMENTS}) RETURNS uuid LANGUAGE plpgsql
    SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
    SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
    AS $$
    DECLARE
        changed uuid;
    BEGIN
        PERFORM pg_advisory_xact_lock_shared(hashtext(current_schema), lane)
        FROM ({LANES.format(streams="tip_streams")}) AS lanes;

        -- All writers lock in one order, so none deadlock. Later statements see earlier holders' work.
        INSERT INTO locks
        SELECT DISTINCT unnest(writer || tip_streams || seen_notes || stream_ids || cut_streams || note_ids)
        ORDER BY 1 ON CONFLICT (id) DO UPDATE SET id = excluded.id WHERE false;

        SELECT stale INTO changed FROM writers WHERE id = writer AND serial >= sent;
        IF FOUND THEN
            RETURN changed;
        END IF;

        SELECT id INTO changed FROM unnest(tip_streams, tip_positions) AS seen (id, tip)
        WHERE tip <> coalesce((SELECT max(position) FROM events WHERE stream = seen.id), {NO_POSITION})
        UNION ALL
        SELECT id FROM unnest(seen_notes, seen_values) AS seen (id, value)
        WHERE value IS DISTINCT FROM (SELECT value FROM notes WHERE notes.id = seen.id);

        INSERT INTO writers VALUES (writer, sent, changed)
        ON CONFLICT (id) DO UPDATE SET serial = sent, stale = changed;
        IF changed IS NOT NULL THEN
            SET LOCAL synchronous_commit = off;  -- A refusal need not outlive a crash.
            RETURN changed;
        ELSIF current_setting('synchronous_commit') = 'off' THEN
            SET LOCAL synchronous_commit = on;
        END IF;

        INSERT INTO streams SELECT unnest(stream_ids), unnest(stream_names) ON CONFLICT DO NOTHING;
        {"".join(_WRITE_ROWS.format(table=table) for table in Table)}
        IF cardinality(note_ids) > 0 THEN
            DELETE FROM notes WHERE id = ANY (note_ids);
            INSERT INTO notes SELECT * FROM unnest(note_ids, note_kinds, note_keys, note_values)
            AS note (id, kind, key, value) WHERE value IS NOT NULL;
        END IF;
        RETURN NULL;
    END $$;
"""
