-- What each reply was given to read, from the `uses` of its trace. What a memory was drawn from is
-- in memory_sources. A source is a message as session/id, or a memory, note version or session.
CREATE TABLE uses (
    user_id text NOT NULL,
    session_id text NOT NULL,
    trace_id text NOT NULL,
    reply_id text NOT NULL,
    source text NOT NULL,
    how text NOT NULL CHECK (how IN ('briefing', 'recall', 'tool')),
    score double precision,
    at timestamptz NOT NULL,
    PRIMARY KEY (user_id, session_id, trace_id, source, how),
    FOREIGN KEY (user_id, session_id, trace_id)
        REFERENCES records (user_id, session_id, id) ON DELETE CASCADE
);
CREATE INDEX uses_by_source ON uses (user_id, source);

-- What pruning leaves of uses, by the day (UTC) on which they were made.
CREATE TABLE use_counts (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    source text NOT NULL,
    day timestamptz NOT NULL,
    uses integer NOT NULL,
    score double precision NOT NULL,
    PRIMARY KEY (user_id, source, day)
);

-- Whatever an id names: no row if it is gone. `wanted` is split so that the keys can be used.
-- A note's text is its path on a line of its own, and then its content as stored.
CREATE FUNCTION influence_node(owner text, wanted text)
RETURNS TABLE (kind text, id text, text text, at timestamptz, role text, session text)
LANGUAGE sql STABLE AS $$
    SELECT 'message', wanted, m.text, m.at, m.role, m.session_id FROM annie.messages m
    WHERE user_id = owner AND session_id = split_part(wanted, '/', 1)
        AND m.id = substr(wanted, strpos(wanted, '/') + 1) AND strpos(wanted, '/') > 0
    UNION ALL
    SELECT 'memory', wanted, m.text, valid_from, NULL, NULL FROM annie.memories m
    WHERE user_id = owner AND m.id = wanted
    UNION ALL
    (SELECT 'note', wanted, concat(path, E'\n', n.text), n.at, NULL, session_id
     FROM annie.notes n
     WHERE user_id = owner AND (n.id = wanted OR path = wanted) AND status <> 'pending'
     ORDER BY n.at DESC LIMIT 1)
    UNION ALL
    SELECT 'session', wanted, coalesce(s.title, z.title, ''), started_at, NULL, wanted
    FROM annie.sessions s LEFT JOIN annie.summaries z USING (user_id, session_id)
    WHERE user_id = owner AND session_id = wanted
    LIMIT 1
$$;
