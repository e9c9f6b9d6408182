-- Who may get in. Row-level security is not here: each start adds it to any table that lacks it.

-- No key points at users: erasing a user's history must not open the server or sign them out.
CREATE TABLE tokens (
    user_id text NOT NULL,
    -- SHA-256 of a secret with 256 random bits, which is too many to guess, so no salt is needed.
    digest text NOT NULL,
    -- A code signs one browser in, once, and is traded for a token of the kind 'browser'.
    kind text NOT NULL CHECK (kind IN ('token', 'code', 'browser')),
    read_only boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz CHECK ((expires_at IS NULL) = (kind <> 'code')),
    -- The row stays, so that revoking the last token does not open the server.
    revoked_at timestamptz,
    PRIMARY KEY (user_id, digest)
);

-- One row.
CREATE TABLE store (
    -- Each home remembers it, and so can tell when it is pointed at another database.
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Changes with any token, so that servers need to watch only this.
    tokens_version uuid NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO store DEFAULT VALUES;
