-- name: list_agenda(user_id, scope, all)
-- `all` adds what has ended and, if no scope is given, every scope.
SELECT * FROM memories
WHERE user_id = :user_id AND (kind IN ('loop', 'timer') OR agenda IS NOT NULL) AND status = 'active'
    AND (scope IS NULL OR scope = :scope OR (:all AND :scope::text IS NULL))
    AND (:all OR valid_to IS NULL);

-- name: has_had_list(user_id, name)$
SELECT EXISTS (SELECT FROM memories WHERE user_id = :user_id AND kind = 'item' AND subject = :name);

-- name: list_list_items(user_id, scope)
SELECT * FROM memories
WHERE user_id = :user_id AND kind = 'item' AND (scope IS NULL OR scope = :scope)
    AND valid_to IS NULL
ORDER BY subject, said_at, id;

-- name: find_item(user_id, id, scope)^
-- With no scope, as in a command, an id reaches every scope.
SELECT * FROM memories
WHERE user_id = :user_id AND id = :id AND (kind IN ('loop', 'timer', 'item') OR agenda IS NOT NULL)
    AND (scope IS NULL OR scope = coalesce(:scope, scope))
FOR NO KEY UPDATE;

-- name: list_like_items(user_id, gist, session_id, message_id)
-- The items that say the same, or come from one of these messages.
WITH drawn AS (
    SELECT memory_id FROM memory_sources WHERE user_id = :user_id AND (session_id, message_id)
        IN (SELECT * FROM unnest(:session_id::text[], :message_id::text[]))
)
SELECT *, id IN (SELECT * FROM drawn) AS same_source FROM memories
WHERE user_id = :user_id AND (kind IN ('loop', 'timer', 'item') OR agenda IS NOT NULL)
    AND (gist = :gist OR id IN (SELECT * FROM drawn))
ORDER BY valid_to DESC, status;

-- name: count_open_items(user_id)^
SELECT count(*) FILTER (WHERE valid_to IS NULL) AS open,
    count(*) FILTER (WHERE status = 'pending') AS pending
FROM memories
WHERE user_id = :user_id AND (kind IN ('loop', 'timer', 'item') OR agenda IS NOT NULL);

-- name: add_item(user_id, id, kind, agenda, text, subject, object, scope, status, origin, reason, at, timezone, replaces, gist, terms, due_at, all_day, repeat, starts, seconds, ring_at)!
INSERT INTO memories (
    user_id, id, kind, agenda, text, subject, object, scope, status, origin, reason, valid_from,
    said_at, timezone, replaces, gist, terms, due_at, all_day, repeat, starts, seconds, ring_at)
VALUES (
    :user_id, :id, :kind, :agenda, :text, :subject, :object, :scope, :status, :origin, :reason, :at,
    :at, :timezone, :replaces, :gist, :terms, :due_at, :all_day, :repeat, :starts, :seconds, :ring_at);

-- name: copy_sources(user_id, old, new)!
INSERT INTO memory_sources (user_id, memory_id, session_id, message_id)
SELECT user_id, :new, session_id, message_id FROM memory_sources
WHERE user_id = :user_id AND memory_id = :old
ON CONFLICT DO NOTHING;

-- name: inherit_schedule(user_id, old, new)!
-- New words for an item keep its time, unless they bring their own.
UPDATE memories AS m
SET (agenda, timezone, due_at, all_day, repeat, starts, ring_at, rang_at, delivery, delivery_at)
    = (o.agenda, o.timezone, o.due_at, o.all_day, o.repeat, o.starts, o.ring_at, o.rang_at, o.delivery,
        o.delivery_at)
FROM memories AS o
WHERE m.user_id = :user_id AND m.id = :new AND m.agenda IS NULL AND m.due_at IS NULL
    AND o.user_id = :user_id AND o.id = :old AND o.kind = m.kind
    AND (o.agenda IS NOT NULL OR o.due_at IS NOT NULL);

-- name: end_item(user_id, id, at, ending, by)!
UPDATE memories SET valid_to = greatest(:at, said_at), ending = :ending, superseded_by = :by
WHERE user_id = :user_id AND id = :id AND valid_to IS NULL;

-- name: reopen_item(user_id, id, at)!
-- What took its place is cancelled, so that only one of its dates stands.
WITH RECURSIVE later (id) AS (
    SELECT superseded_by FROM memories WHERE user_id = :user_id AND id = :id
    UNION
    SELECT m.superseded_by FROM memories AS m JOIN later USING (id) WHERE m.user_id = :user_id
), cancelled AS (
    UPDATE memories SET valid_to = greatest(:at, said_at), ending = 'cancelled'
    WHERE user_id = :user_id AND id IN (SELECT * FROM later) AND id <> :id AND valid_to IS NULL
)
UPDATE memories SET valid_to = NULL, superseded_by = NULL, ending = NULL
WHERE user_id = :user_id AND id = :id;

-- name: schedule_item(user_id, id, due_at, ring_at, rang_at, delivery, now)!
UPDATE memories SET due_at = :due_at, ring_at = :ring_at, rang_at = :rang_at, delivery = :delivery,
    delivery_at = :now, holder = NULL
WHERE user_id = :user_id AND id = :id;

-- name: prune_items(timers, missed, items)!
-- Everyone's timers and lists' items that ended, or were missed, before these times.
DELETE FROM memories
WHERE kind = 'timer' AND (valid_to < :timers OR delivery = 'missed' AND delivery_at < :missed)
    OR kind = 'item' AND valid_to < :items;
