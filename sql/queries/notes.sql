-- name: list_note_heads(user_id, scope, path, deep)
-- The files that a scope sees, with the text of the one at `path` or, if deep, of all under it.
SELECT id, path, chars,
    CASE WHEN path = :path OR (:deep AND starts_with(path, :path || '/')) THEN text END AS text
FROM (
    SELECT DISTINCT ON (path) id, path, chars, text FROM notes
    WHERE user_id = :user_id AND scope IN ('', :scope) AND status = 'current'
    ORDER BY path, scope DESC
) AS seen WHERE text IS NOT NULL;

-- name: list_notes(user_id, scope, all, limit, offset)
SELECT id, path, nullif(scope, '') AS scope, version, text, origin, at,
    session_id || '/' || message_id AS source
FROM (
    SELECT DISTINCT ON (path, CASE WHEN :all THEN scope END) * FROM notes
    WHERE user_id = :user_id AND (:all OR scope IN ('', :scope)) AND status = 'current'
    ORDER BY path, CASE WHEN :all THEN scope END, scope DESC
) AS seen WHERE text IS NOT NULL ORDER BY path, seen.scope LIMIT :limit OFFSET :offset;

-- name: list_note_versions(user_id, scope, path, limit, offset)
SELECT id, path, nullif(scope, '') AS scope, version, text, origin, at,
    session_id || '/' || message_id AS source
FROM notes WHERE user_id = :user_id AND scope = :scope AND path = :path AND version IS NOT NULL
ORDER BY version DESC LIMIT :limit OFFSET :offset;

-- name: measure_notes(user_id)^
SELECT count(*) AS files, coalesce(sum(chars), 0) AS chars FROM notes
WHERE user_id = :user_id AND status = 'current' AND text IS NOT NULL;

-- name: retire_note(user_id, scope, path, kept)!
-- Make room for a new version.
WITH retired AS (
    UPDATE notes SET status = 'old'
    WHERE user_id = :user_id AND scope = :scope AND path = :path AND status = 'current'
    RETURNING version
)
DELETE FROM notes WHERE user_id = :user_id AND scope = :scope AND path = :path
    AND version <= (SELECT version FROM retired) + 1 - :kept;

-- name: add_note(user_id, id, scope, path, text, chars, origin, session_id, message_id, at)!
INSERT INTO notes (
    user_id, id, scope, path, status, version, text, chars, origin, session_id, message_id, at)
SELECT :user_id, :id, :scope, :path, 'current', coalesce(max(version), 0) + 1, :text, :chars,
    :origin, :session_id, :message_id, :at
FROM notes WHERE user_id = :user_id AND scope = :scope AND path = :path;

-- name: hold_note(user_id, id, scope, path, text, chars, origin, reason, session_id, message_id, at)!
INSERT INTO notes (
    user_id, id, scope, path, status, text, chars, origin, reason, session_id, message_id, at)
VALUES (
    :user_id, :id, :scope, :path, 'pending', :text, :chars, :origin, :reason, :session_id,
    :message_id, :at);

-- name: count_pending_notes(user_id)$
SELECT count(*) FROM notes WHERE user_id = :user_id AND status = 'pending';

-- name: take_pending_note(user_id, id)^
DELETE FROM notes WHERE user_id = :user_id AND id = :id AND status = 'pending' RETURNING *;

-- name: restore_note(user_id, id, scope, path, status, version, text, chars, origin, reason, session_id, message_id, at)$
-- A version whose number is taken gets the next free one. None is current until `crown_note`.
INSERT INTO notes (
    user_id, id, scope, path, status, version, text, chars, origin, reason, session_id,
    message_id, at)
SELECT :user_id, :id, :scope, :path, CASE WHEN :status = 'pending' THEN 'pending' ELSE 'old' END,
    CASE WHEN bool_or(version = :version) THEN max(version) + 1 ELSE :version END,
    :text, :chars, :origin, :reason, :session_id, :message_id, :at
FROM notes WHERE user_id = :user_id AND scope = :scope AND path = :path
ON CONFLICT DO NOTHING RETURNING true;

-- name: crown_note(user_id, id)!
-- Make a restored version current, unless the file has a later one.
UPDATE notes AS n SET status = 'current'
WHERE user_id = :user_id AND id = :id AND NOT EXISTS (
    SELECT FROM notes
    WHERE user_id = :user_id AND scope = n.scope AND path = n.path AND status = 'current');

-- name: retire_older_note(user_id, scope, path, at)!
UPDATE notes SET status = 'old'
WHERE user_id = :user_id AND scope = :scope AND path = :path AND status = 'current' AND at < :at;

-- name: find_sealed_note()$
-- Anyone's, to try the key on.
SELECT text FROM notes WHERE starts_with(text, 'annie-aes256gcm:') LIMIT 1;

-- name: list_users_with_plain_notes()
SELECT DISTINCT user_id FROM notes WHERE left(text, 16) <> 'annie-aes256gcm:';

-- name: list_plain_notes(user_id)
SELECT id, text FROM notes WHERE user_id = :user_id AND left(text, 16) <> 'annie-aes256gcm:';

-- name: seal_note(user_id, id, text)!
UPDATE notes SET text = :text WHERE user_id = :user_id AND id = :id;
