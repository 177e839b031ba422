-- The tables of idem-sql, version 1. Times are Unix milliseconds by the host's clock.
-- A row with no expires_at is unresolved: deleting it lets its work run again.
CREATE TABLE IF NOT EXISTS "{table}" (
    id BLOB NOT NULL,
    namespace TEXT NOT NULL,
    revision INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    expires_at INTEGER,
    record BLOB NOT NULL,
    PRIMARY KEY (id, namespace)
);
CREATE INDEX IF NOT EXISTS "{table}_expiry" ON "{table}" (namespace, expires_at)
    WHERE expires_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS "{table}_unresolved" ON "{table}" (namespace, id)
    WHERE expires_at IS NULL;
CREATE TABLE IF NOT EXISTS "{table}_version" (version INTEGER PRIMARY KEY);
INSERT INTO "{table}_version" VALUES (1) ON CONFLICT DO NOTHING;
