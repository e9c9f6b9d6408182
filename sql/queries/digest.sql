-- name: list_sessions_between(user_id, since, until, limit)
-- Newest first. The summary is null unless it is up to date.
SELECT s.session_id, s.started_at, s.messages, s.title, summary.title AS summary_title,
    summary.text AS summary
FROM sessions s LEFT JOIN summaries summary ON summary.user_id = s.user_id
    AND summary.session_id = s.session_id AND s.summarised = s.revision
WHERE s.user_id = :user_id AND s.heard > 0 AND s.started_at >= :since AND s.started_at < :until
ORDER BY s.started_at DESC, s.session_id DESC LIMIT :limit;

-- name: list_open_loops(user_id, until, limit)
-- Each with one of the messages that it came from, if it has any.
SELECT m.valid_from AS at, m.said_at, m.origin, m.text, m.kind, m.agenda, m.due_at, m.repeat,
    m.timezone, source.session_id AS session, source.message_id AS id
FROM memories m LEFT JOIN LATERAL (
    SELECT session_id, message_id FROM memory_sources
    WHERE user_id = :user_id AND memory_id = m.id ORDER BY session_id, message_id LIMIT 1
) AS source ON true
WHERE m.user_id = :user_id AND m.kind = 'loop' AND m.status = 'active' AND m.valid_to IS NULL
    AND m.valid_from < :until
ORDER BY m.said_at DESC LIMIT :limit;
