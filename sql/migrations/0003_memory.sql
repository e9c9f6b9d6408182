-- What Annie knows, as opposed to what was said. Writers lock the user's row first.

CREATE TABLE memories (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    id text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('fact', 'rule', 'loop', 'procedure')),
    text text NOT NULL,
    subject text NOT NULL,
    -- One value is current for each subject, key and scope.
    key text,
    object text,
    scope text,
    status text NOT NULL CHECK (status IN ('active', 'pending', 'rejected')),
    -- Who vouched for it, and why it has to wait for approval, if it has.
    origin text NOT NULL,
    reason text,
    -- When it was first and last said, and the speaker's zone, which "tomorrow" depends on.
    valid_from timestamptz NOT NULL,
    said_at timestamptz NOT NULL,
    timezone text,
    -- When it stopped being true, and what took its place, which may have been forgotten since.
    valid_to timestamptz,
    superseded_by text,
    -- The memory that this one ends once it is approved.
    replaces text,
    -- A procedure's verified successes since it last failed, and its failures in all.
    successes integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    -- Repeats share a gist, which is a hash. The terms are what a turn finds it by.
    gist text NOT NULL,
    terms text[] NOT NULL,
    PRIMARY KEY (user_id, id)
);
CREATE INDEX memories_by_gist ON memories (user_id, gist);
CREATE INDEX memories_by_key ON memories (user_id, key) WHERE key IS NOT NULL;
CREATE INDEX memories_by_time ON memories (user_id, said_at);

-- No key points at messages: a call saves a memory before its journal has been read.
CREATE TABLE memory_sources (
    user_id text NOT NULL,
    memory_id text NOT NULL,
    session_id text NOT NULL,
    message_id text NOT NULL,
    PRIMARY KEY (user_id, memory_id, session_id, message_id),
    FOREIGN KEY (user_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX memory_sources_by_message ON memory_sources (user_id, session_id, message_id);

-- Each row is one version of one file, or a command that waits for approval.
CREATE TABLE notes (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    id text NOT NULL,
    -- Empty for none, so that it can be part of a key.
    scope text NOT NULL,
    path text NOT NULL,
    status text NOT NULL CHECK (status IN ('current', 'old', 'pending')),
    version integer CHECK ((version IS NULL) = (status = 'pending')),
    -- Null in the version that deleted the file. While pending, the command as JSON.
    -- With ANNIE_ENCRYPTION_KEY it is encrypted, and `chars` is its length before that.
    text text,
    chars integer NOT NULL,
    origin text NOT NULL,
    reason text,
    -- The call that wrote it, and the user's last message by then.
    session_id text,
    message_id text,
    at timestamptz NOT NULL,
    PRIMARY KEY (user_id, id),
    UNIQUE (user_id, scope, path, version)
);
CREATE UNIQUE INDEX notes_current ON notes (user_id, scope, path) WHERE status = 'current';
CREATE INDEX notes_sealed ON notes (user_id) WHERE starts_with(text, 'annie-aes256gcm:');

-- Ids and fixed words only. It has no key to users, so that it outlives an erased user.
CREATE TABLE audit (
    user_id text NOT NULL,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    at timestamptz NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    outcome text NOT NULL,
    reason text,
    session_id text,
    ids text[] NOT NULL,
    PRIMARY KEY (user_id, id)
);
CREATE INDEX audit_by_time ON audit (user_id, at);

CREATE FUNCTION audit_only_grows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('annie.expiring_audit', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'The audit log is append-only.';
END
$$;

CREATE TRIGGER audit_only_grows BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
    FOR EACH STATEMENT EXECUTE FUNCTION audit_only_grows();

CREATE VIEW sourced_memories AS
SELECT m.*, ARRAY(
    SELECT session_id || '/' || message_id FROM memory_sources AS s
    WHERE s.user_id = m.user_id AND s.memory_id = m.id ORDER BY 1) AS sources
FROM memories AS m;
