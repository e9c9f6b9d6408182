-- name: find_missing_guards(role)$
-- The statements that row-level security still needs, or null. The policy's nullif makes the planner
-- expect nearly every row to pass, which is so, since queries name the user: plans stay the same.
WITH relations AS (
    SELECT c.oid, c.oid::regclass AS name, c.relkind, c.reloptions, c.relrowsecurity,
        c.relforcerowsecurity
    FROM pg_class AS c
    JOIN pg_namespace AS n ON n.oid = c.relnamespace AND n.nspname = 'annie'
    JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = 'user_id'
    WHERE c.relkind IN ('r', 'p', 'v')
), statements AS (
    SELECT format(
        'ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; '
        'CREATE POLICY own_rows ON %1$s USING (nullif('
        '(SELECT current_setting(''annie.user'', true)) = ANY (ARRAY[user_id, ''*'']), false'
        ') IS NOT NULL)', name) AS statement
    FROM relations
    WHERE relkind <> 'v'
        AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = relations.oid AND polname = 'own_rows')
    UNION ALL
    SELECT format('ALTER VIEW %s SET (security_invoker = true)', name)
    FROM relations
    WHERE relkind = 'v' AND NOT coalesce('security_invoker=true' = ANY (reloptions), false)
    UNION ALL
    SELECT format(
        'GRANT USAGE ON SCHEMA annie TO %2$I; GRANT SELECT, INSERT, UPDATE, DELETE ON %1$s TO %2$I',
        name, :role::text)
    FROM relations
    WHERE NOT coalesce(has_table_privilege(nullif(:role::text, 'none'), oid, 'DELETE'), true)
)
SELECT string_agg(statement, '; ') FROM statements;

-- name: confine(user_id, role, idle, local)!
-- Decide whose rows the connection reaches: if `local` for this transaction, else until it is next borrowed.
-- The other settings are here too, because a pooler refuses them when a connection starts.
SELECT set_config('annie.user', :user_id, :local), set_config('role', :role, :local),
    set_config('search_path', 'annie, public', :local), set_config('jit', 'off', :local),
    set_config('idle_in_transaction_session_timeout', :idle, :local);

-- name: find_tokens_version()$
-- A value that changes with any token.
SELECT tokens_version::text FROM store;

-- name: lock_tokens()!
-- Wait for a revocation that is under way, and make later ones wait.
SELECT FROM store FOR UPDATE;

-- name: renew_tokens_version()!
-- The row's lock also puts changes of tokens in one order.
UPDATE store SET tokens_version = gen_random_uuid();

-- name: list_tokens()
-- Everyone's tokens, revoked ones included, oldest first.
SELECT user_id, digest, kind, read_only, created_at, revoked_at
FROM tokens WHERE kind <> 'code' ORDER BY created_at;

-- name: add_token(user_id, digest, kind, read_only, lasts)!
-- `lasts` is null but for a code.
INSERT INTO tokens (user_id, digest, kind, read_only, expires_at)
VALUES (:user_id, :digest, :kind, :read_only, now() + :lasts::interval);

-- name: use_code(digest)^
-- Take a code that is still good. Only one of two who try at once gets it.
DELETE FROM tokens
WHERE kind = 'code' AND digest = :digest AND expires_at > now() AND revoked_at IS NULL
RETURNING user_id, read_only;

-- name: revoke_tokens(user_id, prefix, kind)
-- Those of a user whose digest starts so, and of that kind if one is given.
UPDATE tokens SET revoked_at = now()
WHERE user_id = :user_id AND starts_with(digest, :prefix) AND revoked_at IS NULL
    AND kind = coalesce(:kind, kind)
RETURNING kind;

-- name: has_history(user_id)$
-- Whether anything of the user's would be in the way of an adopted history.
SELECT EXISTS (SELECT FROM sessions WHERE user_id = :user_id)
    OR EXISTS (SELECT FROM memories WHERE user_id = :user_id)
    OR EXISTS (SELECT FROM notes WHERE user_id = :user_id)
    OR EXISTS (SELECT FROM erasures WHERE user_id = :user_id);

-- name: list_history_tables()
-- Every table of what a user has said and Annie has learnt.
SELECT c.oid::regclass::text FROM pg_class AS c
JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = 'user_id'
WHERE c.relnamespace = 'annie'::regnamespace AND c.relkind = 'r'
    AND c.relname NOT IN ('tokens', 'audit');

-- name: clear_for_adoption(old, new)!
-- Cursors and rejects name paths, so the journals are read again where they end up. The audit log
-- cannot be changed, and so is copied.
WITH placeholder AS (DELETE FROM users WHERE user_id = :new),
cursors AS (DELETE FROM journals WHERE user_id = :old),
set_aside AS (DELETE FROM rejects WHERE user_id = :old)
INSERT INTO audit
SELECT (jsonb_populate_record(a, jsonb_build_object('user_id', :new::text))).*
FROM audit AS a WHERE user_id = :old
ON CONFLICT DO NOTHING;
