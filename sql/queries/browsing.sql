-- name: list_scopes(user_id)
SELECT scope FROM sessions WHERE user_id = :user_id AND scope <> ''
UNION SELECT scope FROM memories WHERE user_id = :user_id AND scope <> ''
UNION SELECT scope FROM notes WHERE user_id = :user_id AND scope <> ''
ORDER BY 1;

-- name: list_changes(user_id, limit, offset)
-- The last thing that befell each fact and rule. One that was replaced shows with its successor.
WITH changed AS (
    SELECT id, text, origin, scope, valid_to, coalesce(valid_to, said_at) AS at FROM memories
    WHERE user_id = :user_id AND status = 'active' AND kind IN ('fact', 'rule') AND agenda IS NULL
        AND superseded_by IS NULL
    ORDER BY at DESC, id LIMIT :limit OFFSET :offset
), replaced AS (
    SELECT DISTINCT ON (superseded_by) superseded_by, id, text FROM memories
    WHERE user_id = :user_id AND superseded_by IN (SELECT id FROM changed WHERE valid_to IS NULL)
    ORDER BY superseded_by, valid_to DESC
)
SELECT c.id, c.text, c.origin, c.scope, c.at, old.id AS old_id, old.text AS old_text,
    CASE WHEN c.valid_to IS NOT NULL THEN 'ended' WHEN old.id IS NULL THEN 'added'
        ELSE 'replaced' END AS change
FROM changed AS c LEFT JOIN replaced AS old ON old.superseded_by = c.id
ORDER BY c.at DESC, c.id;

-- name: redate_session(user_id, session_id, started_at)!
-- Move a session's row, whose first header would stand, and the memories drawn from it alone.
WITH old AS (
    SELECT :started_at::timestamptz - started_at AS shift FROM sessions
    WHERE user_id = :user_id AND session_id = :session_id
), drawn AS (
    UPDATE memories SET valid_from = valid_from + shift, said_at = said_at + shift FROM old
    WHERE user_id = :user_id AND origin = 'extraction' AND valid_to IS NULL AND id IN (
        SELECT memory_id FROM memory_sources WHERE user_id = :user_id
        GROUP BY memory_id HAVING bool_and(session_id = :session_id))
)
UPDATE sessions SET started_at = :started_at, last_at = :started_at
WHERE user_id = :user_id AND session_id = :session_id;

-- name: find_addresses(user_id)$
SELECT notify FROM preferences WHERE user_id = :user_id;
