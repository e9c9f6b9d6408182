-- What the journals hold. Every key leads with the user's, so no join can cross users.

-- Whoever changes a user's messages or summaries locks the user's row first.
CREATE TABLE users (
    user_id text PRIMARY KEY
);

CREATE TABLE sessions (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    session_id text NOT NULL,
    started_at timestamptz NOT NULL,
    timezone text,
    source text,
    title text,
    scope text,
    continues text,
    last_at timestamptz NOT NULL,
    ended_at timestamptz,
    end_reason text,
    messages integer NOT NULL DEFAULT 0,
    -- Messages from anyone but the assistant. With none, the session was only a greeting.
    heard integer NOT NULL DEFAULT 0,
    last_position integer NOT NULL DEFAULT 0,
    -- Rises with every change to the messages, so that derived work can tell it is out of date.
    revision integer NOT NULL DEFAULT 0,
    -- The revision that the session's summary was made from.
    summarised integer NOT NULL DEFAULT 0,
    PRIMARY KEY (user_id, session_id)
);
CREATE INDEX talks_by_last_word ON sessions (user_id, last_at, session_id) WHERE heard > 0;
CREATE INDEX talks_to_summarise ON sessions (last_at)
    WHERE heard > 0 AND ended_at IS NOT NULL AND summarised <> revision;

CREATE TABLE messages (
    user_id text NOT NULL,
    session_id text NOT NULL,
    id text NOT NULL,
    -- Counts the session's messages from 1, in order of first appearance. Forgetting leaves gaps.
    position integer NOT NULL,
    rev integer NOT NULL,
    digest bigint NOT NULL,
    at timestamptz NOT NULL,
    role text NOT NULL CHECK (role IN ('user', 'assistant', 'other')),
    speaker text,
    text text NOT NULL,
    interrupted boolean NOT NULL,
    PRIMARY KEY (user_id, session_id, id),
    UNIQUE (user_id, session_id, position),
    FOREIGN KEY (user_id, session_id) REFERENCES sessions ON DELETE CASCADE
);

-- Tool calls, compaction summaries and traces, as the journal has them. They are never searched.
CREATE TABLE records (
    user_id text NOT NULL,
    session_id text NOT NULL,
    id text NOT NULL,
    line bigint NOT NULL,
    rev integer NOT NULL,
    digest bigint NOT NULL,
    at timestamptz NOT NULL,
    type text NOT NULL,
    body jsonb NOT NULL,
    PRIMARY KEY (user_id, session_id, id),
    FOREIGN KEY (user_id, session_id) REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX traces_by_time ON records (at) WHERE type = 'trace';

-- Ids that no copy of a journal may bring back. They outlive their session.
CREATE TABLE forgotten (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    session_id text NOT NULL,
    id text NOT NULL,
    PRIMARY KEY (user_id, session_id, id)
);

-- How far each file has been read. A row commits together with what was read.
CREATE TABLE journals (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    path text NOT NULL,
    session_id text,
    offset_bytes bigint NOT NULL,
    line bigint NOT NULL,
    -- CRC-32 of all bytes before the offset.
    checksum bigint NOT NULL,
    -- Inode, size and times of the file when it was read; null if too fresh to be trusted.
    signature text,
    state text NOT NULL CHECK (state IN ('behind', 'open', 'finished')),
    PRIMARY KEY (user_id, path)
);

-- Lines that were set aside, conflicts included.
CREATE TABLE rejects (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    -- Of session, line number and bytes, so that a copy of a file adds no reject.
    digest bigint NOT NULL,
    path text NOT NULL,
    line bigint NOT NULL,
    session_id text,
    id text,
    reason text NOT NULL,
    raw bytea NOT NULL,
    found_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, digest)
);

CREATE TABLE summaries (
    user_id text NOT NULL,
    session_id text NOT NULL,
    title text NOT NULL,
    text text NOT NULL,
    mood text,
    -- Promises and open questions, each a quotation: [{kind, id, at, role, speaker, text}].
    loops jsonb NOT NULL,
    -- Whether the text is made of quotations, for want of a model's that could be trusted.
    extractive boolean NOT NULL,
    -- The model that has read the session, if one has.
    model text,
    -- When to ask a model next, or null for never.
    due_at timestamptz,
    failures integer NOT NULL DEFAULT 0,
    error text,
    PRIMARY KEY (user_id, session_id),
    FOREIGN KEY (user_id, session_id) REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX summaries_due ON summaries (due_at) WHERE due_at IS NOT NULL;

-- Model requests made outside calls. Those of calls are in their traces.
CREATE TABLE spending (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    at timestamptz NOT NULL DEFAULT now(),
    purpose text NOT NULL,
    model text NOT NULL,
    usage jsonb NOT NULL,
    cost_usd double precision NOT NULL,
    PRIMARY KEY (user_id, id)
);
CREATE INDEX spending_by_time ON spending (at);
