-- The search index. All of it derives from messages, titles and summaries, and goes when they go.

CREATE TABLE search_users (
    user_id text PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    -- The highest search_entries.seq given out. The row's lock makes entries commit in order.
    last_seq bigint NOT NULL DEFAULT 0,
    -- The model behind all of the user's vectors, and the last entry that it has read.
    model text,
    embedded_seq bigint NOT NULL DEFAULT 0,
    -- Changes whenever a process's copy of the index cannot be put right by adding to it.
    epoch uuid NOT NULL DEFAULT gen_random_uuid()
);

-- A revision replaces its entry with one of a higher seq.
CREATE TABLE search_entries (
    user_id text NOT NULL,
    seq bigint NOT NULL,
    session_id text NOT NULL,
    -- Null for the session's title and summary.
    message_id text,
    terms text NOT NULL,
    -- The days that the text speaks of, as Python date ordinals.
    days integer[],
    traits smallint NOT NULL,
    chars integer NOT NULL,
    PRIMARY KEY (user_id, seq),
    UNIQUE (user_id, session_id, message_id),
    FOREIGN KEY (user_id, session_id) REFERENCES sessions ON DELETE CASCADE,
    FOREIGN KEY (user_id, session_id, message_id)
        REFERENCES messages (user_id, session_id, id) ON DELETE CASCADE
);

-- One sign bit for each dimension: of the whole message, and of each of its words.
CREATE TABLE search_vectors (
    user_id text NOT NULL,
    seq bigint NOT NULL,
    whole bytea NOT NULL,
    words bytea NOT NULL,
    PRIMARY KEY (user_id, seq),
    FOREIGN KEY (user_id, seq) REFERENCES search_entries ON DELETE CASCADE
);

CREATE FUNCTION search_after_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE annie.search_users SET epoch = gen_random_uuid()
    WHERE user_id IN (SELECT user_id FROM erased);
    RETURN NULL;
END
$$;

CREATE TRIGGER search_after_erasure AFTER DELETE ON messages
    REFERENCING OLD TABLE AS erased FOR EACH STATEMENT EXECUTE FUNCTION search_after_erasure();
