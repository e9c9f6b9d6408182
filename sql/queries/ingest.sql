-- name: lock_user(user_id)$
-- Create the user if need be, hold their row until commit, and return the last message number.
INSERT INTO users (user_id) VALUES (:user_id)
ON CONFLICT (user_id) DO UPDATE SET last_seq = users.last_seq
RETURNING last_seq;
