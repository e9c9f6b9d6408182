-- name: any_source_forgotten(user_id, session_id, message_id)$
SELECT EXISTS (
    SELECT FROM forgotten WHERE user_id = :user_id
        AND (session_id, id) IN (SELECT * FROM unnest(:session_id::text[], :message_id::text[])));

-- name: list_barred(user_id)
SELECT session_id, id FROM forgotten WHERE user_id = :user_id;

-- name: find_twins(user_id, gist, kind, text, subject, key, scope, at, session_id, message_id)
-- Memories that say the same. One takes in a repeat unless another value came between the two.
-- The gist holds the key, so the same words with a key and without one go by their text.
SELECT id, text, status, reason, replaces,
    EXISTS (
        SELECT FROM memory_sources WHERE user_id = :user_id AND memory_id = m.id
            AND (session_id, message_id)
                IN (SELECT * FROM unnest(:session_id::text[], :message_id::text[]))
    ) AS same_source,
    status <> 'rejected' AND (valid_to IS NULL OR valid_to > :at) AND NOT EXISTS (
        SELECT FROM memories AS other
        WHERE other.user_id = :user_id AND other.key = m.key AND other.subject = m.subject
            AND other.scope IS NOT DISTINCT FROM m.scope AND other.status = 'active'
            AND other.id <> m.id AND other.said_at > :at AND other.valid_from < m.valid_from
    ) AS mergeable
FROM memories AS m WHERE user_id = :user_id AND (gist = :gist OR (
    coalesce(key, :key) = coalesce(:key, key) AND subject = :subject AND kind = :kind AND NOT worded
    AND scope IS NOT DISTINCT FROM :scope AND rtrim(lower(text), '.!') = rtrim(lower(:text), '.!')))
ORDER BY status, said_at;

-- name: count_memories(user_id, rule)^
SELECT count(*) AS total, count(*) FILTER (WHERE status = 'pending' AND origin <> 'tool') AS pending,
    count(*) FILTER (WHERE :rule AND kind = 'rule' AND status = 'active' AND valid_to IS NULL) AS rules
FROM memories WHERE user_id = :user_id;

-- name: add_memory(user_id, id, kind, text, subject, key, object, scope, origin, reason, at, timezone, gist, terms, topic, worded)!
INSERT INTO memories (
    user_id, id, kind, text, subject, key, object, scope, status, origin, reason,
    valid_from, said_at, timezone, gist, terms, topic, worded)
VALUES (
    :user_id, :id, :kind, :text, :subject, :key, :object, :scope, 'pending', :origin, :reason,
    :at, :at, :timezone, :gist, :terms, :topic, :worded);

-- name: repeat_memory(user_id, id, at, terms)!
UPDATE memories SET valid_from = least(valid_from, :at), said_at = greatest(said_at, :at),
    terms = ARRAY(SELECT DISTINCT unnest(terms[1 : 200] || :terms::text[]))
WHERE user_id = :user_id AND id = :id;

-- name: give_key(user_id, id, key)!
UPDATE memories SET key = :key WHERE user_id = :user_id AND id = :id AND key IS NULL;

-- name: add_memory_sources(user_id, id, session_id, message_id)!
INSERT INTO memory_sources (user_id, memory_id, session_id, message_id)
SELECT :user_id, :id, * FROM unnest(:session_id::text[], :message_id::text[])
ON CONFLICT DO NOTHING;

-- name: set_replaces(user_id, id, replaces)!
UPDATE memories SET replaces = :replaces WHERE user_id = :user_id AND id = :id AND id <> :replaces;

-- name: activate_memory(user_id, id)^
UPDATE memories SET status = 'active', reason = NULL WHERE user_id = :user_id AND id = :id
RETURNING *;

-- name: is_pending_memory(user_id, id)$
SELECT status = 'pending' FROM memories WHERE user_id = :user_id AND id = :id;

-- name: reject_memory(user_id, id)!
UPDATE memories SET status = 'rejected' WHERE user_id = :user_id AND id = :id;

-- name: end_memory(user_id, id, by, at, scope)$
-- Words end only what was said before them, and in the same scope. A fact does not take the place
-- of a loop: it tells that the loop is done.
UPDATE memories AS m SET valid_to = :at, superseded_by = (
    SELECT id FROM memories WHERE user_id = :user_id AND id = :by AND (kind = m.kind OR m.kind <> 'loop'))
WHERE user_id = :user_id AND id = :id AND status = 'active' AND valid_to IS NULL
    AND said_at <= :at AND scope IS NOT DISTINCT FROM :scope
RETURNING true;

-- name: order_values(user_id, subject, key, scope)!
-- Each value of a key ends when the next was said, whatever the order in which they arrived.
UPDATE memories AS m SET valid_to = chain.ends, superseded_by = chain.next
FROM (
    SELECT id, lead(id) OVER said AS next,
        CASE WHEN lead(valid_from) OVER said >= said_at THEN lead(valid_from) OVER said
            ELSE lead(said_at) OVER said END AS ends
    FROM memories
    WHERE user_id = :user_id AND key = :key AND subject = :subject
        AND scope IS NOT DISTINCT FROM :scope AND status = 'active'
    WINDOW said AS (ORDER BY said_at, valid_to NULLS LAST, id)
) AS chain
WHERE m.user_id = :user_id AND m.id = chain.id AND chain.next IS NOT NULL
    AND (m.valid_to IS NULL OR m.valid_to > chain.ends);

-- name: reopen_memory(user_id, id)!
-- It counts as said now, so that no talk from before can end it again. Version 0.1.0 gave keys to
-- facts that were spoken; such a key is dropped, and the facts that share it all stand. What a model
-- put in its place ends, unless that stands for another ended fact too.
WITH RECURSIVE old AS (
    SELECT *, kind = 'fact' AND origin IN ('user', 'extraction') AS spoken
    FROM memories WHERE user_id = :user_id AND id = :id
), later (id) AS (
    SELECT id FROM old
    UNION
    SELECT m.id FROM memories AS m JOIN later ON m.replaces = later.id
    WHERE m.user_id = :user_id AND m.origin <> 'extraction'
), ended AS (
    UPDATE memories AS m SET valid_to = greatest(now(), m.said_at), superseded_by = :id FROM old
    WHERE m.user_id = :user_id AND m.id <> :id AND m.status = 'active' AND m.valid_to IS NULL
        AND (m.id IN (SELECT id FROM later) OR (
            m.replaces = :id AND m.worded AND NOT EXISTS (
                SELECT FROM memories WHERE user_id = :user_id AND superseded_by = m.id AND id <> :id)
        ) OR (
            NOT old.spoken AND m.key = old.key AND m.subject = old.subject
            AND m.scope IS NOT DISTINCT FROM old.scope))
)
UPDATE memories AS m SET valid_to = NULL, superseded_by = NULL, said_at = greatest(now(), m.said_at),
    key = CASE WHEN NOT old.spoken THEN m.key END
FROM old WHERE m.user_id = :user_id AND m.id = :id;

-- name: list_drawn_by_code(user_id, session_id)
-- What code drew from one session and from no other, each with its message.
SELECT m.*, s.message_id FROM memory_sources AS s
JOIN memories AS m ON (m.user_id, m.id) = (s.user_id, s.memory_id)
WHERE s.user_id = :user_id AND s.session_id = :session_id AND m.origin = 'extraction'
    AND m.kind IN ('fact', 'loop') AND m.agenda IS DISTINCT FROM 'reminder' AND NOT m.worded
    AND m.replaces IS NULL AND NOT EXISTS (
        SELECT FROM memory_sources WHERE user_id = :user_id AND memory_id = m.id
            AND session_id <> :session_id);

-- name: list_asked_for(user_id, session_id, message_id)
-- What a call saved at a message's request.
SELECT m.text, m.kind = 'fact' AND m.status = 'active' AND m.valid_to IS NULL AS is_current_fact
FROM memory_sources AS s JOIN memories AS m ON (m.user_id, m.id) = (s.user_id, s.memory_id)
WHERE s.user_id = :user_id AND s.session_id = :session_id AND s.message_id = :message_id
    AND m.origin IN ('user', 'model') AND m.kind IN ('fact', 'rule');

-- name: mark_worded(user_id, id, text)!
UPDATE memories SET worded = true WHERE user_id = :user_id AND id = :id AND text = :text;

-- name: list_rules(user_id, scope)
SELECT id, text FROM memories WHERE user_id = :user_id AND kind = 'rule' AND status = 'active'
    AND valid_to IS NULL AND scope IS NOT DISTINCT FROM :scope;

-- name: list_known(user_id, scope, before, limit)
-- The facts that held when a talk took place, and still do, newest first.
SELECT * FROM sourced_memories
WHERE user_id = :user_id AND kind = 'fact' AND agenda IS NULL AND status = 'active'
    AND valid_to IS NULL AND valid_from <= :before AND (scope IS NULL OR scope = :scope)
ORDER BY topic IS NULL, said_at DESC, id LIMIT :limit;

-- name: count_attempt(user_id, id, ok)!
UPDATE memories SET successes = CASE WHEN :ok THEN successes + 1 ELSE 0 END,
    failures = failures + CASE WHEN :ok THEN 0 ELSE 1 END
WHERE user_id = :user_id AND id = :id;

-- name: prune_outcomes(user_id, kept)!
DELETE FROM memories WHERE user_id = :user_id AND id IN (
    SELECT id FROM memories
    WHERE user_id = :user_id AND origin = 'tool' AND successes < 2 AND status <> 'rejected'
    ORDER BY said_at DESC OFFSET :kept);

-- name: find_memories(user_id, ids)
SELECT * FROM sourced_memories WHERE user_id = :user_id AND id = ANY(:ids::text[])
ORDER BY said_at, valid_to NULLS LAST;

-- name: list_lineage(user_id, id)$
WITH RECURSIVE kin AS (
    SELECT id, superseded_by FROM memories WHERE user_id = :user_id AND id = :id
    UNION
    SELECT m.id, m.superseded_by FROM memories AS m, kin
    WHERE m.user_id = :user_id AND (m.id = kin.superseded_by OR m.superseded_by = kin.id)
)
SELECT array_agg(id) FROM kin;

-- name: list_memories(user_id, all, scope, kind, limit, offset)
SELECT * FROM sourced_memories
WHERE user_id = :user_id AND (:kind::text IS NULL OR kind = :kind)
    AND (scope IS NULL OR scope = :scope OR (:all AND :scope::text IS NULL))
    AND (:all OR (status = 'active' AND valid_to IS NULL AND (origin <> 'tool' OR successes >= 2)))
    -- A fact that gives a date is on the agenda too, and is listed once.
    AND (:all OR agenda IS DISTINCT FROM 'event' OR text NOT IN (
        SELECT text FROM memories
        WHERE user_id = :user_id AND kind = 'fact' AND agenda IS NULL AND status = 'active'
            AND valid_to IS NULL AND (scope IS NULL OR scope = :scope)))
ORDER BY said_at DESC, id LIMIT :limit OFFSET :offset;

-- name: list_in_force(user_id, scope, kind, limit)
-- A scope's own value for a key hides the one that has no scope.
SELECT * FROM sourced_memories AS m
WHERE user_id = :user_id AND kind = :kind AND status = 'active' AND valid_to IS NULL
    AND (kind <> 'procedure' OR successes >= 2)
    AND (scope = :scope OR scope IS NULL AND NOT EXISTS (
            SELECT FROM memories
            WHERE user_id = :user_id AND key = m.key AND subject = m.subject AND scope = :scope
                AND status = 'active' AND valid_to IS NULL))
ORDER BY said_at DESC, id LIMIT :limit;

-- name: list_pending(user_id, limit, offset)
-- A tool's outcome is not worth a decision until it is proven.
SELECT id, kind, text, scope, origin, reason, said_at AS at,
    (SELECT text FROM memories WHERE user_id = :user_id AND id = m.replaces) AS ends
FROM memories AS m
WHERE user_id = :user_id AND status = 'pending' AND (origin <> 'tool' OR successes >= 2)
UNION ALL
SELECT id, 'note', text, nullif(scope, ''), origin, reason, at, NULL FROM notes
WHERE user_id = :user_id AND status = 'pending'
ORDER BY at, id LIMIT :limit OFFSET :offset;

-- name: restore_memories(user_id, rows)
-- Add the memories that are new, by id and by what they say and when, and return their ids.
WITH added AS (
    INSERT INTO memories
    SELECT m.* FROM jsonb_array_elements(:rows::jsonb) AS given,
        jsonb_populate_record(NULL::memories, given || jsonb_build_object('user_id', :user_id::text)) AS m
    WHERE NOT EXISTS (
        SELECT FROM memories WHERE user_id = :user_id AND gist = m.gist AND status = m.status
            AND translate(lower(text), ' .,!', '') = translate(lower(m.text), ' .,!', '')
            AND (valid_to IS NULL AND m.valid_to IS NULL OR valid_from = m.valid_from))
    ON CONFLICT DO NOTHING RETURNING id
), sourced AS (
    INSERT INTO memory_sources (user_id, memory_id, session_id, message_id)
    SELECT :user_id, id, split_part(source, '/', 1), substr(source, strpos(source, '/') + 1)
    FROM jsonb_to_recordset(:rows::jsonb) AS given (id text, sources text[])
        JOIN added USING (id), unnest(sources) AS source
    ON CONFLICT DO NOTHING
)
SELECT id FROM added;

-- name: add_audit(entries)!
INSERT INTO audit (user_id, at, actor, action, outcome, reason, session_id, ids)
SELECT * FROM jsonb_to_recordset(:entries::jsonb) AS entry (
    user_id text, at timestamptz, actor text, action text, outcome text, reason text,
    session text, ids text[]);

-- name: list_audit(user_id, since, limit, offset)
SELECT at, actor, action, outcome, reason, session_id AS session, ids FROM audit
WHERE user_id = :user_id AND at >= coalesce(:since::timestamptz, '-infinity')
ORDER BY at DESC, id LIMIT :limit OFFSET :offset;

-- name: expire_audit(age)!
DELETE FROM audit WHERE at < now() - :age::interval;
