CREATE TABLE payments (`key` STRING, `value` BIGINT) WITH (
    'connector' = 'kafka',
    'topic' = '${INPUT}',
    'format' = 'json',
    'scan.startup.mode' = 'earliest-offset',
    'scan.bounded.mode' = 'latest-offset',
    'properties.bootstrap.servers' = '${KAFKA}',
    'properties.group.id' = '${OUTPUT}',
    'properties.isolation.level' = 'read_committed',
    'properties.max.poll.records' = '5000'
);

CREATE TABLE sums (`key` STRING, total BIGINT, PRIMARY KEY (`key`) NOT ENFORCED) WITH (
    'connector' = 'upsert-kafka',
    'topic' = '${OUTPUT}',
    'key.format' = 'raw',
    'value.format' = 'json',
    'sink.delivery-guarantee' = 'exactly-once',
    'sink.transactional-id-prefix' = '${OUTPUT}',
    'properties.bootstrap.servers' = '${KAFKA}',
    'properties.transaction.timeout.ms' = '900000',
    'properties.compression.type' = 'lz4',
    'properties.batch.size' = '524288',
    'properties.linger.ms' = '50'
);

INSERT INTO sums SELECT `key`, SUM(`value`) FROM payments GROUP BY `key`;
