-- Forgetting a message looks for its copies, which were said in the same second.
CREATE INDEX messages_by_time ON messages (user_id, at);
