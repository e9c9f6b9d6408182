-- name: list_sessions(user_id, limit, offset, until)
-- Newest first. `opening` is the first thing that was said to the assistant.
SELECT s.session_id, s.started_at, s.messages, s.source, s.scope,
    coalesce(s.title, summary.title) AS title, summary.text AS summary, (
    SELECT left(text, 200) FROM messages
    WHERE user_id = :user_id AND session_id = s.session_id AND role <> 'assistant'
    ORDER BY position LIMIT 1
) AS opening
FROM sessions s LEFT JOIN summaries summary USING (user_id, session_id)
WHERE s.user_id = :user_id AND s.started_at < coalesce(:until::timestamptz, 'infinity')
ORDER BY s.started_at DESC, s.session_id DESC LIMIT :limit OFFSET :offset;

-- name: find_session(user_id, session_id)^
SELECT session_id AS id, started_at, ended_at, timezone, scope, continues, source, s.revision,
    coalesce(s.title, summary.title) AS title, summary.text AS summary
FROM sessions s LEFT JOIN summaries summary USING (user_id, session_id)
WHERE user_id = :user_id AND session_id = :session_id;

-- name: list_messages(user_id, session_id)
SELECT id, at, role, speaker, text, interrupted FROM messages
WHERE user_id = :user_id AND session_id = :session_id ORDER BY position;

-- name: list_traces(user_id, session_id)
SELECT body FROM records
WHERE user_id = :user_id AND session_id = :session_id AND type = 'trace' ORDER BY line;

-- name: list_spending(user_id, since)
-- What each turn and each job used, for one user.
-- Annie also traces work between turns. Only a turn takes a snapshot.
SELECT at, false AS job,
    NOT body ? 'backend' OR body ->> 'reply' IS NOT NULL
        OR body #> '{timings,snapshot_ms}' IS NOT NULL AS turn,
    body -> 'usage' AS usage, body -> 'cost_usd' AS cost_usd
FROM records WHERE user_id = :user_id AND type = 'trace' AND at >= :since
UNION ALL
SELECT at, true, false, usage, to_jsonb(cost_usd) FROM spending WHERE user_id = :user_id AND at >= :since;

-- name: total_spending(since, until)$
-- The cost of all users together, since they share one bill. Any program may have written a trace.
SELECT coalesce(sum(cost), 0)::double precision FROM (
    SELECT (body -> 'cost_usd')::numeric FROM records
    WHERE type = 'trace' AND at >= :since AND at < :until
        AND jsonb_typeof(body -> 'cost_usd') = 'number' AND body -> 'cost_usd' BETWEEN '1e-9' AND '1e12'
    UNION ALL
    SELECT cost_usd::numeric FROM spending WHERE at >= :since AND at < :until
) AS costs (cost);

-- name: add_spending(user_id, purpose, model, usage, cost_usd)!
INSERT INTO spending (user_id, purpose, model, usage, cost_usd)
VALUES (:user_id, :purpose, :model, :usage, :cost_usd);

-- name: find_last_zone(user_id)$
-- The zone of the latest talk whose client gave one.
SELECT timezone FROM sessions
WHERE user_id = :user_id AND heard > 0 AND timezone IS NOT NULL AND NOT timezone_assumed
ORDER BY last_at DESC LIMIT 1;
