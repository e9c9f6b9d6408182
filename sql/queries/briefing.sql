-- name: list_talks(user_id, scope, without, limit)
-- The latest sessions in which someone spoke, each with its summary if that is up to date.
SELECT s.session_id, s.last_at, s.timezone, s.messages, s.heard, summary.loops, summary.mood,
    coalesce(s.title, summary.title) AS title, summary.text AS summary
FROM (
    SELECT * FROM sessions
    WHERE user_id = :user_id AND heard > 0 AND (scope IS NULL OR scope = :scope)
        AND session_id <> ALL(:without::text[])
    ORDER BY last_at DESC, session_id DESC LIMIT :limit
) AS s
LEFT JOIN LATERAL (
    SELECT loops, mood, CASE WHEN NOT extractive THEN title END AS title,
        CASE WHEN NOT extractive THEN text END AS text
    FROM summaries
    WHERE user_id = :user_id AND session_id = s.session_id AND s.summarised = s.revision LIMIT 1
) AS summary ON true
ORDER BY s.last_at DESC, s.session_id DESC;

-- name: count_talks(user_id, scope, without, limit)$
SELECT count(*) FROM (
    SELECT FROM sessions
    WHERE user_id = :user_id AND heard > 0 AND (scope IS NULL OR scope = :scope)
        AND session_id <> ALL(:without::text[])
    LIMIT :limit
) AS talks;

-- name: list_last_messages(user_id, session_id, limit, chars)
-- The last `limit` messages of each session, in order, each cut to `chars`.
SELECT talk.session_id, m.* FROM unnest(:session_id::text[], :limit::integer[]) AS talk (session_id, most),
LATERAL (
    SELECT position, id, at, role, speaker, left(text, :chars) AS text, interrupted FROM messages
    WHERE user_id = :user_id AND session_id = talk.session_id
    ORDER BY position DESC LIMIT talk.most
) AS m
ORDER BY m.position;

-- name: find_compaction_summary(user_id, session_id)$
-- None for a session in which something was forgotten, since the summary may still hold it.
SELECT body ->> 'text' FROM records
WHERE user_id = :user_id AND session_id = :session_id AND type = 'summary' AND NOT EXISTS (
    SELECT FROM forgotten WHERE user_id = :user_id AND session_id = :session_id)
ORDER BY line DESC LIMIT 1;
