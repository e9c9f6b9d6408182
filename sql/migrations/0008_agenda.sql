-- All that has a time or a tick is a row of memories, so that scopes, sources, approval, forgetting
-- and dumps apply as they are. A reminder is a loop, an event is a fact, and a list's item has the
-- list's name as its subject. Released loops have none of these columns, and so never ring.
ALTER TABLE memories
    DROP CONSTRAINT memories_kind_check,
    ADD CHECK (kind IN ('fact', 'rule', 'loop', 'procedure', 'timer', 'item')),
    ADD COLUMN agenda text CHECK (agenda IN ('reminder', 'event')),
    ADD COLUMN due_at timestamptz,
    ADD COLUMN all_day boolean,
    -- An RRULE, and its first occurrence by the clock on the wall in `timezone`.
    ADD COLUMN repeat text,
    ADD COLUMN starts timestamp,
    -- A timer's length as it was first set.
    ADD COLUMN seconds double precision,
    -- When it rings next, when it last had to, and how far the delivery of that has come.
    ADD COLUMN ring_at timestamptz,
    ADD COLUMN rang_at timestamptz,
    -- It is due to a call; else sending outside, and shown if a stream of events has had it.
    ADD COLUMN delivery text CHECK (delivery IN ('due', 'sending', 'shown', 'missed', 'rang')),
    ADD COLUMN delivery_at timestamptz,
    -- The advisory lock of the call that is saying it. The claim lasts only as long as the lock.
    ADD COLUMN holder integer,
    -- How it ended, if it was neither done nor replaced.
    ADD COLUMN ending text CHECK (ending IN ('cancelled', 'rang'));
CREATE INDEX memories_to_ring ON memories (ring_at) WHERE ring_at IS NOT NULL AND valid_to IS NULL;
CREATE INDEX memories_to_deliver ON memories (delivery, user_id)
    WHERE delivery <> 'rang' AND valid_to IS NULL;
CREATE INDEX memories_on_agenda ON memories (user_id)
    WHERE kind IN ('loop', 'timer', 'item') OR agenda IS NOT NULL;

-- Timers and lists' items are nothing that Annie knows about the user.
DROP VIEW sourced_memories;
CREATE VIEW sourced_memories AS
SELECT m.*, ARRAY(
    SELECT session_id || '/' || message_id FROM memory_sources AS s
    WHERE s.user_id = m.user_id AND s.memory_id = m.id ORDER BY 1) AS sources
FROM memories AS m WHERE kind NOT IN ('timer', 'item');

-- A person's own settings.
CREATE TABLE preferences (
    user_id text PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    language text,
    timezone text,
    voice text,
    -- Apprise addresses, which hold passwords. With ANNIE_ENCRYPTION_KEY they are encrypted.
    notify text
);

-- A live call holds an advisory lock for each scope that it hears, on this key and a number of its own.
CREATE FUNCTION call_key(name text, scope text) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN hashtext(name || '/' || coalesce(scope, '')) & 2147483647;

CREATE FUNCTION call_is_live(name text, scope text, holder integer) RETURNS boolean LANGUAGE sql
RETURN EXISTS (
    SELECT FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 2 AND classid::bigint = call_key(name, scope)
        AND objid::bigint = coalesce(holder, objid::bigint)
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()));
