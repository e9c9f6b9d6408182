-- Whether no client gave a session's zone. Earlier journals do not say, so theirs are assumed.
ALTER TABLE sessions ADD COLUMN timezone_assumed boolean NOT NULL DEFAULT true;
