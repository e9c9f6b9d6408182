-- name: lock_user(user_id)!
-- Create the user if need be, and hold their row until commit. The update locks without writing.
INSERT INTO users (user_id) VALUES (:user_id)
ON CONFLICT (user_id) DO UPDATE SET user_id = excluded.user_id WHERE false;

-- name: list_cursors(user_id)
SELECT path, signature, state FROM journals WHERE user_id = :user_id;

-- name: find_cursors(user_id, path)
SELECT path, session_id, offset_bytes, line, checksum, signature, state
FROM journals WHERE user_id = :user_id AND path = ANY(:path::text[]);

-- name: save_cursors(user_id, path, session_id, offset_bytes, line, checksum, signature, state)!
INSERT INTO journals (user_id, path, session_id, offset_bytes, line, checksum, signature, state)
SELECT :user_id, * FROM unnest(
    :path::text[], :session_id::text[], :offset_bytes::bigint[], :line::bigint[],
    :checksum::bigint[], :signature::text[], :state::text[])
ON CONFLICT (user_id, path) DO UPDATE SET
    session_id = excluded.session_id, offset_bytes = excluded.offset_bytes, line = excluded.line,
    checksum = excluded.checksum, signature = excluded.signature, state = excluded.state;

-- name: rewind_cursors(user_id)!
-- Have every journal read again from its first line.
DELETE FROM journals WHERE user_id = :user_id;

-- name: add_sessions(user_id, id, started_at, timezone, source, title, scope, continues, timezone_assumed, language)
-- The first header of a session stands. Returns the ids that are new.
INSERT INTO sessions (
    user_id, last_at, session_id, started_at, timezone, source, title, scope, continues,
    timezone_assumed, language)
SELECT :user_id, header.started_at, header.* FROM unnest(
    :id::text[], :started_at::timestamptz[], :timezone::text[], :source::text[], :title::text[],
    :scope::text[], :continues::text[], :timezone_assumed::boolean[], :language::text[]
) AS header (id, started_at)
ON CONFLICT DO NOTHING
RETURNING session_id;

-- name: find_progress(user_id, session_id)
SELECT session_id, last_at, ended_at, end_reason, messages, heard, last_position, revision
FROM sessions WHERE user_id = :user_id AND session_id = ANY(:session_id::text[]);

-- name: save_progress(user_id, session_id, last_at, ended_at, end_reason, messages, heard, last_position, revision)!
UPDATE sessions SET
    last_at = new.last_at, ended_at = new.ended_at, end_reason = new.end_reason,
    messages = new.messages, heard = new.heard, last_position = new.last_position,
    revision = new.revision
FROM unnest(
    :session_id::text[], :last_at::timestamptz[], :ended_at::timestamptz[], :end_reason::text[],
    :messages::integer[], :heard::integer[], :last_position::integer[], :revision::integer[]
) AS new (session_id, last_at, ended_at, end_reason, messages, heard, last_position, revision)
WHERE user_id = :user_id AND sessions.session_id = new.session_id
    AND sessions.session_id = ANY(:session_id::text[]);

-- name: find_forgotten(user_id, session_id)
SELECT session_id, id FROM forgotten
WHERE user_id = :user_id AND session_id = ANY(:session_id::text[]);

-- name: find_revisions(user_id, session_id, id)
-- The stored revision of each of these records, if there is one.
SELECT wanted.*, stored.*
FROM unnest(:session_id::text[], :id::text[]) AS wanted (session_id, id), LATERAL (
    SELECT 'message' AS type, rev, digest, position, role <> 'assistant' AS heard
    FROM messages WHERE user_id = :user_id AND session_id = wanted.session_id AND id = wanted.id
    UNION ALL
    SELECT type, rev, digest, 0, false
    FROM records WHERE user_id = :user_id AND session_id = wanted.session_id AND id = wanted.id
    LIMIT 1
) AS stored;

-- name: save_messages(user_id, session_id, id, rev, digest, position, at, role, speaker, text, interrupted)!
INSERT INTO messages (
    user_id, session_id, id, rev, digest, position, at, role, speaker, text, interrupted)
SELECT :user_id, * FROM unnest(
    :session_id::text[], :id::text[], :rev::integer[], :digest::bigint[],
    :position::integer[], :at::timestamptz[], :role::text[], :speaker::text[], :text::text[],
    :interrupted::boolean[])
ON CONFLICT (user_id, session_id, id) DO UPDATE SET
    rev = excluded.rev, digest = excluded.digest, at = excluded.at, role = excluded.role,
    speaker = excluded.speaker, text = excluded.text, interrupted = excluded.interrupted;

-- name: save_records(user_id, session_id, id, rev, digest, line, at, type, body)!
INSERT INTO records (user_id, session_id, id, rev, digest, line, at, type, body)
SELECT :user_id, * FROM unnest(
    :session_id::text[], :id::text[], :rev::integer[], :digest::bigint[], :line::bigint[],
    :at::timestamptz[], :type::text[], :body::text[]::jsonb[])
ON CONFLICT (user_id, session_id, id) DO UPDATE SET
    rev = excluded.rev, digest = excluded.digest, at = excluded.at, body = excluded.body;

-- name: clear_rejects(user_id, path, after_line)
-- Drop the rejects of lines that have just been read again, so that a mended line leaves none.
DELETE FROM rejects
USING unnest(:path::text[], :after_line::bigint[]) AS chunk (path, after_line)
WHERE user_id = :user_id AND rejects.path = chunk.path AND line > after_line
RETURNING digest;

-- name: save_rejects(user_id, digest, path, line, session_id, id, reason, raw)
-- A reject follows its file to a new name. `xmax` is zero only in a row that was inserted.
INSERT INTO rejects (user_id, digest, path, line, session_id, id, reason, raw)
SELECT :user_id, * FROM unnest(
    :digest::bigint[], :path::text[], :line::bigint[], :session_id::text[], :id::text[],
    :reason::text[], :raw::bytea[])
ON CONFLICT (user_id, digest) DO UPDATE SET path = excluded.path
RETURNING digest, xmax = 0 AS added;

-- name: list_rejects(limit)
-- The latest rejects of all users, for whoever runs the machine. They hold no speech.
SELECT path, line, reason, count(*) OVER () AS total
FROM rejects ORDER BY found_at DESC, path, line LIMIT :limit;

-- name: erase_records(user_id, session_id, id)!
-- Delete records with their conflicts and their sessions' summaries, and bar their ids.
WITH erased AS (
    SELECT * FROM unnest(:session_id::text[], :id::text[]) AS erased (session_id, id)
), barred AS (
    INSERT INTO forgotten SELECT :user_id, * FROM erased ON CONFLICT DO NOTHING
), gone_records AS (
    DELETE FROM records WHERE user_id = :user_id AND (session_id, id) IN (TABLE erased)
), gone_rejects AS (
    DELETE FROM rejects WHERE user_id = :user_id AND (session_id, id) IN (TABLE erased)
), gone AS (
    DELETE FROM messages WHERE user_id = :user_id AND (session_id, id) IN (TABLE erased)
    RETURNING session_id, role
), gone_summaries AS (
    DELETE FROM summaries WHERE user_id = :user_id AND session_id IN (SELECT session_id FROM gone)
)
UPDATE sessions SET
    messages = messages - lost.lost_messages, heard = heard - lost.lost_heard,
    revision = revision + 1
FROM (
    SELECT session_id, count(*) AS lost_messages,
        count(*) FILTER (WHERE role <> 'assistant') AS lost_heard
    FROM gone GROUP BY session_id
) AS lost
WHERE user_id = :user_id AND sessions.session_id = lost.session_id;
