-- The tables of idem-sql, version 1. Times are Unix milliseconds by the database's clock.
-- A row with no expires_at is unresolved: deleting it lets its work run again.
CREATE TABLE IF NOT EXISTS `{table}` (
    id BINARY(32) NOT NULL,
    namespace VARBINARY(64) NOT NULL,
    revision BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    expires_at BIGINT,
    record LONGBLOB NOT NULL,
    PRIMARY KEY (id, namespace),
    KEY expiry (namespace, expires_at, id)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS `{table}_version` (version BIGINT PRIMARY KEY) ENGINE = InnoDB;
INSERT IGNORE INTO `{table}_version` VALUES (1);
