"""The limits that commands, routes and the engine share."""

#: Of a scope, a subject or a key.
MAX_LABEL_CHARS = 200
MAX_QUERY_CHARS = 2000
MAX_HITS = 1000
MAX_OFFSET = 10**9
MAX_DAYS = 36_500
#: Of influence: the links on a page, and the steps in a chain.
MAX_LINKS, MAX_DEPTH = 1000, 10
