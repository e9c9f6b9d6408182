-- name: add_uses(user_id, session_id, trace_id, reply_id, source, how, score, at)!
INSERT INTO uses (user_id, session_id, trace_id, reply_id, source, how, score, at)
SELECT :user_id, * FROM unnest(
    :session_id::text[], :trace_id::text[], :reply_id::text[], :source::text[],
    :how::text[], :score::double precision[], :at::timestamptz[])
ON CONFLICT DO NOTHING;

-- name: clear_uses(user_id, session_id, trace_id)!
DELETE FROM uses WHERE user_id = :user_id AND session_id = :session_id AND trace_id = :trace_id;

-- name: find_nodes(user_id, id)
SELECT node.* FROM unnest(:id::text[]) AS wanted, influence_node(:user_id, wanted) AS node;

-- name: list_causes(user_id, id, since, until, limit, offset)
-- What influenced a reply, a session, a memory or a note. A briefing reaches every reply.
SELECT node.*, how, score, used_at FROM (
    SELECT source, how, score, at AS used_at FROM uses
    WHERE user_id = :user_id AND session_id = split_part(:id, '/', 1) AND (
        session_id || '/' || reply_id = :id OR how = 'briefing' AND (session_id = :id OR EXISTS (
            SELECT FROM influence_node(:user_id, :id) WHERE role = 'assistant')))
    UNION ALL
    SELECT session_id || '/' || message_id, 'extraction', NULL, NULL FROM memory_sources
    WHERE user_id = :user_id AND memory_id = :id
    UNION ALL
    SELECT session_id || '/' || message_id, 'extraction', NULL, at FROM notes
    WHERE user_id = :user_id AND (id = :id OR path = :id) AND status <> 'pending'
) AS edge (source, how, score, made_at), influence_node(:user_id, source) AS node,
    coalesce(made_at, node.at) AS used_at
WHERE used_at >= coalesce(:since::timestamptz, '-infinity')
    AND used_at < coalesce(:until::timestamptz, 'infinity')
ORDER BY how = 'briefing', score DESC NULLS LAST, used_at DESC, source, how
LIMIT :limit OFFSET :offset;

-- name: list_effects(user_id, id, since, until, limit, offset)
-- What something influenced, the latest first. A briefing's effect is its session.
SELECT node.*, how, score, used_at FROM (
    SELECT CASE WHEN how = 'briefing' THEN session_id ELSE session_id || '/' || reply_id END,
        how, score, at
    FROM uses WHERE user_id = :user_id AND source = ANY(array(
        SELECT id FROM notes WHERE user_id = :user_id AND path = :id) || :id::text)
    UNION ALL
    SELECT memory_id, 'extraction', NULL, (SELECT at FROM influence_node(:user_id, :id))
    FROM memory_sources WHERE user_id = :user_id AND session_id = split_part(:id, '/', 1)
        AND session_id || '/' || message_id = :id
    UNION ALL
    SELECT id, 'extraction', NULL, at FROM notes
    WHERE user_id = :user_id AND session_id || '/' || message_id = :id
) AS edge (target, how, score, used_at), influence_node(:user_id, target) AS node
WHERE used_at >= coalesce(:since::timestamptz, '-infinity')
    AND used_at < coalesce(:until::timestamptz, 'infinity')
ORDER BY used_at DESC, target, how LIMIT :limit OFFSET :offset;

-- name: list_influential(user_id, since, until, limit, offset)
-- The most used. A note's versions count as one, under its path.
SELECT node.*, uses, score FROM (
    SELECT coalesce(notes.path, source) AS source, sum(uses) AS uses,
        coalesce(sum(score), 0) AS score
    FROM (
        SELECT source, 1 AS uses, score, at FROM uses WHERE user_id = :user_id
        UNION ALL
        SELECT source, uses, score, day FROM use_counts WHERE user_id = :user_id
        UNION ALL
        SELECT s.session_id || '/' || message_id, 1, NULL, m.at
        FROM memory_sources s JOIN messages m
            ON (m.user_id, m.session_id, m.id) = (s.user_id, s.session_id, message_id)
        WHERE s.user_id = :user_id
    ) AS used LEFT JOIN notes ON notes.user_id = :user_id AND notes.id = source
    WHERE used.at >= coalesce(:since::timestamptz, '-infinity')
        AND used.at < coalesce(:until::timestamptz, 'infinity')
    GROUP BY 1 ORDER BY 2 DESC, 3 DESC, 1
) AS ranked, influence_node(:user_id, source) AS node
ORDER BY uses DESC, score DESC, source LIMIT :limit OFFSET :offset;

-- name: list_users_to_prune(before)
SELECT user_id FROM users WHERE EXISTS (
    SELECT FROM uses WHERE uses.user_id = users.user_id AND at < :before);

-- name: prune_uses(user_id, before, keep)!
-- Of old uses, only the best scored of each reply stay. The rest become counts.
WITH pruned AS (
    DELETE FROM uses WHERE user_id = :user_id AND (session_id, trace_id, source, how) IN (
        SELECT session_id, trace_id, source, how FROM (
            SELECT *, row_number() OVER (
                PARTITION BY session_id, trace_id ORDER BY score DESC NULLS LAST, source) AS place
            FROM uses WHERE user_id = :user_id AND at < :before
        ) AS old WHERE score IS NULL OR place > :keep)
    RETURNING source, score, at
)
INSERT INTO use_counts (user_id, source, day, uses, score)
SELECT :user_id, source, date_trunc('day', at, 'UTC'), count(*), coalesce(sum(score), 0)
FROM pruned GROUP BY 2, 3
ON CONFLICT (user_id, source, day) DO UPDATE SET
    uses = use_counts.uses + excluded.uses, score = use_counts.score + excluded.score;
