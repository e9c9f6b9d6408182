-- name: export_sessions(user_id, after, limit)
-- One page, in order of id.
SELECT session_id AS id, started_at, timezone, timezone IS NOT NULL AND timezone_assumed
    AS timezone_assumed, source, s.title, scope, continues, ended_at,
    end_reason, summary.title AS summary_title, summary.text AS summary
FROM sessions s LEFT JOIN summaries summary USING (user_id, session_id)
WHERE user_id = :user_id AND session_id > :after ORDER BY session_id LIMIT :limit;

-- name: export_messages(user_id, session_id)
SELECT id, at, rev, role, speaker, text, interrupted FROM messages
WHERE user_id = :user_id AND session_id = :session_id ORDER BY position;

-- name: export_records(user_id, session_id)
SELECT body FROM records WHERE user_id = :user_id AND session_id = :session_id ORDER BY line, id;

-- name: export_forgotten(user_id)
SELECT session_id, id FROM forgotten WHERE user_id = :user_id ORDER BY session_id, id;
