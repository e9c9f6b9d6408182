-- name: lock_search_user(user)!
-- The lock that writers of messages take first, so that the index's writers cannot deadlock them.
SELECT FROM users WHERE user_id = :user FOR NO KEY UPDATE;

-- name: list_session_zones(user, sessions)
-- On whose calendar each session was spoken.
SELECT session, (SELECT timezone FROM sessions WHERE user_id = :user AND session_id = session)
FROM unnest(CAST(:sessions AS text[])) AS session;

-- name: list_session_topics(user, sessions)
-- The title and summary of each session as one text; null if the session is gone.
SELECT session, (
    SELECT concat_ws('. ', s.title, z.title, z.text)
    FROM sessions s LEFT JOIN summaries z USING (user_id, session_id)
    WHERE s.user_id = :user AND s.session_id = session
)
FROM unnest(CAST(:sessions AS text[])) AS session;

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

-- name: insert_search_entries(user, sessions, ids, terms, days, traits, chars)!
-- Add entries under the user's next numbers.
WITH reserved AS (
    INSERT INTO search_users AS u (user_id, last_seq)
    VALUES (:user, cardinality(CAST(:ids AS text[])))
    ON CONFLICT (user_id) DO UPDATE SET last_seq = u.last_seq + excluded.last_seq
    RETURNING last_seq - cardinality(:ids) AS base
)
INSERT INTO search_entries (user_id, seq, session_id, message_id, terms, days, traits, chars)
SELECT :user, base + n, session, id, terms, CAST(string_to_array(days, ' ') AS integer[]),
    traits, chars
FROM reserved, unnest(
    CAST(:sessions AS text[]), :ids, CAST(:terms AS text[]), CAST(:days AS text[]),
    CAST(:traits AS smallint[]), CAST(:chars AS integer[])
) WITH ORDINALITY AS new (session, id, terms, days, traits, chars, n);

-- name: list_indexable_sessions(user)
-- Every session of a user, oldest first.
SELECT session_id FROM sessions WHERE user_id = :user ORDER BY started_at, session_id;

-- name: list_indexable_messages(user, session, after, count)
-- A page of one session's messages.
SELECT id, position, at, text FROM messages
WHERE user_id = :user AND session_id = :session AND position > :after
ORDER BY position LIMIT :count;

-- name: renew_search_epoch(user)!
-- Have every process read the user's index afresh.
UPDATE search_users SET epoch = gen_random_uuid() WHERE user_id = :user;

-- name: get_search_state(user)^
-- How far a user's index has come.
SELECT last_seq, model, embedded_seq, epoch FROM search_users WHERE user_id = :user;

-- name: list_search_entries(user, after, through)
-- Entries with what ranking needs to know of their messages.
SELECT e.seq, e.session_id, e.message_id, e.terms, e.days, e.traits, e.chars,
    m.position, date_part('epoch', m.at) AS at, m.role, m.speaker,
    (SELECT scope FROM sessions s WHERE s.user_id = :user AND s.session_id = e.session_id) AS scope
FROM search_entries e LEFT JOIN LATERAL (
    -- The limit holds the planner to one look-up an entry, whatever its statistics say.
    SELECT position, at, role, speaker FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id LIMIT 1
) m ON true
WHERE e.user_id = :user AND e.seq > :after AND e.seq <= :through
ORDER BY e.seq;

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
SELECT wanted.seq, m.*
FROM unnest(CAST(:seqs AS bigint[])) AS wanted (seq), LATERAL (
    SELECT session_id, message_id FROM search_entries
    WHERE user_id = :user AND seq = wanted.seq LIMIT 1
) e, LATERAL (
    SELECT session_id AS session, id, at, role, speaker, text FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id LIMIT 1
) m
WHERE (
    SELECT scope IS NULL OR scope = :scope FROM sessions s
    WHERE s.user_id = :user AND s.session_id = e.session_id
);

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
SELECT count(message_id) FROM search_entries
WHERE user_id = :user AND seq > (SELECT embedded_seq FROM search_users WHERE user_id = :user);

-- name: switch_embedding_model(user, model)!
-- Drop the vectors of any other model, and start again from the first entry.
WITH switched AS (
    UPDATE search_users SET model = :model, embedded_seq = 0, epoch = gen_random_uuid()
    WHERE user_id = :user AND model IS DISTINCT FROM :model RETURNING 1
)
DELETE FROM search_vectors WHERE user_id = :user AND EXISTS (SELECT FROM switched);

-- name: list_unembedded(user, after, count, chars)
-- The next messages to embed.
SELECT e.seq, (
    SELECT left(text, :chars) FROM messages
    WHERE user_id = :user AND session_id = e.session_id AND id = e.message_id
) AS text
FROM search_entries e
WHERE e.user_id = :user AND e.seq > :after AND e.message_id IS NOT NULL
ORDER BY e.seq LIMIT :count;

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
