"""PostgreSQL: connections, the schema, the audit log, sealing and dumps."""
