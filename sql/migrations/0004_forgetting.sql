-- The ledger's twin: ids and salted hashes. Whichever of the two has an erasure gives it to the
-- other, which also carries it to the journals on other hosts.
CREATE TABLE erasures (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    id text NOT NULL,
    body jsonb NOT NULL,
    PRIMARY KEY (user_id, id)
);
