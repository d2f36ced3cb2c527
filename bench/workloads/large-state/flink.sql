CREATE TABLE payments (`key` STRING, `value` BIGINT) WITH (${SOURCE});

CREATE TABLE sums (`key` STRING, total BIGINT, PRIMARY KEY (`key`) NOT ENFORCED)
WITH (${UPSERT}, 'key.format' = 'raw');

INSERT INTO sums SELECT `key`, SUM(`value`) FROM payments GROUP BY `key`;
