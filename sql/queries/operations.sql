-- name: list_curators()
-- The users who have notes or memories. Like the next query, it must suit every released schema.
SELECT user_id FROM memories UNION SELECT user_id FROM notes;

-- name: dump_rows(user_id)$
-- One user's notes and memories as JSON text, with whichever columns the schema has.
SELECT json_build_object(
    'type', 'annie-memory',
    'memories', ARRAY(
        SELECT to_jsonb(m) - 'user_id' - 'holder' || jsonb_build_object('sources', ARRAY(
            SELECT session_id || '/' || message_id FROM memory_sources AS s
            WHERE s.user_id = m.user_id AND s.memory_id = m.id ORDER BY 1))
        FROM memories AS m WHERE user_id = :user_id ORDER BY said_at, id),
    'notes', ARRAY(
        SELECT to_jsonb(n) - 'user_id' FROM notes AS n
        WHERE user_id = :user_id ORDER BY scope, path, version, at, id)
)::text;

-- name: count_waiting()^
-- The work that engines have yet to do, for all users, and the lines that they set aside.
SELECT
    (SELECT count(*) FROM sessions
     WHERE heard > 0 AND ended_at IS NOT NULL AND summarised <> revision) AS extract,
    (SELECT count(*) FROM summaries WHERE due_at IS NOT NULL) AS distill,
    (SELECT coalesce(sum(last_seq - embedded_seq), 0)::bigint FROM search_users) AS embed,
    (SELECT count(*) FROM rejects) AS rejects;

-- name: list_offsets(user_id)
-- How far the journals of these users have been read.
SELECT path, offset_bytes, signature, state FROM journals WHERE user_id = ANY(:user_id::text[]);
