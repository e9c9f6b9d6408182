-- name: held_sessions(user_id)
SELECT session_id, started_at, continues, ended_at, s.title,
    concat_ws(E'\n', z.title, z.text, z.mood,
        jsonb_path_query_array(z.loops, '$[*].text')::text) AS summary
FROM sessions s LEFT JOIN summaries z USING (user_id, session_id) WHERE user_id = :user_id;

-- name: held_messages(user_id, within)
-- In these sessions, or with null, in all.
SELECT m.session_id, m.id, m.at, m.role, m.text, m.speaker,
    -- The index has a talk's own language, and nothing for a text that it could not take.
    CASE WHEN e.language = 'en' AND e.chars <= 500000 THEN nullif(e.terms, '') END AS terms
FROM messages m LEFT JOIN search_entries e
    ON (e.user_id, e.session_id, e.message_id) = (m.user_id, m.session_id, m.id)
WHERE m.user_id = :user_id AND m.session_id = ANY(coalesce(:within::text[],
    ARRAY(SELECT session_id FROM sessions WHERE user_id = :user_id)))
ORDER BY m.session_id, m.position;

-- name: held_records(user_id, within)
-- As above, with every summary, since any may repeat what goes.
SELECT session_id, id, at, type, body FROM records WHERE user_id = :user_id
    AND (:within::text[] IS NULL OR type = 'summary' OR session_id = ANY(:within::text[]));

-- name: skim_messages(user_id)
-- Each session's as one text, parted by a character that no phrase runs over.
SELECT session_id, string_agg(concat_ws(chr(1), text, speaker), chr(1))
FROM messages WHERE user_id = :user_id GROUP BY session_id;

-- name: skim_records(user_id)
SELECT session_id, string_agg(body::text, chr(10))
FROM records WHERE user_id = :user_id GROUP BY session_id;

-- name: skim_terms(user_id, terms)
-- What people have said with all of these terms, or that has none in the index.
SELECT * FROM (
    SELECT m.session_id, m.text,
        CASE WHEN e.language = 'en' AND e.chars <= 500000 THEN nullif(e.terms, '') END AS terms
    FROM messages m LEFT JOIN search_entries e
        ON (e.user_id, e.session_id, e.message_id) = (m.user_id, m.session_id, m.id)
    WHERE m.user_id = :user_id AND m.role <> 'assistant') AS said
WHERE terms IS NULL OR string_to_array(terms, ' ') @> :terms::text[];

-- name: list_reached_sessions(user_id, patterns, seconds)
-- Those with a trace that may name one of these ids, or with a message in one of these seconds.
SELECT session_id FROM records
WHERE user_id = :user_id AND type = 'trace' AND cardinality(:patterns::text[]) > 0
    AND concat(body ->> 'uses', body -> 'recall' ->> 'ids') LIKE ANY (:patterns::text[])
UNION
SELECT session_id FROM unnest(:seconds::timestamptz[]) AS second, LATERAL (
    SELECT session_id FROM messages
    WHERE user_id = :user_id AND at >= second AND at < second + interval '1 second' OFFSET 0) AS m;

-- name: list_said_elsewhere(user_id, within, terms)
-- Those of these terms that people have said outside these sessions.
SELECT term FROM unnest(:terms::text[]) AS term, LATERAL (
    SELECT FROM search_entries e
    WHERE e.user_id = :user_id AND strpos(e.terms, term) > 0 AND e.session_id <> ALL(:within::text[])
        AND term = ANY(string_to_array(e.terms, ' '))
        AND (SELECT role FROM messages m
             WHERE (m.user_id, m.session_id, m.id) = (e.user_id, e.session_id, e.message_id)
            ) <> 'assistant'
    LIMIT 1) AS found;

-- name: held_rejects(user_id)
SELECT digest, session_id, raw FROM rejects WHERE user_id = :user_id;

-- name: held_memories(user_id)
SELECT id, text, subject, key, object, terms, valid_from, superseded_by,
    -- The memory of which this is a new wording or date. A fact that a model ended is another fact.
    CASE WHEN origin <> 'extraction' OR due_at IS NOT NULL THEN replaces END AS rewords,
    array(SELECT session_id || '/' || message_id FROM memory_sources
          WHERE user_id = :user_id AND memory_id = memories.id) AS sources
FROM memories WHERE user_id = :user_id;

-- name: held_notes(user_id)
SELECT id, scope, path, status, text, session_id, message_id, at
FROM notes WHERE user_id = :user_id ORDER BY scope, path, version;

-- name: list_expired(user_id, before, limit)
-- One user's ended sessions that are too old, or with null, anyone's.
SELECT user_id, session_id FROM sessions
WHERE last_at < :before AND ended_at IS NOT NULL AND (:user_id::text IS NULL OR user_id = :user_id)
ORDER BY last_at LIMIT :limit;

-- name: list_erasure_ids(user_id)
SELECT id FROM erasures WHERE user_id = :user_id;

-- name: find_erasures(user_id, id)
SELECT body FROM erasures WHERE user_id = :user_id AND id = ANY(:id::text[]);

-- name: add_erasure(user_id, id, body)$
-- Null if it was there already.
INSERT INTO erasures (user_id, id, body) VALUES (:user_id, :id, :body)
ON CONFLICT DO NOTHING RETURNING true;

-- name: erase_sessions(user_id, session_id)!
-- Their messages' ids are barred, so that a job which has just read them can save nothing.
WITH barred AS (
    INSERT INTO forgotten
    SELECT user_id, session_id, id FROM messages
    WHERE user_id = :user_id AND session_id = ANY(:session_id::text[]) ON CONFLICT DO NOTHING
), unsourced AS (
    DELETE FROM memory_sources WHERE user_id = :user_id AND session_id = ANY(:session_id::text[])
)
DELETE FROM sessions WHERE user_id = :user_id AND session_id = ANY(:session_id::text[]);

-- name: erase_titles(user_id, session_id)!
WITH gone AS (
    DELETE FROM summaries WHERE user_id = :user_id AND session_id = ANY(:session_id::text[])
)
UPDATE sessions SET title = NULL, revision = revision + 1
WHERE user_id = :user_id AND session_id = ANY(:session_id::text[]);

-- name: erase_cursors(user_id, session_id)!
-- Their checksums are of the old bytes, which would let a restored copy pass unread.
DELETE FROM journals WHERE user_id = :user_id AND session_id = ANY(:session_id::text[]);

-- name: erase_rejects(user_id, digest)!
DELETE FROM rejects WHERE user_id = :user_id AND digest = ANY(:digest::bigint[]);

-- name: erase_memories(user_id, id)!
DELETE FROM memories WHERE user_id = :user_id AND id = ANY(:id::text[]);

-- name: erase_drawn_memories(user_id, session_id, id)!
DELETE FROM memories WHERE user_id = :user_id AND id IN (
    SELECT memory_id FROM memory_sources WHERE user_id = :user_id
        AND (session_id, message_id) IN (SELECT * FROM unnest(:session_id::text[], :id::text[])));

-- name: erase_notes(user_id, id)!
DELETE FROM notes WHERE user_id = :user_id AND id = ANY(:id::text[]);

-- name: redact_note(user_id, id, text, chars)!
UPDATE notes SET text = :text, chars = :chars WHERE user_id = :user_id AND id = :id;

-- name: erase_uses(user_id, source, session_id)!
-- The uses of these sources, and of anything in these sessions.
WITH counts AS (
    DELETE FROM use_counts WHERE user_id = :user_id
        AND (source = ANY(:source::text[]) OR split_part(source, '/', 1) = ANY(:session_id::text[]))
)
DELETE FROM uses WHERE user_id = :user_id
    AND (source = ANY(:source::text[]) OR split_part(source, '/', 1) = ANY(:session_id::text[]));
