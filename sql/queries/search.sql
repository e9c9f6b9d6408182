-- name: lock_search_user(user)!
-- The lock that writers of messages take first, so that the index's writers cannot deadlock them.
SELECT FROM users WHERE user_id = :user FOR NO KEY UPDATE;

-- name: settle_language(user, language)!
-- Take the user's language, or else that one, for talks that name none. A change has them read again.
INSERT INTO search_users AS u (user_id, language)
VALUES (:user, coalesce((SELECT language FROM preferences WHERE user_id = :user), :language))
ON CONFLICT (user_id) DO UPDATE SET language = excluded.language,
    refreshed_seq = CASE WHEN u.language IS NOT NULL OR excluded.language <> 'en' THEN 0
        ELSE u.refreshed_seq END
WHERE u.language IS DISTINCT FROM excluded.language;

-- name: list_session_ways(user, sessions)
-- On whose calendar each session was spoken, and in which language.
SELECT session, s.timezone,
    coalesce(s.language, (SELECT language FROM search_users WHERE user_id = :user), 'en')
FROM unnest(CAST(:sessions AS text[])) AS session LEFT JOIN LATERAL (
    SELECT timezone, language FROM sessions WHERE user_id = :user AND session_id = session LIMIT 1
) s ON true;

-- name: list_session_topics(user, sessions)
-- The title and summary of each session as one text, and its language.
SELECT session, s.text,
    coalesce(s.language, (SELECT language FROM search_users WHERE user_id = :user), 'en')
FROM unnest(CAST(:sessions AS text[])) AS session, LATERAL (
    SELECT concat_ws('. ', s.title, z.title, z.text) AS text, s.language
    FROM sessions s LEFT JOIN summaries z USING (user_id, session_id)
    WHERE s.user_id = :user AND s.session_id = session LIMIT 1
) s;

-- name: delete_message_entries(user, sessions, ids)!
-- Make way for revisions.
DELETE FROM search_entries WHERE user_id = :user AND seq = ANY(ARRAY(
    SELECT (
        SELECT seq FROM search_entries
        WHERE user_id = :user AND session_id = old.session AND message_id = old.id
    )
    FROM unnest(CAST(:sessions AS text[]), CAST(:ids AS text[])) AS old (session, id)
));

-- name: delete_summary_entries(user, sessions)!
-- Make way for new titles or summaries.
DELETE FROM search_entries
WHERE user_id = :user AND session_id = ANY(:sessions) AND message_id IS NULL;

-- name: insert_search_entries(user, sessions, ids, terms, days, traits, chars, language, at, topic, weight)!
-- Add entries under the user's next numbers.
WITH reserved AS (
    INSERT INTO search_users AS u (user_id, last_seq)
    VALUES (:user, cardinality(CAST(:ids AS text[])))
    ON CONFLICT (user_id) DO UPDATE SET last_seq = u.last_seq + excluded.last_seq
    RETURNING last_seq - cardinality(:ids) AS base
)
INSERT INTO search_entries (
    user_id, seq, session_id, message_id, terms, days, traits, chars, language, at, topic, weight)
SELECT :user, base + n, session, id, terms, CAST(string_to_array(days, ' ') AS integer[]),
    traits, chars, language, at, topic, weight
FROM reserved, unnest(
    CAST(:sessions AS text[]), :ids, CAST(:terms AS text[]), CAST(:days AS text[]),
    CAST(:traits AS smallint[]), CAST(:chars AS integer[]), CAST(:language AS text[]),
    CAST(:at AS timestamptz[]), CAST(:topic AS text[]), CAST(:weight AS smallint[])
) WITH ORDINALITY AS new (session, id, terms, days, traits, chars, language, at, topic, weight, n);

-- name: enter_saved(user)!
-- Enter all of a user's memories and notes afresh.
SELECT search_enter(:user, ARRAY(
        SELECT id FROM memories WHERE user_id = :user AND kind NOT IN ('timer', 'item')), NULL),
    search_enter(:user, NULL, ARRAY(
        SELECT id FROM notes WHERE user_id = :user AND status = 'current'));

-- name: find_user_to_refresh(user)$
-- That user, or with null anyone, if entries wait to be read again.
SELECT user_id FROM search_users
WHERE refreshed_seq IS NOT NULL AND user_id = coalesce(:user, user_id) LIMIT 1;

-- name: list_entries_to_refresh(user, count)
-- The next of them. A session's title and summary has no text here.
SELECT e.seq, e.session_id, m.text, m.at, m.role = 'user', s.timezone,
    coalesce(s.language, (SELECT language FROM search_users WHERE user_id = :user), 'en')
FROM (
    SELECT * FROM search_entries WHERE user_id = :user AND session_id IS NOT NULL
        AND seq > (SELECT refreshed_seq FROM search_users WHERE user_id = :user)
    ORDER BY seq LIMIT :count
) e JOIN sessions s USING (user_id, session_id) LEFT JOIN LATERAL (
    SELECT text, at, role FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id LIMIT 1
) m ON true
ORDER BY e.seq;

-- name: refresh_entries(user, seqs, terms, days, traits, chars, language, at, topic, weight)!
UPDATE search_entries e SET
    terms = new.terms, days = CAST(string_to_array(new.days, ' ') AS integer[]), traits = new.traits,
    chars = new.chars, language = new.language, at = new.at, topic = new.topic, weight = new.weight
FROM unnest(
    CAST(:seqs AS bigint[]), CAST(:terms AS text[]), CAST(:days AS text[]),
    CAST(:traits AS smallint[]), CAST(:chars AS integer[]), CAST(:language AS text[]),
    CAST(:at AS timestamptz[]), CAST(:topic AS text[]), CAST(:weight AS smallint[])
) AS new (seq, terms, days, traits, chars, language, at, topic, weight)
WHERE e.user_id = :user AND e.seq = new.seq AND e.seq = ANY(:seqs);

-- name: mark_refreshed(user, seq)!
-- Null says that all have been read, and has every process take them up.
UPDATE search_users SET refreshed_seq = :seq,
    epoch = CASE WHEN CAST(:seq AS bigint) IS NULL THEN gen_random_uuid() ELSE epoch END
WHERE user_id = :user AND refreshed_seq IS NOT NULL;

-- name: list_indexable_sessions(user)
-- Every session of a user, oldest first.
SELECT session_id FROM sessions WHERE user_id = :user ORDER BY started_at, session_id;

-- name: list_indexable_messages(user, session, after, count)
-- A page of one session's messages.
SELECT id, position, at, role, text FROM messages
WHERE user_id = :user AND session_id = :session AND position > :after
ORDER BY position LIMIT :count;

-- name: renew_search_epoch(user)!
-- Have every process read the user's index afresh.
UPDATE search_users SET epoch = gen_random_uuid() WHERE user_id = :user;

-- name: get_search_state(user)^
-- How far a user's index has come.
SELECT last_seq, model, embedded_seq, epoch, language FROM search_users WHERE user_id = :user;

-- name: list_largest_indexes(count)
SELECT user_id FROM search_users ORDER BY last_seq DESC LIMIT :count;

-- name: list_search_entries(user, after, through)
-- Entries with what ranking needs to know of their messages.
SELECT e.seq, e.session_id, e.message_id, e.terms, e.days, e.traits, e.chars,
    m.position, date_part('epoch', m.at) AS at, m.role, m.speaker,
    (SELECT scope FROM sessions s WHERE s.user_id = :user AND s.session_id = e.session_id) AS scope,
    e.language
FROM search_entries e LEFT JOIN LATERAL (
    -- The limit holds the planner to one look-up an entry, whatever its statistics say.
    SELECT position, at, role, speaker FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id LIMIT 1
) m ON true
WHERE e.user_id = :user AND e.seq > :after AND e.seq <= :through AND e.session_id IS NOT NULL
ORDER BY e.seq;

-- name: list_saved_entries(user, after, through)
-- The memories and notes among those entries. A note's text is as it is stored.
SELECT e.seq, m.id, m.kind, m.text, m.subject, m.terms AS asked, NULL AS path, m.scope,
    m.said_at AS at, m.timezone, m.due_at,
    search_shows(m.status, m.valid_to, m.origin, m.successes) AS in_force
FROM search_entries e JOIN memories m ON (m.user_id, m.id) = (e.user_id, e.memory_id)
WHERE e.user_id = :user AND e.seq > :after AND e.seq <= :through AND e.memory_id IS NOT NULL
UNION ALL
SELECT e.seq, n.id, 'note', n.text, NULL, NULL, n.path, nullif(n.scope, ''), n.at, NULL, NULL,
    n.text IS NOT NULL
FROM search_entries e JOIN notes n ON (n.user_id, n.id) = (e.user_id, e.note_id)
WHERE e.user_id = :user AND e.seq > :after AND e.seq <= :through AND e.note_id IS NOT NULL;

-- name: list_whole_vectors(user, model, after, through)
-- The vectors of whole messages, if they are that model's.
SELECT seq, whole FROM search_vectors
WHERE user_id = :user AND seq > :after AND seq <= :through
    AND (SELECT model FROM search_users WHERE user_id = :user) = :model;

-- name: list_word_vectors(user, model, seqs)
-- The word vectors of some entries, if they are that model's.
SELECT wanted.seq, v.words
FROM unnest(CAST(:seqs AS bigint[])) AS wanted (seq), LATERAL (
    SELECT words FROM search_vectors WHERE user_id = :user AND seq = wanted.seq LIMIT 1
) v
WHERE (SELECT model FROM search_users WHERE user_id = :user) = :model;

-- name: list_found_messages(user, scope, seqs)
-- The messages behind some entries, as far as they still exist and the scope may see them.
SELECT wanted.seq, m.*, e.language, s.timezone
FROM unnest(CAST(:seqs AS bigint[])) AS wanted (seq), LATERAL (
    SELECT session_id, message_id, language FROM search_entries
    WHERE user_id = :user AND seq = wanted.seq LIMIT 1
) e, LATERAL (
    SELECT session_id AS session, id, at, role, speaker, text FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id LIMIT 1
) m, LATERAL (
    SELECT scope, timezone FROM sessions WHERE user_id = :user AND session_id = e.session_id LIMIT 1
) s
WHERE s.scope IS NULL OR s.scope = :scope;

-- name: list_found_memories(user, scope, seqs, all)
-- The same for memories. A scope's own value for a key hides the one that has no scope.
SELECT e.seq, m.*
FROM search_entries e JOIN sourced_memories m ON (m.user_id, m.id) = (e.user_id, e.memory_id)
WHERE e.user_id = :user AND e.seq = ANY(CAST(:seqs AS bigint[]))
    AND (:all OR search_shows(m.status, m.valid_to, m.origin, m.successes))
    AND (m.scope = :scope OR m.scope IS NULL AND (:all OR NOT EXISTS (
        SELECT FROM memories
        WHERE user_id = :user AND key = m.key AND subject = m.subject AND scope = :scope
            AND status = 'active' AND valid_to IS NULL)));

-- name: list_found_notes(user, scope, seqs)
-- The same for notes, where a scope's own file hides the one that has no scope.
SELECT e.seq, n.id, n.path, n.text, n.at
FROM search_entries e JOIN notes n ON (n.user_id, n.id) = (e.user_id, e.note_id)
WHERE e.user_id = :user AND e.seq = ANY(CAST(:seqs AS bigint[])) AND n.text IS NOT NULL
    AND (n.scope = :scope OR n.scope = '' AND NOT EXISTS (
        SELECT FROM notes
        WHERE user_id = :user AND path = n.path AND scope = :scope AND status = 'current'));

-- name: list_overtaken(user, scope, sessions, messages)
-- The ended and rejected memories that these messages gave, with what has taken their place since.
-- A rejection says nothing of a message that also gave a memory which holds, or that a model misread.
-- Nor does an edit that was undone say anything of the message that holds again.
SELECT s.session_id, s.message_id, m.status, m.valid_to, m.ending, m.topic, holds.partly,
    m.kind = 'loop' OR m.agenda IS NOT NULL AS was_planned,
    next.text AS successor, next.due_at, next.all_day, next.repeat, next.timezone
FROM unnest(CAST(:sessions AS text[]), CAST(:messages AS text[])) AS said (session_id, message_id)
JOIN memory_sources s USING (session_id, message_id)
JOIN memories m ON (m.user_id, m.id) = (s.user_id, s.memory_id)
LEFT JOIN LATERAL (
    WITH RECURSIVE later (id) AS (
        SELECT m.superseded_by
        UNION
        SELECT o.superseded_by FROM later JOIN memories o ON o.user_id = :user AND o.id = later.id
    )
    SELECT o.* FROM later JOIN memories o ON o.user_id = :user AND o.id = later.id
    WHERE o.status = 'active' AND o.valid_to IS NULL LIMIT 1
) next ON true
CROSS JOIN LATERAL (
    SELECT count(*) > 0 AS partly
    FROM memory_sources t JOIN memories o ON (o.user_id, o.id) = (t.user_id, t.memory_id)
    WHERE t.user_id = :user AND (t.session_id, t.message_id) = (s.session_id, s.message_id)
        AND o.status = 'active' AND o.valid_to IS NULL AND o.kind <> 'procedure'
        AND o.id IS DISTINCT FROM next.id
) holds
WHERE s.user_id = :user AND m.kind IN ('fact', 'rule', 'loop')
    AND (m.scope IS NULL OR m.scope = :scope)
    AND (m.status = 'active' AND m.valid_to IS NOT NULL OR m.status = 'rejected' AND NOT partly
        AND (NOT m.worded OR m.reason IN ('review', 'borrowed', 'unsure')))
    AND NOT (m.replaces IS NOT NULL AND EXISTS (
        SELECT FROM memory_sources t
        WHERE t.user_id = :user AND t.memory_id = next.id AND next.valid_from < m.valid_from
            AND (t.session_id, t.message_id) = (s.session_id, s.message_id)))
ORDER BY m.valid_to NULLS FIRST;

-- name: list_stale_users(users, epochs)
-- Those whose index has been erased from, rebuilt or deleted since it had that epoch.
SELECT held.user_id
FROM unnest(CAST(:users AS text[]), CAST(:epochs AS uuid[])) AS held (user_id, epoch)
LEFT JOIN search_users u USING (user_id)
WHERE u.epoch IS DISTINCT FROM held.epoch;

-- name: list_users_to_embed(user, model)
-- That user, or with null everyone, if entries wait for that model. The shortest backlog is first,
-- so that one user's import holds up nobody's last call.
SELECT user_id, model FROM search_users
WHERE user_id = coalesce(:user, user_id)
    AND (embedded_seq < last_seq OR model IS DISTINCT FROM :model)
ORDER BY last_seq - CASE WHEN model = :model THEN embedded_seq ELSE 0 END, user_id;

-- name: count_unembedded(user)$
-- How many messages cannot be found by meaning yet.
SELECT count(coalesce(message_id, memory_id, note_id)) FROM search_entries
WHERE user_id = :user AND seq > (SELECT embedded_seq FROM search_users WHERE user_id = :user);

-- name: switch_embedding_model(user, model)!
-- Drop the vectors of any other model, and start again from the first entry.
WITH switched AS (
    UPDATE search_users SET model = :model, embedded_seq = 0, epoch = gen_random_uuid()
    WHERE user_id = :user AND model IS DISTINCT FROM :model RETURNING 1
)
DELETE FROM search_vectors WHERE user_id = :user AND EXISTS (SELECT FROM switched);

-- name: list_unembedded(user, after, count, chars)
-- The next messages, memories and notes to embed.
SELECT e.seq, e.session_id, m.kind, m.subject, m.terms AS asked, n.path, coalesce(m.text, n.text, (
    SELECT left(text, :chars) FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id
)) AS text
FROM (
    SELECT * FROM search_entries
    WHERE user_id = :user AND seq > :after AND (message_id IS NOT NULL OR session_id IS NULL)
    ORDER BY seq LIMIT :count
) e LEFT JOIN LATERAL (
    SELECT * FROM memories WHERE user_id = :user AND id = e.memory_id LIMIT 1
) m ON true LEFT JOIN LATERAL (
    SELECT * FROM notes WHERE user_id = :user AND id = e.note_id LIMIT 1
) n ON true
ORDER BY e.seq;

-- name: list_statements(user, model, seqs, trait)
-- Those of the entries that are the user's statements or memories, with that model's vectors.
SELECT e.seq, e.topic, e.weight, e.language, v.whole
FROM search_entries e JOIN search_vectors v USING (user_id, seq)
WHERE e.user_id = :user AND e.seq = ANY(CAST(:seqs AS bigint[])) AND v.seq = ANY(:seqs)
    AND (e.traits & CAST(:trait AS smallint) > 0 OR e.memory_id IS NOT NULL)
    AND (SELECT model FROM search_users WHERE user_id = :user) = :model;

-- name: save_topics(user, seqs, topics, weights)!
UPDATE search_entries e SET topic = new.topic, weight = new.weight
FROM unnest(CAST(:seqs AS bigint[]), CAST(:topics AS text[]), CAST(:weights AS smallint[]))
    AS new (seq, topic, weight)
WHERE e.user_id = :user AND e.seq = new.seq AND e.seq = ANY(:seqs);

-- name: save_vectors(user, model, after, through, seqs, wholes, words)!
-- Store a batch with its marker, unless another process got there first or changed the model.
WITH advanced AS (
    UPDATE search_users SET embedded_seq = :through
    WHERE user_id = :user AND model = :model AND embedded_seq = :after RETURNING 1
)
INSERT INTO search_vectors (user_id, seq, whole, words)
SELECT :user, new.seq, new.whole, new.words
FROM advanced, unnest(
    CAST(:seqs AS bigint[]), CAST(:wholes AS bytea[]), CAST(:words AS bytea[])
) AS new (seq, whole, words), LATERAL (
    SELECT FROM search_entries WHERE user_id = :user AND seq = new.seq LIMIT 1
) AS still_there;
