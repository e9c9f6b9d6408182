-- The language that a session's header names. One that names none is in its user's.
ALTER TABLE sessions ADD COLUMN language text;

ALTER TABLE search_users
    ADD COLUMN language text,
    -- While entries wait to be read again by new rules: the last that has been.
    ADD COLUMN refreshed_seq bigint;
UPDATE search_users SET refreshed_seq = 0;
CREATE INDEX search_users_to_refresh ON search_users (user_id) WHERE refreshed_seq IS NOT NULL;

-- An entry with no session is a memory or a note. It has no terms here: a process works them out
-- when it reads the entry, so that nothing of an encrypted note is stored in the clear.
ALTER TABLE search_entries
    ALTER COLUMN session_id DROP NOT NULL,
    ADD COLUMN memory_id text,
    ADD COLUMN note_id text,
    ADD COLUMN language text NOT NULL DEFAULT 'en',
    -- When a message was said, the part of the profile that it belongs in, and how surely.
    ADD COLUMN at timestamptz,
    ADD COLUMN topic text,
    ADD COLUMN weight smallint,
    ADD FOREIGN KEY (user_id, memory_id) REFERENCES memories ON DELETE CASCADE,
    ADD FOREIGN KEY (user_id, note_id) REFERENCES notes ON DELETE CASCADE;
CREATE INDEX search_memories ON search_entries (user_id, memory_id) WHERE memory_id IS NOT NULL;
CREATE INDEX search_notes ON search_entries (user_id, note_id) WHERE note_id IS NOT NULL;
CREATE INDEX search_topics ON search_entries (user_id, topic, weight, at) WHERE topic IS NOT NULL;

-- Enter memories or notes under the user's next numbers, in place of any entries that they have.
CREATE FUNCTION search_enter(owner text, memory_ids text[], note_ids text[]) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM annie.search_entries
    WHERE user_id = owner AND (memory_id = ANY(memory_ids) OR note_id = ANY(note_ids));
    WITH reserved AS (
        INSERT INTO annie.search_users AS u (user_id, last_seq)
        VALUES (owner, cardinality(memory_ids || note_ids))
        ON CONFLICT (user_id) DO UPDATE SET last_seq = u.last_seq + excluded.last_seq
        RETURNING last_seq - cardinality(memory_ids || note_ids) AS base
    )
    INSERT INTO annie.search_entries (user_id, seq, memory_id, note_id, terms, traits, chars)
    SELECT owner, base + n, memory_id, note_id, '', 0, 0
    FROM reserved, unnest(memory_ids, note_ids) WITH ORDINALITY AS new (memory_id, note_id, n);
$$;

CREATE FUNCTION search_after_memories() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM annie.search_enter(user_id, array_agg(id), NULL)
        FROM written WHERE kind NOT IN ('timer', 'item') GROUP BY user_id;
    ELSE
        PERFORM annie.search_enter(user_id, array_agg(id), NULL)
        FROM written AS n JOIN earlier AS o USING (user_id, id)
        WHERE n.kind NOT IN ('timer', 'item')
            AND (n.text, n.terms, n.status, n.valid_to, n.said_at, n.successes)
                IS DISTINCT FROM (o.text, o.terms, o.status, o.valid_to, o.said_at, o.successes)
        GROUP BY user_id;
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION search_after_notes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        DELETE FROM annie.search_entries WHERE (user_id, note_id) IN (SELECT user_id, id FROM earlier);
        -- Only forgetting and encrypting rewrite a version, and neither may leave the old words.
        UPDATE annie.search_users SET epoch = gen_random_uuid() WHERE user_id IN (
            SELECT user_id FROM written AS n JOIN earlier AS o USING (user_id, id)
            WHERE n.text IS DISTINCT FROM o.text);
    END IF;
    PERFORM annie.search_enter(user_id, NULL, array_agg(id))
    FROM written WHERE status = 'current' GROUP BY user_id;
    RETURN NULL;
END
$$;

-- Tools' outcomes are pruned all the time, and are erased only with the messages that led to them.
CREATE FUNCTION search_after_erasing_saved() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE annie.search_users SET epoch = gen_random_uuid() WHERE user_id IN (
        SELECT user_id FROM erased
        WHERE origin <> 'tool' AND (TG_TABLE_NAME = 'memories' OR status <> 'pending'));
    RETURN NULL;
END
$$;

CREATE TRIGGER search_after_insert AFTER INSERT ON memories
    REFERENCING NEW TABLE AS written FOR EACH STATEMENT EXECUTE FUNCTION search_after_memories();
CREATE TRIGGER search_after_update AFTER UPDATE ON memories
    REFERENCING NEW TABLE AS written OLD TABLE AS earlier
    FOR EACH STATEMENT EXECUTE FUNCTION search_after_memories();
CREATE TRIGGER search_after_erasure AFTER DELETE ON memories
    REFERENCING OLD TABLE AS erased FOR EACH STATEMENT EXECUTE FUNCTION search_after_erasing_saved();
CREATE TRIGGER search_after_insert AFTER INSERT ON notes
    REFERENCING NEW TABLE AS written FOR EACH STATEMENT EXECUTE FUNCTION search_after_notes();
CREATE TRIGGER search_after_update AFTER UPDATE ON notes
    REFERENCING NEW TABLE AS written OLD TABLE AS earlier
    FOR EACH STATEMENT EXECUTE FUNCTION search_after_notes();
CREATE TRIGGER search_after_erasure AFTER DELETE ON notes
    REFERENCING OLD TABLE AS erased FOR EACH STATEMENT EXECUTE FUNCTION search_after_erasing_saved();

-- Whether a search may show a memory. A tool's outcome counts once it is proven or has failed.
CREATE FUNCTION search_shows(status text, valid_to timestamptz, origin text, successes integer)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN valid_to IS NULL AND CASE WHEN origin <> 'tool' THEN status = 'active'
    WHEN successes = 0 THEN status <> 'rejected' ELSE status = 'active' AND successes >= 2 END;

SELECT search_enter(user_id, array_agg(id), NULL)
FROM memories WHERE kind NOT IN ('timer', 'item') GROUP BY user_id;
SELECT search_enter(user_id, NULL, array_agg(id)) FROM notes WHERE status = 'current' GROUP BY user_id;
