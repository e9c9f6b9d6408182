-- name: set_preferences(user_id, language, timezone, voice, notify)^
-- Null leaves a value as it is, and an empty one unsets it.
INSERT INTO preferences AS p (user_id, language, timezone, voice, notify)
VALUES (
    :user_id, nullif(:language, ''), nullif(:timezone, ''), nullif(:voice, ''), nullif(:notify, ''))
ON CONFLICT (user_id) DO UPDATE SET
    language = nullif(coalesce(:language, p.language), ''),
    timezone = nullif(coalesce(:timezone, p.timezone), ''),
    voice = nullif(coalesce(:voice, p.voice), ''),
    notify = nullif(coalesce(:notify, p.notify), '')
RETURNING *;

-- name: find_preferences(user_id)^
SELECT language, timezone, voice FROM preferences WHERE user_id = :user_id;

-- name: adopt_preferences(old, new)!
-- Runs before `new`'s row of users is cleared away. What they have set themselves comes first.
INSERT INTO preferences AS p
SELECT :old, language, timezone, voice, notify FROM preferences WHERE user_id = :new
ON CONFLICT (user_id) DO UPDATE SET
    language = coalesce(excluded.language, p.language),
    timezone = coalesce(excluded.timezone, p.timezone),
    voice = coalesce(excluded.voice, p.voice),
    notify = coalesce(excluded.notify, p.notify);
