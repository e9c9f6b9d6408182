-- Distributes Annie's tables by user over a Citus cluster. It has never been run on Citus: see
-- docs/capacity.md. Start Annie once, stop it, and run this on the coordinator as Annie's
-- role, in a database that has the extension.

BEGIN;
SET LOCAL search_path = annie, public;
SET LOCAL annie."user" = '*';
SET LOCAL citus.multi_shard_modify_mode = 'sequential';
-- Two tables have triggers. Each touches only the rows of the user whose statement fired it.
SET LOCAL citus.enable_unsafe_triggers = on;

DO $$
DECLARE
    target regclass;
BEGIN
    -- A table comes after every table that it refers to.
    FOR target IN
        WITH RECURSIVE ranked (oid, depth) AS (
            SELECT c.oid, (c.relname <> 'users')::integer FROM pg_class AS c
            JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = 'user_id'
            WHERE c.relnamespace = 'annie'::regnamespace AND c.relkind = 'r'
            UNION
            SELECT conrelid, depth + 1 FROM ranked
            JOIN pg_constraint ON confrelid = ranked.oid AND conrelid <> confrelid
        )
        SELECT oid FROM ranked GROUP BY oid ORDER BY max(depth), oid
    LOOP
        -- Workers do not see the session setting that the policy reads, so row-level security goes.
        -- The policy's name stays, which tells Annie not to put it back.
        EXECUTE format('ALTER POLICY own_rows ON %s USING (true)', target);
        EXECUTE format(
            'ALTER TABLE %s DISABLE ROW LEVEL SECURITY, NO FORCE ROW LEVEL SECURITY', target);
        PERFORM create_distributed_table(target, 'user_id', colocate_with =>
            CASE WHEN target = 'users'::regclass THEN 'none' ELSE 'users' END);
    END LOOP;
END
$$;

COMMIT;
