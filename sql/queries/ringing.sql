-- name: list_next_rings(soon, stale)
-- For each user, the next firing, or a firing that no call will take after all.
SELECT user_id, min(at) AS at FROM (
    SELECT user_id, ring_at AS at FROM memories
    WHERE ring_at <= :soon AND valid_to IS NULL AND status = 'active'
    UNION ALL
    SELECT user_id, rang_at FROM memories
    WHERE delivery = 'due' AND valid_to IS NULL
        AND (delivery_at < :stale OR NOT call_is_live(user_id, scope, holder))
) AS next GROUP BY user_id;

-- name: list_to_ring(user_id, now)
SELECT * FROM memories
WHERE user_id = :user_id AND ring_at <= :now AND valid_to IS NULL AND status = 'active'
FOR NO KEY UPDATE;

-- name: send_unheard(user_id, now, stale)
UPDATE memories SET delivery = 'sending', delivery_at = :now, holder = NULL
WHERE user_id = :user_id AND delivery = 'due' AND valid_to IS NULL
    AND (delivery_at < :stale OR NOT call_is_live(user_id, scope, holder))
RETURNING id;

-- name: list_to_send(each)
-- A few of each user's, so that one slow address holds up nobody else.
SELECT user_id, id, rang_at FROM (
    SELECT user_id, id, rang_at, row_number() OVER (PARTITION BY user_id ORDER BY rang_at, id) AS n
    FROM memories WHERE delivery IN ('sending', 'shown') AND valid_to IS NULL
) AS waiting WHERE n <= :each;

-- name: find_to_send(user_id, id)^
SELECT m.*, p.notify, p.language FROM memories AS m LEFT JOIN preferences AS p USING (user_id)
WHERE user_id = :user_id AND id = :id AND delivery IN ('sending', 'shown') AND valid_to IS NULL;

-- name: miss_ring(user_id, id, rang_at, now)$
UPDATE memories SET delivery = 'missed', delivery_at = :now
WHERE user_id = :user_id AND id = :id AND rang_at = :rang_at AND delivery = 'sending'
RETURNING true;

-- name: show_ring(user_id, id, rang_at)$
-- A stream has had it, while the user's addresses are still to be tried.
UPDATE memories SET delivery = 'shown'
WHERE user_id = :user_id AND id = :id AND rang_at = :rang_at AND delivery IN ('sending', 'shown')
RETURNING true;

-- name: finish_ring(user_id, id, rang_at, now)!
-- Someone got it, which ends a timer.
UPDATE memories SET delivery = 'rang', delivery_at = :now, holder = NULL,
    ending = CASE WHEN kind = 'timer' AND valid_to IS NULL THEN 'rang' ELSE ending END,
    valid_to = coalesce(valid_to, CASE WHEN kind = 'timer' THEN greatest(:now, said_at) END)
WHERE user_id = :user_id AND id = :id AND rang_at = :rang_at;

-- name: claim_rings(user_id, scope, session, holder)
-- A call that set it, and is still live, has the first right.
-- The claims that this call has already come back too, in case their answer was lost.
UPDATE memories AS m SET holder = :holder
WHERE user_id = :user_id AND delivery IN ('due', 'missed') AND valid_to IS NULL
    AND (scope IS NULL OR scope = :scope)
    AND (holder IS NULL OR holder = :holder OR NOT call_is_live(user_id, scope, holder))
    AND (delivery = 'missed' OR coalesce((
        SELECT bool_or(session_id IS NOT DISTINCT FROM :session) FROM memory_sources
        WHERE user_id = :user_id AND memory_id = m.id
            AND call_is_live(user_id, chr(10) || session_id, NULL)), true))
RETURNING *;

-- name: list_rings_to_show(user_id, scope, ids, lately)
-- With no scope, a stream is told of every scope's, as the user's addresses are.
SELECT * FROM memories
WHERE user_id = :user_id AND (scope IS NULL OR scope = coalesce(:scope, scope)) AND id IN (
    SELECT unnest(:ids::text[])
    UNION
    SELECT id FROM memories
    WHERE user_id = :user_id AND valid_to IS NULL AND (delivery = 'sending'
        OR delivery = 'missed' AND holder IS NULL AND delivery_at > :lately))
    AND rang_at IS NOT NULL;

-- name: announce_ring(user_id, id)!
-- Wakes the user's listeners on every host at the commit. An id is of a ring that goes outside.
SELECT pg_notify('annie_rings', :user_id::text || '/' || :id::text);

-- name: join_calls(user_id, scope, session, holder)!
-- The session is locked as a scope that nobody can name, since a scope has no newline.
SELECT pg_advisory_lock_shared(call_key(:user_id, heard), :holder::integer)
FROM unnest(ARRAY[NULL, :scope::text, chr(10) || :session::text]) AS heard;

-- name: leave_calls(user_id, scope, session, holder)!
SELECT pg_advisory_unlock_shared(call_key(:user_id, heard), :holder::integer)
FROM unnest(ARRAY[NULL, :scope::text, chr(10) || :session::text]) AS heard;

-- name: anyone_has_addresses()$
SELECT EXISTS (SELECT FROM preferences WHERE notify IS NOT NULL);
