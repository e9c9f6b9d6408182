-- name: list_talks(user_id, scope, without, limit)
-- The latest sessions in which someone spoke, each with its summary if that is up to date.
SELECT s.session_id, s.last_at, s.timezone, s.messages, s.heard, summary.mood,
    coalesce(s.language, (SELECT language FROM search_users WHERE user_id = :user_id), 'en') AS language,
    coalesce(s.title, summary.title) AS title, summary.text AS summary
FROM (
    SELECT * FROM sessions
    WHERE user_id = :user_id AND heard > 0 AND (scope IS NULL OR scope = :scope)
        AND session_id <> ALL(:without::text[])
    ORDER BY last_at DESC, session_id DESC LIMIT :limit
) AS s
LEFT JOIN LATERAL (
    SELECT mood, CASE WHEN NOT extractive THEN title END AS title,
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

-- name: list_profile_facts(user, scope, limit, lasting)
-- The facts in force that have a topic or are about the user, with the topic that meaning gives them:
-- the newest of each topic, more of health and of none, and any that match the `lasting` pattern.
SELECT m.*, likely_topic, likely_weight
FROM (
    SELECT m.id, m.text, e.topic AS likely_topic, e.weight AS likely_weight,
        coalesce(m.topic, e.topic, 'health') = 'health' AS ample,
        row_number() OVER (PARTITION BY m.topic, e.topic ORDER BY m.said_at DESC) AS place
    FROM memories AS m LEFT JOIN (
        SELECT memory_id, topic, weight FROM search_entries
        WHERE user_id = :user AND topic IS NOT NULL AND memory_id IS NOT NULL
    ) AS e ON e.memory_id = m.id
    WHERE m.user_id = :user AND kind = 'fact' AND agenda IS NULL AND status = 'active'
        AND valid_to IS NULL AND (m.topic IS NOT NULL OR subject = 'user')
        AND (scope = :scope OR scope IS NULL AND (key IS NULL OR NOT EXISTS (
            SELECT FROM memories
            WHERE user_id = :user AND key = m.key AND subject = m.subject AND scope = :scope
                AND status = 'active' AND valid_to IS NULL)))
) AS ranked, LATERAL (
    SELECT * FROM sourced_memories WHERE user_id = :user AND id = ranked.id LIMIT 1
) AS m
WHERE place <= :limit * CASE WHEN ample THEN 4 ELSE 1 END OR ranked.text ~* :lasting;

-- name: list_profile_statements(user, scope, without, topics, limit)
-- The latest statements of each topic and weight, each with what the user said just before it.
SELECT e.*, m.text, (
    SELECT left(text, 1000) FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND position < m.position AND role = 'user'
    ORDER BY position DESC LIMIT 1
) AS earlier
FROM unnest(:topics::text[]) AS wanted (topic), generate_series(1, 4) AS level, LATERAL (
    SELECT e.session_id, e.message_id, e.topic, e.weight, e.at, e.language, s.timezone
    FROM search_entries AS e, LATERAL (
        SELECT scope, timezone FROM sessions
        WHERE user_id = :user AND session_id = e.session_id LIMIT 1
    ) AS s
    WHERE e.user_id = :user AND e.topic = wanted.topic AND e.weight = level
        AND (s.scope IS NULL OR s.scope = :scope) AND e.session_id <> ALL(:without::text[])
    ORDER BY e.at DESC LIMIT :limit
) AS e, LATERAL (
    SELECT position, text FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id LIMIT 1
) AS m;

-- name: list_item_origins(user, ids)
-- How each item came to be on the agenda. A release kept "remind me to" as a loop like any other.
SELECT id, timezone,
    id IN (SELECT superseded_by FROM memories WHERE user_id = :user AND due_at IS NOT NULL) IS TRUE
        AS moved,
    agenda IS NULL AND origin = 'extraction' AND NOT EXISTS (
        SELECT FROM memory_sources AS s JOIN messages AS said
            ON (said.user_id, said.session_id, said.id) = (s.user_id, s.session_id, s.message_id)
        WHERE s.user_id = :user AND s.memory_id = m.id AND said.text ~* 'remind me|let me forget'
    ) AS in_passing
FROM memories AS m WHERE user_id = :user AND id = ANY(:ids::text[]);
