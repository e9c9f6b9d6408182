-- A trusted model words a fact to stand alone, and says which part of the profile it belongs to.
ALTER TABLE memories
    ADD COLUMN topic text CHECK (topic IN ('name', 'home', 'work', 'people', 'health', 'tastes')),
    ADD COLUMN worded boolean NOT NULL DEFAULT false;

DROP VIEW sourced_memories;
CREATE VIEW sourced_memories AS
SELECT m.*, ARRAY(
    SELECT session_id || '/' || message_id FROM memory_sources AS s
    WHERE s.user_id = m.user_id AND s.memory_id = m.id ORDER BY 1) AS sources
FROM memories AS m WHERE kind NOT IN ('timer', 'item');
