-- Values are positive, so each of a key's totals is greater than the one before.
SELECT key AS message_key, key, (sum(value) OVER (PARTITION BY key ORDER BY ts))::BIGINT AS total
FROM input
