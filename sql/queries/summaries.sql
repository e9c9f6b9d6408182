-- name: list_unsummarised(user_id, limit)
-- Ended talks whose summary is missing or out of date: one user's, or with null, anyone's. Calls
-- come before imports, and each in order, since a later talk may move what an earlier one set.
SELECT user_id, session_id, revision, scope, source, timezone FROM sessions
WHERE heard > 0 AND ended_at IS NOT NULL AND summarised <> revision
    AND (:user_id::text IS NULL OR user_id = :user_id)
ORDER BY coalesce(source, 'voice') <> 'voice', last_at LIMIT :limit;

-- name: mark_summarised(user_id, session_id, revision)$
-- Null if the session has changed since it was read, or was summarised meanwhile.
UPDATE sessions SET summarised = revision
WHERE user_id = :user_id AND session_id = :session_id AND revision = :revision
    AND summarised <> revision
RETURNING true;

-- name: save_extract(user_id, session_id, title, text, loops)!
INSERT INTO summaries (user_id, session_id, title, text, loops, extractive, due_at)
VALUES (:user_id, :session_id, :title, :text, :loops, true, now())
ON CONFLICT (user_id, session_id) DO UPDATE SET
    title = excluded.title, text = excluded.text, loops = excluded.loops, due_at = excluded.due_at,
    extractive = true, mood = NULL, model = NULL, failures = 0, error = NULL;

-- name: list_users_due()
SELECT DISTINCT user_id FROM summaries JOIN sessions USING (user_id, session_id)
WHERE due_at <= now() AND summarised = revision;

-- name: pass_over_summaries(user_id, latest)!
-- Ask no model about imported sessions, nor about any but the user's latest calls.
UPDATE summaries SET due_at = NULL
WHERE user_id = :user_id AND due_at IS NOT NULL AND session_id NOT IN (
    SELECT session_id FROM sessions
    WHERE user_id = :user_id AND heard > 0 AND coalesce(source, 'voice') = 'voice'
    ORDER BY last_at DESC LIMIT :latest);

-- name: reopen_summaries()!
-- Make due again what was passed over or given up, since the settings may have changed.
UPDATE summaries SET due_at = now() WHERE model IS NULL AND due_at IS NULL;

-- name: list_summaries_due(user_id, limit)
SELECT session_id, revision, scope, source, timezone, failures
FROM summaries JOIN sessions USING (user_id, session_id)
WHERE user_id = :user_id AND due_at <= now() AND summarised = revision
ORDER BY coalesce(source, 'voice') <> 'voice', last_at LIMIT :limit;

-- name: save_summary(user_id, session_id, revision, title, text, mood, loops, extractive, model)$
-- Takes effect once, and only if the session is still as the model read it.
UPDATE summaries SET
    title = :title, text = :text, mood = :mood, loops = :loops, extractive = :extractive,
    model = :model, due_at = NULL, failures = 0, error = NULL
WHERE user_id = :user_id AND session_id = :session_id AND model IS NULL AND EXISTS (
    SELECT FROM sessions
    WHERE user_id = :user_id AND session_id = :session_id AND revision = :revision)
RETURNING true;

-- name: fail_summary(user_id, session_id, error, wait)!
-- With a null wait, it is not tried again until an engine starts.
UPDATE summaries SET failures = failures + 1, error = :error, due_at = now() + :wait::interval
WHERE user_id = :user_id AND session_id = :session_id AND model IS NULL;

-- name: summary_status()^
SELECT count(*) FILTER (WHERE due_at IS NOT NULL) AS waiting, count(error) AS failing,
    mode() WITHIN GROUP (ORDER BY error) AS error
FROM summaries;
