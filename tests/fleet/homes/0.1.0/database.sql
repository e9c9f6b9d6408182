\restrict XbeC7duv9BRrfiDqO0yaFn6LF2fGuAmHtk1eYCgn5RimsJfSvKXhhkIr8s51WHe
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA annie;
CREATE FUNCTION annie.audit_only_grows() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('annie.expiring_audit', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'The audit log is append-only.';
END
$$;
CREATE FUNCTION annie.influence_node(owner text, wanted text) RETURNS TABLE(kind text, id text, text text, at timestamp with time zone, role text, session text)
    LANGUAGE sql STABLE
    AS $$
    SELECT 'message', wanted, m.text, m.at, m.role, m.session_id FROM annie.messages m
    WHERE user_id = owner AND session_id = split_part(wanted, '/', 1)
        AND m.id = substr(wanted, strpos(wanted, '/') + 1) AND strpos(wanted, '/') > 0
    UNION ALL
    SELECT 'memory', wanted, m.text, valid_from, NULL, NULL FROM annie.memories m
    WHERE user_id = owner AND m.id = wanted
    UNION ALL
    (SELECT 'note', wanted, concat(path, E'\n', n.text), n.at, NULL, session_id
     FROM annie.notes n
     WHERE user_id = owner AND (n.id = wanted OR path = wanted) AND status <> 'pending'
     ORDER BY n.at DESC LIMIT 1)
    UNION ALL
    SELECT 'session', wanted, coalesce(s.title, z.title, ''), started_at, NULL, wanted
    FROM annie.sessions s LEFT JOIN annie.summaries z USING (user_id, session_id)
    WHERE user_id = owner AND session_id = wanted
    LIMIT 1
$$;
CREATE FUNCTION annie.search_after_erasure() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE annie.search_users SET epoch = gen_random_uuid()
    WHERE user_id IN (SELECT user_id FROM erased);
    RETURN NULL;
END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE annie.audit (
    user_id text NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    at timestamp with time zone NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    outcome text NOT NULL,
    reason text,
    session_id text,
    ids text[] NOT NULL
);
ALTER TABLE ONLY annie.audit FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.erasures (
    user_id text NOT NULL,
    id text NOT NULL,
    body jsonb NOT NULL
);
ALTER TABLE ONLY annie.erasures FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.forgotten (
    user_id text NOT NULL,
    session_id text NOT NULL,
    id text NOT NULL
);
ALTER TABLE ONLY annie.forgotten FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.journals (
    user_id text NOT NULL,
    path text NOT NULL,
    session_id text,
    offset_bytes bigint NOT NULL,
    line bigint NOT NULL,
    checksum bigint NOT NULL,
    signature text,
    state text NOT NULL,
    CONSTRAINT journals_state_check CHECK ((state = ANY (ARRAY['behind'::text, 'open'::text, 'finished'::text])))
);
ALTER TABLE ONLY annie.journals FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.memories (
    user_id text NOT NULL,
    id text NOT NULL,
    kind text NOT NULL,
    text text NOT NULL,
    subject text NOT NULL,
    key text,
    object text,
    scope text,
    status text NOT NULL,
    origin text NOT NULL,
    reason text,
    valid_from timestamp with time zone NOT NULL,
    said_at timestamp with time zone NOT NULL,
    timezone text,
    valid_to timestamp with time zone,
    superseded_by text,
    replaces text,
    successes integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    gist text NOT NULL,
    terms text[] NOT NULL,
    CONSTRAINT memories_kind_check CHECK ((kind = ANY (ARRAY['fact'::text, 'rule'::text, 'loop'::text, 'procedure'::text]))),
    CONSTRAINT memories_status_check CHECK ((status = ANY (ARRAY['active'::text, 'pending'::text, 'rejected'::text])))
);
ALTER TABLE ONLY annie.memories FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.memory_sources (
    user_id text NOT NULL,
    memory_id text NOT NULL,
    session_id text NOT NULL,
    message_id text NOT NULL
);
ALTER TABLE ONLY annie.memory_sources FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.messages (
    user_id text NOT NULL,
    session_id text NOT NULL,
    id text NOT NULL,
    "position" integer NOT NULL,
    rev integer NOT NULL,
    digest bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    role text NOT NULL,
    speaker text,
    text text NOT NULL,
    interrupted boolean NOT NULL,
    CONSTRAINT messages_role_check CHECK ((role = ANY (ARRAY['user'::text, 'assistant'::text, 'other'::text])))
);
ALTER TABLE ONLY annie.messages FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.migrations (
    name text NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE annie.notes (
    user_id text NOT NULL,
    id text NOT NULL,
    scope text NOT NULL,
    path text NOT NULL,
    status text NOT NULL,
    version integer,
    text text,
    chars integer NOT NULL,
    origin text NOT NULL,
    reason text,
    session_id text,
    message_id text,
    at timestamp with time zone NOT NULL,
    CONSTRAINT notes_check CHECK (((version IS NULL) = (status = 'pending'::text))),
    CONSTRAINT notes_status_check CHECK ((status = ANY (ARRAY['current'::text, 'old'::text, 'pending'::text])))
);
ALTER TABLE ONLY annie.notes FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.records (
    user_id text NOT NULL,
    session_id text NOT NULL,
    id text NOT NULL,
    line bigint NOT NULL,
    rev integer NOT NULL,
    digest bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    type text NOT NULL,
    body jsonb NOT NULL
);
ALTER TABLE ONLY annie.records FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.rejects (
    user_id text NOT NULL,
    digest bigint NOT NULL,
    path text NOT NULL,
    line bigint NOT NULL,
    session_id text,
    id text,
    reason text NOT NULL,
    raw bytea NOT NULL,
    found_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY annie.rejects FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.search_entries (
    user_id text NOT NULL,
    seq bigint NOT NULL,
    session_id text NOT NULL,
    message_id text,
    terms text NOT NULL,
    days integer[],
    traits smallint NOT NULL,
    chars integer NOT NULL
);
ALTER TABLE ONLY annie.search_entries FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.search_users (
    user_id text NOT NULL,
    last_seq bigint DEFAULT 0 NOT NULL,
    model text,
    embedded_seq bigint DEFAULT 0 NOT NULL,
    epoch uuid DEFAULT gen_random_uuid() NOT NULL
);
ALTER TABLE ONLY annie.search_users FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.search_vectors (
    user_id text NOT NULL,
    seq bigint NOT NULL,
    whole bytea NOT NULL,
    words bytea NOT NULL
);
ALTER TABLE ONLY annie.search_vectors FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.sessions (
    user_id text NOT NULL,
    session_id text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    timezone text,
    source text,
    title text,
    scope text,
    continues text,
    last_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    end_reason text,
    messages integer DEFAULT 0 NOT NULL,
    heard integer DEFAULT 0 NOT NULL,
    last_position integer DEFAULT 0 NOT NULL,
    revision integer DEFAULT 0 NOT NULL,
    summarised integer DEFAULT 0 NOT NULL
);
ALTER TABLE ONLY annie.sessions FORCE ROW LEVEL SECURITY;
CREATE VIEW annie.sourced_memories WITH (security_invoker='true') AS
 SELECT user_id,
    id,
    kind,
    text,
    subject,
    key,
    object,
    scope,
    status,
    origin,
    reason,
    valid_from,
    said_at,
    timezone,
    valid_to,
    superseded_by,
    replaces,
    successes,
    failures,
    gist,
    terms,
    ARRAY( SELECT ((s.session_id || '/'::text) || s.message_id)
           FROM annie.memory_sources s
          WHERE ((s.user_id = m.user_id) AND (s.memory_id = m.id))
          ORDER BY ((s.session_id || '/'::text) || s.message_id)) AS sources
   FROM annie.memories m;
CREATE TABLE annie.spending (
    user_id text NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    purpose text NOT NULL,
    model text NOT NULL,
    usage jsonb NOT NULL,
    cost_usd double precision NOT NULL
);
ALTER TABLE ONLY annie.spending FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.store (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    tokens_version uuid DEFAULT gen_random_uuid() NOT NULL
);
CREATE TABLE annie.summaries (
    user_id text NOT NULL,
    session_id text NOT NULL,
    title text NOT NULL,
    text text NOT NULL,
    mood text,
    loops jsonb NOT NULL,
    extractive boolean NOT NULL,
    model text,
    due_at timestamp with time zone,
    failures integer DEFAULT 0 NOT NULL,
    error text
);
ALTER TABLE ONLY annie.summaries FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.tokens (
    user_id text NOT NULL,
    digest text NOT NULL,
    kind text NOT NULL,
    read_only boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    CONSTRAINT tokens_check CHECK (((expires_at IS NULL) = (kind <> 'code'::text))),
    CONSTRAINT tokens_kind_check CHECK ((kind = ANY (ARRAY['token'::text, 'code'::text, 'browser'::text])))
);
ALTER TABLE ONLY annie.tokens FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.use_counts (
    user_id text NOT NULL,
    source text NOT NULL,
    day timestamp with time zone NOT NULL,
    uses integer NOT NULL,
    score double precision NOT NULL
);
ALTER TABLE ONLY annie.use_counts FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.users (
    user_id text NOT NULL
);
ALTER TABLE ONLY annie.users FORCE ROW LEVEL SECURITY;
CREATE TABLE annie.uses (
    user_id text NOT NULL,
    session_id text NOT NULL,
    trace_id text NOT NULL,
    reply_id text NOT NULL,
    source text NOT NULL,
    how text NOT NULL,
    score double precision,
    at timestamp with time zone NOT NULL,
    CONSTRAINT uses_how_check CHECK ((how = ANY (ARRAY['briefing'::text, 'recall'::text, 'tool'::text])))
);
ALTER TABLE ONLY annie.uses FORCE ROW LEVEL SECURITY;
COPY annie.audit (user_id, id, at, actor, action, outcome, reason, session_id, ids) FROM stdin;
default	30f881bb-8326-4c11-b96d-570fc0861840	2026-12-25 08:57:00.80073+00	cli	write fact	saved	\N	\N	{ff07f403c5f2d}
default	156aaeca-d305-4c1a-80f4-96b597048ea8	2026-12-25 08:57:00.816142+00	cli	write fact	saved	\N	\N	{f213110748dfc}
default	4e6f7fbf-629f-4a2c-b54f-5c04805ca8ce	2026-12-25 08:57:00.831589+00	cli	write rule	saved	\N	\N	{fd59f40d5b5b0}
default	40aca16a-55a9-4c3e-98fe-12dcf0efd918	2026-12-25 08:57:00.843301+00	cli	create note	saved	\N	\N	{n1dec22e85369}
default	35ae5c8f-98ac-4f0a-9cc9-06003c1e263e	2026-12-25 08:57:00.855992+00	cli	create note	saved	\N	\N	{n5e350091aaf1}
default	c0a8d8c4-08ff-432e-8bb8-036fb11627e8	2026-12-25 08:57:00.902427+00	engine	forget	erased	\N	\N	{e539f95972ebf71d8,second/m1}
default	00080207-26bd-46b9-9718-dc96de9c1624	2026-12-25 08:57:00.877987+00	engine	preview forgetting	read	\N	\N	{second/m1}
\.
COPY annie.erasures (user_id, id, body) FROM stdin;
default	e539f95972ebf71d8	{"at": "2026-12-25T08:57:00.893205Z", "id": "e539f95972ebf71d8", "salt": "ac2beb2aa77423262a81d141e806d7af", "hashes": ["c4bef69b9cdabecd9c814376"], "phrases": [{"hash": "a02884c8fcb46cd24463a97f", "length": 8}], "records": {"second": ["m1"]}, "watched": ["second"]}
\.
COPY annie.forgotten (user_id, session_id, id) FROM stdin;
default	second	m1
\.
COPY annie.memories (user_id, id, kind, text, subject, key, object, scope, status, origin, reason, valid_from, said_at, timezone, valid_to, superseded_by, replaces, successes, failures, gist, terms) FROM stdin;
default	f213110748dfc	fact	I live in Braga	user	home	\N	\N	active	cli	\N	2026-03-05 09:00:00+00	2026-03-05 09:00:00+00	\N	\N	\N	\N	0	0	b1f6a0993fe6b0e99edfda3970ce8193	{braga,home,live}
default	ff07f403c5f2d	fact	I live in Porto	user	home	\N	\N	active	cli	\N	2026-03-04 09:00:00+00	2026-03-04 09:00:00+00	\N	2026-03-05 09:00:00+00	f213110748dfc	\N	0	0	36b9c0fc75a7ca76321549d29900148d	{home,live,porto}
default	fd59f40d5b5b0	rule	Always use metric units	user	units	\N	\N	active	cli	\N	2026-03-04 09:00:00+00	2026-03-04 09:00:00+00	\N	\N	\N	\N	0	0	86edf17e9b039a7cc0672cb790b720d8	{alway,metric,unit,use}
\.
COPY annie.memory_sources (user_id, memory_id, session_id, message_id) FROM stdin;
\.
COPY annie.messages (user_id, session_id, id, "position", rev, digest, at, role, speaker, text, interrupted) FROM stdin;
default	first	m1	1	0	-1265777884474138090	2026-03-04 09:00:01+00	user	\N	My dog is called Biscuit.	f
default	first	m2	2	0	7219303974082446001	2026-03-04 09:00:02+00	assistant	\N	A good name.	f
default	first	m3	3	1	1105690525805262535	2026-03-04 09:00:03+00	user	\N	Move the dentist to Friday.	f
tomas	bees	m1	1	0	959246450472492999	2026-03-04 09:00:01+00	user	\N	I keep bees.	f
\.
COPY annie.migrations (name, applied_at) FROM stdin;
0001_journal	2026-12-25 08:57:00.185625+00
0002_search	2026-12-25 08:57:00.185625+00
0003_memory	2026-12-25 08:57:00.185625+00
0004_forgetting	2026-12-25 08:57:00.185625+00
0005_influence	2026-12-25 08:57:00.185625+00
0006_people	2026-12-25 08:57:00.185625+00
\.
COPY annie.notes (user_id, id, scope, path, status, version, text, chars, origin, reason, session_id, message_id, at) FROM stdin;
default	n1dec22e85369		/memories/tastes.md	old	1	annie-aes256gcm:IcebcHwOSJxwcn0XLmn3GUdE/Za8oFx3sK6Jxp5Il2F0/2fBz4s=	10	cli	\N	\N	\N	2026-12-25 08:57:00.842135+00
default	n5e350091aaf1		/memories/tastes.md	current	2	annie-aes256gcm:Y0lNIO22DzLrkn5JdxPU1ilrGqV741P2vPZwsRCaTg67ZQkUSFJVuTWO1oH4yw==	18	cli	\N	\N	\N	2026-12-25 08:57:00.854713+00
\.
COPY annie.records (user_id, session_id, id, line, rev, digest, at, type, body) FROM stdin;
default	first	t1	6	0	-6760448837477383983	2026-03-04 09:00:00+00	tool	{"at": "2026-03-04T09:00:00Z", "id": "t1", "rev": 0, "name": "search_memory", "type": "tool", "error": false, "input": {}, "output": "Nothing."}
default	first	s1	7	0	-5247950212324501509	2026-03-04 09:00:00+00	summary	{"at": "2026-03-04T09:00:00Z", "id": "s1", "rev": 0, "text": "A dog.", "type": "summary", "origin": "compaction", "through": "m2"}
default	first	r1	8	0	4341088074006568350	2026-03-04 09:00:00+00	trace	{"at": "2026-03-04T09:00:00Z", "id": "r1", "rev": 0, "type": "trace", "reply": "m2", "timings": {"done_ms": 900}}
\.
COPY annie.rejects (user_id, digest, path, line, session_id, id, reason, raw, found_at) FROM stdin;
\.
COPY annie.search_entries (user_id, seq, session_id, message_id, terms, days, traits, chars) FROM stdin;
default	2	first	m1	dog call biscuit	\N	8	25
default	3	first	m2	good name	\N	0	12
default	4	first	m3	move dentist friday	{739681}	12	27
tomas	1	bees	m1	keep bee	\N	0	12
default	5	second	\N		\N	0	0
tomas	2	bees	\N	keep bee	\N	0	28
default	6	first	\N	dog call biscuit move dentist friday	\N	0	84
\.
COPY annie.search_users (user_id, last_seq, model, embedded_seq, epoch) FROM stdin;
tomas	2	\N	0	64a0bdde-c5df-4dc5-b846-7fa838904fa3
default	6	\N	0	a4600dc1-0375-4b1f-99ff-049666110f05
\.
COPY annie.search_vectors (user_id, seq, whole, words) FROM stdin;
\.
COPY annie.sessions (user_id, session_id, started_at, timezone, source, title, scope, continues, last_at, ended_at, end_reason, messages, heard, last_position, revision, summarised) FROM stdin;
default	second	2026-03-06 09:00:00+00	\N	\N	\N	\N	\N	2026-03-06 09:00:01+00	2026-03-06 09:00:02+00	hangup	0	0	1	2	0
tomas	bees	2026-03-04 09:00:00+00	\N	\N	\N	\N	\N	2026-03-04 09:00:01+00	2026-03-04 09:00:02+00	hangup	1	1	1	1	1
default	first	2026-03-04 09:00:00+00	Europe/Lisbon	voice	\N	\N	\N	2026-03-04 09:00:03+00	2026-03-04 09:01:00+00	hangup	3	2	3	4	4
\.
COPY annie.spending (user_id, id, at, purpose, model, usage, cost_usd) FROM stdin;
\.
COPY annie.store (id, tokens_version) FROM stdin;
0394fd94-06ca-41e6-8282-e85146411bf3	4eebf1ba-d8ad-4be5-805f-a383719fc385
\.
COPY annie.summaries (user_id, session_id, title, text, mood, loops, extractive, model, due_at, failures, error) FROM stdin;
tomas	bees	I keep bees.	“I keep bees.”	\N	[]	t	\N	2026-12-25 08:57:01.054961+00	0	\N
default	first	My dog is called Biscuit.	“My dog is called Biscuit.” “Move the dentist to Friday.”	\N	[]	t	\N	2026-12-25 08:57:01.088387+00	0	\N
\.
COPY annie.tokens (user_id, digest, kind, read_only, created_at, expires_at, revoked_at) FROM stdin;
\.
COPY annie.use_counts (user_id, source, day, uses, score) FROM stdin;
\.
COPY annie.users (user_id) FROM stdin;
default
tomas
\.
COPY annie.uses (user_id, session_id, trace_id, reply_id, source, how, score, at) FROM stdin;
\.
ALTER TABLE ONLY annie.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (user_id, id);
ALTER TABLE ONLY annie.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (user_id, id);
ALTER TABLE ONLY annie.forgotten
    ADD CONSTRAINT forgotten_pkey PRIMARY KEY (user_id, session_id, id);
ALTER TABLE ONLY annie.journals
    ADD CONSTRAINT journals_pkey PRIMARY KEY (user_id, path);
ALTER TABLE ONLY annie.memories
    ADD CONSTRAINT memories_pkey PRIMARY KEY (user_id, id);
ALTER TABLE ONLY annie.memory_sources
    ADD CONSTRAINT memory_sources_pkey PRIMARY KEY (user_id, memory_id, session_id, message_id);
ALTER TABLE ONLY annie.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (user_id, session_id, id);
ALTER TABLE ONLY annie.messages
    ADD CONSTRAINT messages_user_id_session_id_position_key UNIQUE (user_id, session_id, "position");
ALTER TABLE ONLY annie.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY annie.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (user_id, id);
ALTER TABLE ONLY annie.notes
    ADD CONSTRAINT notes_user_id_scope_path_version_key UNIQUE (user_id, scope, path, version);
ALTER TABLE ONLY annie.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (user_id, session_id, id);
ALTER TABLE ONLY annie.rejects
    ADD CONSTRAINT rejects_pkey PRIMARY KEY (user_id, digest);
ALTER TABLE ONLY annie.search_entries
    ADD CONSTRAINT search_entries_pkey PRIMARY KEY (user_id, seq);
ALTER TABLE ONLY annie.search_entries
    ADD CONSTRAINT search_entries_user_id_session_id_message_id_key UNIQUE (user_id, session_id, message_id);
ALTER TABLE ONLY annie.search_users
    ADD CONSTRAINT search_users_pkey PRIMARY KEY (user_id);
ALTER TABLE ONLY annie.search_vectors
    ADD CONSTRAINT search_vectors_pkey PRIMARY KEY (user_id, seq);
ALTER TABLE ONLY annie.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (user_id, session_id);
ALTER TABLE ONLY annie.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (user_id, id);
ALTER TABLE ONLY annie.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (user_id, session_id);
ALTER TABLE ONLY annie.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (user_id, digest);
ALTER TABLE ONLY annie.use_counts
    ADD CONSTRAINT use_counts_pkey PRIMARY KEY (user_id, source, day);
ALTER TABLE ONLY annie.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (user_id);
ALTER TABLE ONLY annie.uses
    ADD CONSTRAINT uses_pkey PRIMARY KEY (user_id, session_id, trace_id, source, how);
CREATE INDEX audit_by_time ON annie.audit USING btree (user_id, at);
CREATE INDEX memories_by_gist ON annie.memories USING btree (user_id, gist);
CREATE INDEX memories_by_key ON annie.memories USING btree (user_id, key) WHERE (key IS NOT NULL);
CREATE INDEX memories_by_time ON annie.memories USING btree (user_id, said_at);
CREATE INDEX memory_sources_by_message ON annie.memory_sources USING btree (user_id, session_id, message_id);
CREATE UNIQUE INDEX notes_current ON annie.notes USING btree (user_id, scope, path) WHERE (status = 'current'::text);
CREATE INDEX notes_sealed ON annie.notes USING btree (user_id) WHERE starts_with(text, 'annie-aes256gcm:'::text);
CREATE INDEX spending_by_time ON annie.spending USING btree (at);
CREATE INDEX summaries_due ON annie.summaries USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX talks_by_last_word ON annie.sessions USING btree (user_id, last_at, session_id) WHERE (heard > 0);
CREATE INDEX talks_to_summarise ON annie.sessions USING btree (last_at) WHERE ((heard > 0) AND (ended_at IS NOT NULL) AND (summarised <> revision));
CREATE INDEX traces_by_time ON annie.records USING btree (at) WHERE (type = 'trace'::text);
CREATE INDEX uses_by_source ON annie.uses USING btree (user_id, source);
CREATE TRIGGER audit_only_grows BEFORE DELETE OR UPDATE OR TRUNCATE ON annie.audit FOR EACH STATEMENT EXECUTE FUNCTION annie.audit_only_grows();
CREATE TRIGGER search_after_erasure AFTER DELETE ON annie.messages REFERENCING OLD TABLE AS erased FOR EACH STATEMENT EXECUTE FUNCTION annie.search_after_erasure();
ALTER TABLE ONLY annie.erasures
    ADD CONSTRAINT erasures_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.forgotten
    ADD CONSTRAINT forgotten_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.journals
    ADD CONSTRAINT journals_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.memories
    ADD CONSTRAINT memories_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.memory_sources
    ADD CONSTRAINT memory_sources_user_id_memory_id_fkey FOREIGN KEY (user_id, memory_id) REFERENCES annie.memories(user_id, id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.messages
    ADD CONSTRAINT messages_user_id_session_id_fkey FOREIGN KEY (user_id, session_id) REFERENCES annie.sessions(user_id, session_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.notes
    ADD CONSTRAINT notes_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.records
    ADD CONSTRAINT records_user_id_session_id_fkey FOREIGN KEY (user_id, session_id) REFERENCES annie.sessions(user_id, session_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.rejects
    ADD CONSTRAINT rejects_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.search_entries
    ADD CONSTRAINT search_entries_user_id_session_id_fkey FOREIGN KEY (user_id, session_id) REFERENCES annie.sessions(user_id, session_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.search_entries
    ADD CONSTRAINT search_entries_user_id_session_id_message_id_fkey FOREIGN KEY (user_id, session_id, message_id) REFERENCES annie.messages(user_id, session_id, id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.search_users
    ADD CONSTRAINT search_users_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.search_vectors
    ADD CONSTRAINT search_vectors_user_id_seq_fkey FOREIGN KEY (user_id, seq) REFERENCES annie.search_entries(user_id, seq) ON DELETE CASCADE;
ALTER TABLE ONLY annie.sessions
    ADD CONSTRAINT sessions_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.spending
    ADD CONSTRAINT spending_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.summaries
    ADD CONSTRAINT summaries_user_id_session_id_fkey FOREIGN KEY (user_id, session_id) REFERENCES annie.sessions(user_id, session_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.use_counts
    ADD CONSTRAINT use_counts_user_id_fkey FOREIGN KEY (user_id) REFERENCES annie.users(user_id) ON DELETE CASCADE;
ALTER TABLE ONLY annie.uses
    ADD CONSTRAINT uses_user_id_session_id_trace_id_fkey FOREIGN KEY (user_id, session_id, trace_id) REFERENCES annie.records(user_id, session_id, id) ON DELETE CASCADE;
ALTER TABLE annie.audit ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.erasures ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.forgotten ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.journals ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.memories ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.memory_sources ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.messages ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON annie.audit USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.erasures USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.forgotten USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.journals USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.memories USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.memory_sources USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.messages USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.notes USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.records USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.rejects USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.search_entries USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.search_users USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.search_vectors USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.sessions USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.spending USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.summaries USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.tokens USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.use_counts USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.users USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
CREATE POLICY own_rows ON annie.uses USING ((NULLIF((( SELECT current_setting('annie.user'::text, true) AS current_setting) = ANY (ARRAY[user_id, '*'::text])), false) IS NOT NULL));
ALTER TABLE annie.records ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.rejects ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.search_entries ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.search_users ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.search_vectors ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.sessions ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.spending ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.summaries ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.tokens ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.use_counts ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.users ENABLE ROW LEVEL SECURITY;
ALTER TABLE annie.uses ENABLE ROW LEVEL SECURITY;
\unrestrict XbeC7duv9BRrfiDqO0yaFn6LF2fGuAmHtk1eYCgn5RimsJfSvKXhhkIr8s51WHe
